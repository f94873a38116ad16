"""Which detections find which objects, and figures of that under resamples of the images."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.stats.bootstrap import ratio
from detexplain.studies.diagnose.errors import Outcome
from detexplain.studies.diagnose.payload import Matches

_RECALLS = np.linspace(0, 1, 101)  # at which COCO reads the precision


def matches_of(detections: DetectionTable, outcomes: Sequence[Outcome]) -> Matches:
    kept = [one for one in outcomes if one.detection is not None and not one.in_crowd]
    rows = np.array([one.detection for one in kept], np.intp)
    return Matches(
        confidence=detections.confidence[rows].tolist(),
        classes=detections.classes[rows].tolist(),
        truth=[(one.truth or 0) if one.kind == "correct" else -1 for one in kept],
    )


def counted_objects(truth: Sequence[TrueBox], labels: Sequence[str]) -> list[int]:
    """The indices of the true boxes that the model could find."""
    return [index for index, box in enumerate(truth) if not box.crowd and box.label in labels]


class Scoreboard:
    """One model's detections on some images. Each figure takes `resample_weights` of those."""

    def __init__(
        self, images: Sequence[tuple[Sequence[TrueBox], Matches]], labels: Sequence[str]
    ) -> None:
        self.labels = labels
        numbers = {
            label: labels.index(label)
            for truth, _ in images
            for _, label, _ in truth
            if label in labels
        }
        objects, found_at = [], []
        for image, (truth, matches) in enumerate(images):
            best = dict(zip(matches.truth, matches.confidence, strict=True))
            for index in counted_objects(truth, labels):
                objects.append((image, index, numbers[truth[index].label]))
                found_at.append(best.get(index, 0.0))
        # For each object: its image, its index there, its class, and the confidence that finds it.
        self.object_image, self.object_index, self.object_class = (
            np.array(objects, np.intp).reshape(-1, 3).T
        )
        self.found_at = np.array(found_at)

        def joined(field: str, kind: type) -> np.ndarray:
            return np.array([v for _, matches in images for v in getattr(matches, field)], kind)

        confidence = joined("confidence", float)
        order = np.argsort(-confidence, kind="stable")
        counts = [len(matches.truth) for _, matches in images]
        self.image = np.repeat(np.arange(len(images)), counts)[order]
        self.confidence, self.classes = confidence[order], joined("classes", int)[order]
        self.hit = joined("truth", int)[order] >= 0

    def objects(self, weights: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The weighted count of the chosen objects."""
        return weights @ np.bincount(self.object_image[chosen], minlength=weights.shape[1]).astype(
            weights.dtype
        )

    def boxes(self, weights: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The weighted count of the chosen detections."""
        return weights @ np.bincount(self.image[chosen], minlength=weights.shape[1]).astype(
            weights.dtype
        )

    def recall(
        self, weights: np.ndarray, threshold: float, chosen: np.ndarray | None = None
    ) -> np.ndarray:
        chosen = np.ones(len(self.found_at), bool) if chosen is None else chosen
        return ratio(
            self.objects(weights, chosen & (self.found_at > threshold)).astype(float),
            self.objects(weights, chosen),
        )

    def precision(
        self, weights: np.ndarray, threshold: float, chosen: np.ndarray | bool = True
    ) -> np.ndarray:
        shown = chosen & (self.confidence > threshold)
        return ratio(
            self.boxes(weights, shown & self.hit).astype(float), self.boxes(weights, shown)
        )

    def f1(self, weights: np.ndarray, threshold: float) -> np.ndarray:
        shown = self.confidence > threshold
        return ratio(
            2.0 * self.boxes(weights, shown & self.hit).astype(float),
            self.boxes(weights, shown) + self.objects(weights),
        )

    def class_ap50(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """As pycocotools computes it. NaN in a resample that has no object of the class."""
        found = {}
        for index in np.unique(self.object_class).tolist():
            own, positives = (
                self.classes == index,
                self.objects(weights, self.object_class == index),
            )
            counts, hit = weights[:, self.image[own]], self.hit[own]
            hits = counts[:, hit].cumsum(axis=1, dtype=float)
            precision = hits / np.maximum(counts.cumsum(axis=1)[:, hit], 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached = np.searchsorted(_RECALLS, hits / np.maximum(positives, 1)[:, None], "right")
            total = (envelope * np.diff(reached, axis=1, prepend=0)).sum(axis=1)
            found[self.labels[index]] = np.where(positives > 0, total / len(_RECALLS), np.nan)
        return found


def mean_ap50(by_class: dict[str, np.ndarray], rows: int) -> np.ndarray:
    values = np.array(list(by_class.values())).reshape(-1, rows)
    return ratio(np.nansum(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0))
