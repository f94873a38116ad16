"""One image's errors, typed as TIDE does (Bolya et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import MATCH_IOU, area, iou, overlap
from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox

TYPES = ("class", "localization", "both", "duplicate", "background", "missed")
BACKGROUND_IOU = 0.1


@dataclass(frozen=True)
class Outcome:
    """What became of one detection, or of one true box that none accounts for."""

    kind: str  # one of TYPES, or "correct"
    detection: int | None  # indices into the image's detections and true boxes
    truth: int | None
    in_crowd: bool = False  # such a detection is no error
    recovers: bool = False  # fixing it would find a true box that nothing else finds

    @property
    def key(self) -> str:
        return f"truth-{self.truth}" if self.detection is None else f"detection-{self.detection}"

    @property
    def is_error(self) -> bool:
        return self.kind != "correct" and not self.in_crowd


def type_errors(
    truth: Sequence[TrueBox], detections: DetectionTable, labels: Sequence[str]
) -> list[Outcome]:
    """True boxes of a class that the model lacks are left out."""
    boxes = np.array([box.xyxy for box in truth]).reshape(-1, 4)
    crowd = np.array([box.crowd for box in truth], bool)
    counted = ~crowd & np.array([box.label in labels for box in truth], bool)
    names = np.array([labels[index] for index in detections.classes], object)
    same = names[:, None] == np.array([box.label for box in truth], object)
    overlaps = iou(detections.xyxy, boxes) * counted
    covered = overlap(detections.xyxy, boxes) / area(detections.xyxy)[:, None]
    in_crowd = np.any((covered > MATCH_IOU) & same & crowd, axis=1)

    free, matches = counted.copy(), {}
    for row, own in enumerate(overlaps * same):
        if (own * free).max(initial=0) >= MATCH_IOU:
            matches[row] = int((own * free).argmax())
            free[matches[row]] = False

    outcomes, claimed = [], ~free
    for row in range(len(detections)):
        if row in matches:
            outcomes.append(Outcome("correct", row, matches[row]))
            continue
        kind, index = _type(overlaps[row] * same[row], overlaps[row] * ~same[row])
        recovers = index is not None and kind in ("class", "localization") and not claimed[index]
        if recovers:
            claimed[index] = True
        outcomes.append(Outcome(kind, row, index, bool(in_crowd[row]), bool(recovers)))
    return outcomes + [Outcome("missed", None, int(index)) for index in np.flatnonzero(~claimed)]


def _type(own: np.ndarray, other: np.ndarray) -> tuple[str, int | None]:
    """From a detection's IoU with the true boxes of its own class, and with those of others."""
    best_own, best_other = own.max(initial=0), other.max(initial=0)
    if BACKGROUND_IOU <= best_own <= MATCH_IOU:
        return "localization", int(own.argmax())
    if best_other >= MATCH_IOU:
        return "class", int(other.argmax())
    if best_own >= MATCH_IOU:
        return "duplicate", int(own.argmax())
    if best_other <= BACKGROUND_IOU:
        return "background", None
    return "both", int(other.argmax())
