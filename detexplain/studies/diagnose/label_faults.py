"""Telling bad labels from a bad model.

Two faults are detected: a class that nobody labelled, and labels that are drawn by another rule
than the model learnt.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import area, overlap
from detexplain.evaluation.errors import Error

UNLABELLED, BOXING_RULE = "unlabelled-class", "boxing-rule"
# A "trouble" is a kind of finding on errors. Each of these is the model's own fault, and maps to
# the TIDE error types that count under it.
TROUBLES = {
    "missed": ("missed",),
    "wrong-class": ("class",),
    "bad-boxes": ("localization",),
    "false-alarms": ("background", "both"),
    "duplicates": ("duplicate",),
}
_LEAST_IMAGES = 3
_INSIDE = 0.8  # the share of a label that must lie within a box
_OFF_CENTRE = 0.1  # the share of a box's side by which a label lies off its centre


@dataclass(frozen=True)
class LabelFaults:
    """The classes whose errors are more likely the labels' fault than the model's."""

    unlabelled: tuple[str, ...] = ()  # the model finds them, and the dataset labels none
    boxed_smaller: tuple[str, ...] = ()  # the labels take a small part of what the model boxes

    def trouble_of(self, error: Error) -> str:
        """Return the kind of finding that an error counts under."""
        label = error.labels[0]
        is_alarm = error.kind in TROUBLES["false-alarms"]
        if is_alarm and label in self.unlabelled:
            return UNLABELLED
        may_be_nested = is_alarm or error.kind in ("localization", "missed")
        if may_be_nested and label in self.boxed_smaller and nested_ratio(error):
            return BOXING_RULE
        return next(name for name, kinds in TROUBLES.items() if error.kind in kinds)


def nested_ratio(error: Error) -> float:
    """Return how many times larger a box is than a label of its class that it holds, or 0.

    For a missed label, the box is any of the image's detections.
    """
    image = error.image
    if not (len(image.detections) and len(image.truth)):
        return 0.0
    boxes, labels = image.detections.xyxy, image.true_boxes
    holds = (overlap(boxes, labels) >= _INSIDE * area(labels)) & image.same_class & image.counted
    holds &= (image.matches[0] < 0)[:, None] & (image.found_at == 0)
    ratios = holds * area(boxes)[:, None] / np.maximum(area(labels), 1e-9)
    if error.detection_index is None:
        return float(ratios[:, error.truth_index].max())
    return float(ratios[error.detection_index].max())


def _is_off_centre(error: Error) -> bool:
    """Return whether a badly fitting box has its label to one side of its centre."""
    box, label = (np.reshape(target.xyxy, (2, 2)) for target in error.targets)
    offset = np.abs(box.mean(axis=0) - label.mean(axis=0)) / np.ptp(box, axis=0)
    return bool(offset.max() >= _OFF_CENTRE)


def label_faults(errors: Sequence[Error], labelled: Collection[str]) -> LabelFaults:
    """Find the faults among a run's errors. `labelled` are the classes that the dataset has."""
    alarms = [error for error in errors if error.kind in TROUBLES["false-alarms"]]
    unlabelled = [error for error in alarms if labelled and error.labels[0] not in labelled]
    if len({error.image.id for error in unlabelled}) < _LEAST_IMAGES:
        unlabelled = []
    # A merely loose box lies evenly around its label. These boxes take in another part of the
    # object, as a whole face around a label of the mouth, or are far larger than any loose one.
    loose = [error for error in errors if error.kind == "localization"]
    nested = [e for e in (*alarms, *filter(_is_off_centre, loose)) if nested_ratio(e)]
    wrong = Counter(error.labels[0] for error in (*alarms, *loose))
    images = Counter(label for label, _ in {(e.labels[0], e.image.id) for e in nested})
    # The classes of one dataset are drawn by one rule, so a few boxes of each add up.
    is_general = len({e.image.id for e in nested}) >= 2 * _LEAST_IMAGES - 1 and 2 * len(
        nested
    ) > len(loose)
    # In a crowd, some boxes of any model take in a neighbour. A rule shows in most wrong boxes.
    smaller = [
        label
        for label, count in Counter(error.labels[0] for error in nested).most_common()
        if 2 * count > wrong[label] and (is_general or images[label] >= _LEAST_IMAGES)
    ]
    by_count = Counter(error.labels[0] for error in unlabelled).most_common()
    return LabelFaults(tuple(label for label, _ in by_count), tuple(smaller))
