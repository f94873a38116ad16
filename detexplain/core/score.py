"""The score that every method and metric shares: IoU x class cosine x objectness."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import iou
from detexplain.core.detections import Proposals, Target
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame
from detexplain.core.labels import find_label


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


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-20)


class Scorer:
    """Finds each target's best match among one pass's proposals."""

    def __init__(self, targets: Sequence[Target], labels: Sequence[str], frame: Frame) -> None:
        vectors = np.array([class_vector(target, labels) for target in targets])
        self._directions = (vectors / _lengths(vectors)[:, None]).astype(np.float32)
        self._xyxy = frame.to_input(np.array([t.xyxy for t in targets])).astype(np.float32)
        self._rows = np.arange(len(targets))

    def factors(self, found: Proposals) -> np.ndarray:
        """IoU, class cosine and objectness of each best match, of shape (targets, 3).

        Their product is the score. All are 0 where no proposal scores above 0.
        """
        if not len(found.objectness):
            return np.zeros((len(self._rows), 3), np.float32)
        overlaps = iou(self._xyxy, found.xyxy)
        cosines = self._directions @ found.probabilities.T / _lengths(found.probabilities)
        scores = overlaps * cosines * found.objectness
        best = scores.argmax(axis=1)
        match = self._rows, best
        factors = np.array([overlaps[match], cosines[match], found.objectness[best]]).T
        return factors * (scores[match] != 0)[:, None]
