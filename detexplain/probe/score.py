"""Computes the score that every method and metric shares: IoU x class cosine x objectness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from detexplain.adapters.detector import THRESHOLD
from detexplain.core.backend import NUMPY, Backend, Tensor
from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import MAX_CONFIDENCE, MIN_OBJECTNESS, Proposals, Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame
from detexplain.core.labels import find_label

FACTORS = ("iou", "class", "objectness")


@dataclass(frozen=True, eq=False)
class Scores:
    """The targets' scores in a series of passes.

    `values` has the shape (passes, targets, 5). It lacks the first axis for a single pass, and the
    second for a single target.
    """

    COLUMNS: ClassVar[int] = 5  # the score, its three factors, and the confidence
    values: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.values[..., 0]

    @property
    def factors(self) -> np.ndarray:
        """The IoU, class term and objectness of the best match, or 0 where there is none."""
        return self.values[..., 1:4]

    @property
    def confidence(self) -> np.ndarray:
        """The highest confidence in the target's label among the boxes that match the target."""
        return self.values[..., 4]

    def by_target(self) -> list["Scores"]:
        """Split the scores into one `Scores` per target."""
        return [Scores(values) for values in self.values.swapaxes(0, 1)]


def class_vector(target: Target, labels: Sequence[str]) -> np.ndarray:
    """Return the target's class probabilities, or a one-hot vector if it has only a label."""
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
    """Return whether the target's proposal is also a detection of another class.

    The two detections then have the same class vector, so the cosine can't tell them apart.
    """
    if target.class_vector is None or target.confidence is None:
        return False
    vector, index = class_vector(target, labels), _class_index(target, labels)
    best_other = np.delete(vector, index).max(initial=0)
    return bool(best_other * target.confidence > min(THRESHOLD, target.confidence) * vector[index])


def _lengths(rows: Tensor, xp: Backend = NUMPY) -> Tensor:
    """Return each row's Euclidean norm, kept above 0 so that it can be divided by."""
    return xp.maximum(xp.sqrt(xp.einsum("...j,...j->...", rows, rows)), 1e-20)


class TargetArrays(NamedTuple):
    """Targets as arrays, with a row for each."""

    xyxy: np.ndarray  # in the pixels of the model's input
    directions: np.ndarray  # class vectors of length 1
    classes: np.ndarray
    plain: np.ndarray  # whether the class term is the label's probability, not the cosine
    rivals: np.ndarray | None  # each target's `versus` class or -1; None if no target has one
    bounds: np.ndarray | None  # the lower and upper limits of xyxy, if the model clips its boxes


class Scorer:
    """Finds each target's best match among one pass's proposals.

    The class term is the cosine between the proposal's and the target's class vectors. It is the
    label's probability instead for targets that `by_label` marks, and for targets with a `versus`
    class. The score of "A and not B" is A's score minus B's.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        labels: Sequence[str],
        frame: Frame,
        by_label: np.ndarray | bool = False,
        *,
        clip: bool = False,
    ) -> None:
        vectors = np.array([class_vector(target, labels) for target in targets])
        rivals = np.array([find_label(t.versus, labels) if t.versus else -1 for t in targets])
        window = np.array([frame.origin, np.add(frame.origin, frame.size)], np.float32)
        self.target_arrays = TargetArrays(
            frame.to_input(np.array([t.xyxy for t in targets])).astype(np.float32),
            (vectors / _lengths(vectors)[:, None]).astype(np.float32),
            np.array([_class_index(target, labels) for target in targets]),
            (rivals >= 0) | by_label,
            rivals if (rivals >= 0).any() else None,
            np.tile(window, 2) if clip else None,
        )

    def read(self, proposals: Proposals) -> np.ndarray:
        """Return one pass's row of `Scores.values`, of shape (targets, 5)."""
        if not len(proposals.objectness):
            return np.zeros((len(self.target_arrays.xyxy), Scores.COLUMNS), np.float32)
        return score(
            NUMPY, proposals.xyxy, proposals.objectness, proposals.probabilities, self.target_arrays
        )


def score(
    xp: Backend, xyxy: Tensor, objectness: Tensor, probabilities: Tensor, targets: TargetArrays
) -> Tensor:
    """Compute `Scores.values` from the fields of `Proposals`, with or without a batch axis."""
    if targets.bounds is not None:
        xyxy = xp.minimum(xp.maximum(xyxy, targets.bounds[0]), targets.bounds[1])
    # From here on, rows are targets and columns are proposals.
    overlaps = iou(targets.xyxy, xyxy, xp)
    objectness = xp.where(objectness < MIN_OBJECTNESS, 0.0, objectness)[..., None, :]
    by_class = xp.swapaxes(probabilities, -1, -2)
    label_probabilities = xp.take(by_class, targets.classes, -2)
    cosines = xp.matmul(targets.directions, by_class) / _lengths(probabilities, xp)[..., None, :]
    terms = xp.where(targets.plain[:, None], label_probabilities, cosines)
    scores = overlaps * terms * objectness

    parts = xp.stack([scores, overlaps, terms, xp.broadcast_to(objectness, scores.shape)], axis=-2)
    best = xp.take_along_axis(parts, xp.argmax(scores, axis=-1)[..., None, None], axis=-1)[..., 0]
    best = xp.where(best[..., :1] == 0, 0.0, best)
    value = best[..., :1]
    confidences = label_probabilities * objectness
    confidence = xp.max(xp.where(overlaps >= MATCH_IOU, confidences, 0.0), axis=-1, keepdims=True)
    if targets.rivals is not None:
        against = overlaps * xp.take(by_class, xp.maximum(targets.rivals, 0), -2) * objectness
        against = xp.max(against, axis=-1, keepdims=True)
        value = value - xp.where(targets.rivals[:, None] >= 0, against, 0.0)
    # Any comparison with NaN is false, so this catches a NaN that some backends' argmax skips.
    is_valid = xp.all(scores + confidences <= 2 * MAX_CONFIDENCE, axis=-1)[..., None]
    return xp.concatenate([xp.where(is_valid, value, np.nan), best[..., 1:], confidence], axis=-1)


def _class_index(target: Target, labels: Sequence[str]) -> int:
    """Return the index of the target's class among the model's labels."""
    # Names can repeat, as "crane" does in ImageNet, and then the class vector tells which it is.
    if target.class_vector is not None and labels.count(target.label) > 1:
        return int(np.argmax(np.equal(labels, target.label) * target.class_vector))
    return find_label(target.label, labels)
