"""The whole picture, from one pass per image: classes, slices, misses and the threshold curve."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import SIZES
from detexplain.data.dataset import TrueBox
from detexplain.io.archive import Json
from detexplain.metrics.precision import AP_THRESHOLD
from detexplain.stats.bootstrap import LEAST_IMAGES, interval, resample_weights
from detexplain.studies.diagnose.matching import Scoreboard
from detexplain.studies.diagnose.payload import Matches, ObjectFacts
from detexplain.studies.diagnose.slices import LEAST_OBJECTS, SLICES, SliceJudge, slices_of

MISSES = ("under the threshold", "suppressed", "never proposed")
_THRESHOLDS = np.arange(1, 20) / 20


@dataclass(frozen=True)
class ScoredImage:
    truth: tuple[TrueBox, ...]
    matches: Matches
    facts: list[ObjectFacts] | None
    trials: dict[str, Matches]


def miss_status(best: float, threshold: float) -> str:
    """From the best confidence on a missed object, before NMS."""
    if best > threshold:
        return "suppressed"  # by NMS or a cap, or its box went to a neighbour
    return "under the threshold" if best > AP_THRESHOLD else "never proposed"


class Overview:
    def __init__(self, images: list[ScoredImage], labels: list[str], threshold: float) -> None:
        self.threshold, self._images = threshold, images
        self.board = board = Scoreboard([(one.truth, one.matches) for one in images], labels)
        self.weights = resample_weights(max(len(images), 1))
        if len(images) < 2:  # one image can't be resampled
            self.weights = self.weights[:1]
        self.has_facts = all(one.facts is not None for one in images)
        sliced = [
            slices_of(one.truth, one.facts if self.has_facts else None, in_model_pixels=True)
            for one in images
        ]
        self._places = list(
            zip(board.object_image.tolist(), board.object_index.tolist(), strict=True)
        )
        own = [sliced[image][index] for image, index in self._places]
        self.members = {
            name: np.array([name in names for _, names in own], bool) for name in SLICES
        }
        self._judge = SliceJudge(
            board, np.array([side for side, _ in own]), self.weights, threshold
        )

    def totals(self) -> Json:
        board, threshold = self.board, self.threshold
        found: Json = {
            "objects": len(board.found_at),
            "enough_data": len(board.found_at) >= LEAST_OBJECTS
            and len(self._images) >= LEAST_IMAGES,
            "sizes_in": "the model's pixels" if self.has_facts else "the image's pixels",
        }
        for name, measure in (("precision", board.precision), ("recall", board.recall)):
            entry = interval(measure(self.weights, threshold))
            found |= {name: entry["mean"], f"{name}_interval": [entry["low"], entry["high"]]}
        return found

    def misses(self) -> dict[str, int]:
        """Version 1 kept nothing from before NMS, so it shows no object as suppressed."""
        counts = Counter[str]()
        for (image, index), found_at in zip(self._places, self.board.found_at, strict=True):
            facts = self._images[image].facts
            if found_at <= self.threshold:
                counts[
                    miss_status(facts[index].confidence if facts else found_at, self.threshold)
                ] += 1
        return {status: counts[status] for status in MISSES}

    def slices(self) -> list[Json]:
        names = [name for name, chosen in self.members.items() if chosen.any()]
        return [
            {"name": name, "property": SLICES[name][0], "meaning": SLICES[name][1]}
            | self._judge.describe(self.members[name], len(names), within_sizes=name not in SIZES)
            for name in names
        ]

    def per_class(self, precisions: dict[str, np.ndarray]) -> list[Json]:
        """`precisions` are each class's AP at each IoU. The classes with most misses come first."""
        board, shown = self.board, self.board.confidence > self.threshold
        counts = Counter(board.object_class.tolist())
        tests = sum(count >= LEAST_OBJECTS for count in counts.values())
        rows = []
        for index in sorted(counts.keys() | set(board.classes[shown].tolist())):
            label, own = board.labels[index], shown & (board.classes == index)
            row = {"label": label} | self._judge.describe(board.object_class == index, tests)
            row |= {
                "detections": int(own.sum()),
                "precision": float(board.hit[own].mean()) if own.any() else None,
                "ap": float(precisions[label].mean()) if label in precisions else None,
                "ap50": float(precisions[label][0]) if label in precisions else None,
            }
            rows.append(row)
        return sorted(rows, key=lambda row: (row["found"] - row["objects"], row["label"]))

    def threshold_curve(self) -> Json:
        """The best point has the highest F1. Its gain's interval allows for having picked it."""
        board, once = self.board, self.weights[:1]
        thresholds = sorted({*_THRESHOLDS.tolist(), self.threshold} - {0})
        curve: Json = {"thresholds": thresholds, "best": None}
        for name, measure in (
            ("precision", board.precision),
            ("recall", board.recall),
            ("f1", board.f1),
        ):
            curve[name] = [interval(measure(once, value))["mean"] for value in thresholds]
        if any(curve["f1"]):
            # Of equals, the nearest to the user's own.
            best = max(
                range(len(thresholds)),
                key=lambda i: (curve["f1"][i] or 0, -abs(thresholds[i] - self.threshold)),
            )
            gains = board.f1(self.weights, thresholds[best]) - board.f1(
                self.weights, self.threshold
            )
            curve["best"] = {"threshold": thresholds[best]} | {
                name: curve[name][best] for name in ("precision", "recall", "f1")
            }
            curve["best"]["gain"] = interval(gains, tests=len(thresholds))
        return curve
