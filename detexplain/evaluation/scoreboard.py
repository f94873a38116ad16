"""Holds one model's matches on many images, as arrays from which every metric is computed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from detexplain.evaluation.matching import IGNORED, IOUS, ScoredImage
from detexplain.evaluation.precision import PrecisionCurve, mean_ap
from detexplain.stats.bootstrap import Resamples, ratio, unit_numbers

T = TypeVar("T")
_FEW_SCENES = 12


class Scoreboard:
    """Holds the matches of many images, and counts them by independent unit.

    A unit is a group of images, such as a video's frames, or an image that has no group. Metrics
    take weights of shape (rows, units), such as bootstrap resamples, and give one value per row.
    `as_is` holds the weights that count every unit once.
    """

    def __init__(self, images: Sequence[ScoredImage]) -> None:
        self.images = images
        self.image_unit = unit_numbers([image.group for image in images])
        self.units = int(self.image_unit.max(initial=-1)) + 1
        self.as_is = np.ones((1, self.units))
        places = [
            (number, index)
            for number, image in enumerate(images)
            for index in np.flatnonzero(image.counted).tolist()
        ]
        # For each object: its image, its index there, its class, and the confidence that finds it.
        self.object_image, self.object_index = np.array(places, np.intp).reshape(-1, 2).T
        self.object_unit = self.image_unit[self.object_image]
        self.object_class = np.array([images[n].truth[i].label for n, i in places], object)
        self.found_at = np.array([images[n].found_at[i] for n, i in places], float)

        # For each detection, best first.
        confidence = np.concatenate([[], *(image.detections.confidence for image in images)])
        order = np.argsort(-confidence, kind="stable")
        counts = np.array([len(image.detections) for image in images], np.intp)
        self.confidence = confidence[order]
        self.box_unit = np.repeat(self.image_unit, counts)[order]
        self.called = np.array([name for image in images for name in image.called], object)[order]
        matches = np.hstack([np.empty((len(IOUS), 0), int), *(image.matches for image in images)])
        self._hits, self._scored = (matches >= 0)[:, order], (matches != IGNORED)[:, order]
        self.hit = self._hits[0]

    @property
    def has_few_scenes(self) -> bool:
        """Whether the images are mostly near-duplicates of too few scenes for any test to pass."""
        sizes = np.bincount(self.image_unit)
        effective = sizes.sum() ** 2 / max((sizes**2).sum(), 1)  # Kish's effective sample size
        return bool(effective < min(_FEW_SCENES, len(self.images) / 2))

    def resamples(self, count: int = 1000) -> Resamples:
        """Return bootstrap resamples of the units. Too few scenes get none, and so no interval."""
        return Resamples(self.units, 0 if self.has_few_scenes else count)

    @cached_property
    def classes(self) -> list[str]:
        """The sorted names of the classes that have at least one object."""
        return sorted(set(self.object_class))

    def per_object(self, values: Sequence[Sequence[T]]) -> list[T]:
        """Return one value per counted object, from `values[image][true box]`."""
        return [values[n][i] for n, i in zip(self.object_image, self.object_index, strict=True)]

    def count_objects(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Count the chosen objects in each unit."""
        return np.bincount(self.object_unit[chosen], minlength=self.units)

    def count_boxes(self, chosen: np.ndarray) -> np.ndarray:
        """Count the chosen detections in each unit."""
        return np.bincount(self.box_unit[chosen], minlength=self.units)

    def shown(self, threshold: float) -> np.ndarray:
        """Return which detections are over the threshold and not ignored."""
        return self._scored[0] & (self.confidence > threshold)

    def recall_counts(
        self, threshold: float, objects: np.ndarray | bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each unit, how many of the chosen objects are found and how many exist."""
        chosen = np.broadcast_to(objects, self.found_at.shape)
        return self.count_objects(chosen & (self.found_at > threshold)), self.count_objects(chosen)

    def precision_counts(
        self, threshold: float, boxes: np.ndarray | bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each unit, how many of the chosen detections are right and how many count."""
        shown = boxes & self.shown(threshold)
        return self.count_boxes(shown & self.hit), self.count_boxes(shown)

    def f1_counts(
        self, threshold: float, label: str | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the numerator and denominator of F1 in each unit, for one class or for all."""
        right, shown = self.precision_counts(threshold, label is None or self.called == label)
        objects = self.count_objects(slice(None) if label is None else self.object_class == label)
        return 2 * right, shown + objects

    @cached_property
    def curves50(self) -> dict[str, PrecisionCurve]:
        """Each class's precision-recall curve at IoU 0.5."""
        return {label: self._curves(label, [0])[0] for label in self.classes}

    @cached_property
    def curves(self) -> dict[str, list[PrecisionCurve]]:
        """Each class's precision-recall curves, one for each IoU from 0.5 to 0.95."""
        return {label: self._curves(label, range(len(IOUS))) for label in self.classes}

    def ap50(self, weights: np.ndarray) -> np.ndarray:
        """Return the mean AP at IoU 0.5, for each row of weights."""
        return mean_ap(list(self.curves50.values()), weights)

    def ap(self, weights: np.ndarray) -> np.ndarray:
        """Return the mean AP over the IoUs from 0.5 to 0.95, for each row of weights."""
        return mean_ap([curve for curves in self.curves.values() for curve in curves], weights)

    @property
    def follows_yolo_val(self) -> bool:
        """Whether AP is computed as Ultralytics' `yolo val` computes it."""
        return bool(self.images) and all(image.validated for image in self.images)

    @cached_property
    def _ranking(self) -> "Scoreboard":
        """The scoreboard of the boxes that AP is computed from."""
        if not self.follows_yolo_val:
            return self
        return Scoreboard([replace(i.validated, group=i.group) for i in self.images if i.validated])

    def _curves(self, label: str, levels: Iterable[int]) -> list[PrecisionCurve]:
        """Return one class's curve at each of these indices into `IOUS`."""
        board = self._ranking
        curves = []
        rows = np.flatnonzero(board.called == label)
        objects = self.count_objects(self.object_class == label).astype(float)
        for level in levels:
            scored = rows[board._scored[level, rows]]
            hit, image = board._hits[level, scored], board.box_unit[scored]
            curves.append(PrecisionCurve(hit, image, objects, trapezoid=board is not self))
        return curves


def share(counts: tuple[np.ndarray, np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return recall, precision or F1 for each row of weights, from the counts in each unit."""
    return ratio(weights @ counts[0], weights @ counts[1])


def overall(counts: tuple[np.ndarray, np.ndarray]) -> float | None:
    """Return recall, precision or F1 on the unweighted images, or None if nothing is counted."""
    return float(counts[0].sum() / counts[1].sum()) if counts[1].any() else None


def average_precision(images: Sequence[ScoredImage]) -> dict[str, float] | None:
    """Return COCO's AP and AP50, from 0 to 1, or None if no object is of a class of the model."""
    board = Scoreboard(images)
    if not board.classes:
        return None
    return {"ap": float(board.ap(board.as_is)[0]), "ap50": float(board.ap50(board.as_is)[0])}


def accuracy(images: Sequence[ScoredImage]) -> dict[str, float] | None:
    """Return a classifier's top-1 accuracy on the images with exactly one label, which it knows."""
    right = [
        image.called[:1] == [image.truth[0].label]
        for image in images
        if len(image.truth) == 1 and image.truth[0].label in image.labels
    ]
    return {"accuracy": float(np.mean(right))} if right else None
