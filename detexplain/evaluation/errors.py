"""Sorts one image's errors into the types of TIDE (Bolya et al. 2020)."""

from dataclasses import dataclass, field

import numpy as np

from detexplain.core.boxes import MATCH_IOU
from detexplain.core.detections import Target
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.matching import IGNORED, ScoredImage

TYPES = ("class", "localization", "both", "duplicate", "background", "missed")
BACKGROUND_IOU = 0.1


@dataclass(frozen=True)
class Error:
    """A detection that finds no object, or an object that no detection accounts for."""

    image: ScoredImage = field(repr=False)
    kind: str  # one of TYPES
    detection_index: int | None
    truth_index: int | None
    ignored: bool = False  # true in a crowd region, for example, where it doesn't count as an error
    recovers: bool = False  # fixing it would find an object that nothing else finds

    @property
    def key(self) -> str:
        """A name that is unique among the errors of its image."""
        if self.detection_index is None:
            return f"truth-{self.truth_index}"
        return f"detection-{self.detection_index}"

    @property
    def predicted(self) -> Target | None:
        if self.detection_index is None:
            return None
        return self.image.detections.target(self.detection_index, self.image.labels)

    @property
    def truth(self) -> TrueBox | None:
        return None if self.truth_index is None else self.image.truth[self.truth_index]

    @property
    def unfound(self) -> int | None:
        """The index of the undetected true box that this error stands for, or None.

        Each undetected object has exactly one such error.
        """
        return self.truth_index if self.recovers or self.kind == "missed" else None

    @property
    def targets(self) -> list[Target]:
        """The predicted box and then the true box, leaving out either one that is absent."""
        return [Target(box.xyxy, box.label) for box in (self.predicted, self.truth) if box]

    @property
    def labels(self) -> list[str]:
        return [box.label for box in (self.predicted, self.truth) if box]


def find_errors(image: ScoredImage, *, with_ignored: bool = False) -> list[Error]:
    """Return an error for each unmatched detection, and for each object that is simply missed."""
    matches = image.matches[0]
    errors = []
    claimed = ~image.counted
    claimed[matches[matches >= 0]] = True
    for row in np.flatnonzero(matches < 0).tolist():
        overlaps, same = image.overlaps[row], image.same_class[row]
        kind, index = _error_type(overlaps * same, overlaps * ~same)
        recovers = index is not None and kind in ("class", "localization") and not claimed[index]
        if recovers:
            claimed[index] = True
        errors.append(Error(image, kind, row, index, bool(matches[row] == IGNORED), bool(recovers)))
    errors += [Error(image, "missed", None, index) for index in np.flatnonzero(~claimed).tolist()]
    return [error for error in errors if with_ignored or not error.ignored]


def _error_type(with_its_class: np.ndarray, with_others: np.ndarray) -> tuple[str, int | None]:
    """Return a false detection's type of error, and the index of the true box involved, if any.

    The arguments hold its IoU with each true box of its own class, and of the other classes.
    """
    best_same, best_other = with_its_class.max(initial=0), with_others.max(initial=0)
    if BACKGROUND_IOU <= best_same <= MATCH_IOU:
        return "localization", int(with_its_class.argmax())
    if best_other >= MATCH_IOU:
        return "class", int(with_others.argmax())
    if best_same >= MATCH_IOU:
        return "duplicate", int(with_its_class.argmax())
    if best_other <= BACKGROUND_IOU:
        return "background", None
    return "both", int(with_others.argmax())
