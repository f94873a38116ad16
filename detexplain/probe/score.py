"""The score that every method and metric shares: IoU x class cosine x objectness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from detexplain.adapters.detector import THRESHOLD
from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import Proposals, Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame
from detexplain.core.labels import find_label

FACTORS = ("iou", "class", "objectness")


@dataclass(frozen=True, eq=False)
class Scores:
    """What passes tell about targets. `values` is (passes, targets, 5), or lacks an axis."""

    COLUMNS: ClassVar[int] = 5  # the score, its three factors, and the confidence
    values: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.values[..., 0]

    @property
    def factors(self) -> np.ndarray:
        """IoU, class term and objectness of the best match, or 0 where there is none."""
        return self.values[..., 1:4]

    @property
    def confidence(self) -> np.ndarray:
        """The best confidence in the target's label among boxes that match its own."""
        return self.values[..., 4]

    def by_target(self) -> list["Scores"]:
        return [Scores(values) for values in self.values.swapaxes(0, 1)]


def class_vector(target: Target, labels: Sequence[str]) -> np.ndarray:
    if target.class_vector is None:
        return np.eye(1, len(labels), find_label(target.label, labels))[0]
    if len(target.class_vector) != len(labels):
        raise InputError(
            f"The target {target.label!r} has {len(target.class_vector)} class probabilities, but "
            f"this model has {len(labels)} classes. For a box from another model, pass "
            "Target(xyxy, label)."
        )
    return np.array(target.class_vector)


def shares_its_box(target: Target, labels: Sequence[str]) -> bool:
    """Whether its proposal is a detection of another class too, which a cosine can't tell apart."""
    if target.class_vector is None or target.confidence is None:
        return False
    vector, index = class_vector(target, labels), _class_index(target, labels)
    best_other = np.delete(vector, index).max(initial=0)
    return bool(best_other * target.confidence > min(THRESHOLD, target.confidence) * vector[index])


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-20)


class TargetArrays(NamedTuple):
    """Targets as arrays, with a row for each."""

    xyxy: np.ndarray  # in the pixels of the model's input
    directions: np.ndarray  # class vectors of length 1
    classes: np.ndarray
    plain: np.ndarray  # whether the class term is the label's probability, and no cosine
    rivals: np.ndarray  # the class that it is not, or -1


class Scorer:
    """Finds each target's best match among one pass's proposals.

    The class term is the cosine with the target's class vector. It is the label's probability
    instead for the targets that are `by_label`, and in "A and not B", whose
    score is A's minus B's.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        labels: Sequence[str],
        frame: Frame,
        by_label: np.ndarray | bool = False,
    ) -> None:
        vectors = np.array([class_vector(target, labels) for target in targets])
        rivals = np.array([find_label(t.versus, labels) if t.versus else -1 for t in targets])
        self.target_arrays = TargetArrays(
            frame.to_input(np.array([t.xyxy for t in targets])).astype(np.float32),
            (vectors / _lengths(vectors)[:, None]).astype(np.float32),
            np.array([_class_index(target, labels) for target in targets]),
            (rivals >= 0) | by_label,
            rivals,
        )
        self._rows, self._signed = np.arange(len(targets)), np.flatnonzero(rivals >= 0).tolist()

    def read(self, found: Proposals) -> np.ndarray:
        """One pass's part of `Scores.values`, of shape (targets, 5)."""
        xyxy, directions, classes, plain, rivals = self.target_arrays
        values = np.zeros((len(xyxy), Scores.COLUMNS), np.float32)
        if not len(found.objectness):
            return values
        overlaps = iou(xyxy, found.xyxy)
        own = found.probabilities.T[classes]
        terms = directions @ found.probabilities.T / _lengths(found.probabilities)
        terms[plain] = own[plain]
        scores = overlaps * terms * found.objectness
        best = scores.argmax(axis=1)
        match = self._rows, best
        values.T[:4] = scores[match], overlaps[match], terms[match], found.objectness[best]
        values[values[:, 0] == 0] = 0
        values[:, 4] = ((overlaps >= MATCH_IOU) * own * found.objectness).max(axis=1)
        for row in self._signed:
            against = overlaps[row] * found.probabilities[:, rivals[row]] * found.objectness
            values[row, 0] -= against.max()
        return values


def _class_index(target: Target, labels: Sequence[str]) -> int:
    # Names can repeat, as "crane" does in ImageNet, and then the class vector tells which it is.
    if target.class_vector is not None and labels.count(target.label) > 1:
        return int(np.argmax(np.equal(labels, target.label) * target.class_vector))
    return find_label(target.label, labels)
