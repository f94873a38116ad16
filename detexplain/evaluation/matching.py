"""Matches detections to labelled objects by COCO's rules. All evaluation uses this matcher."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detexplain.core.boxes import area, iou, overlap
from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import ImageId, TrueBox

AP_THRESHOLD = 0.005  # the least confidence of a box that AP counts
IOUS = np.linspace(0.5, 0.95, 10)
UNMATCHED = -1
# Marks a detection in a crowd of its class, or of a class that was not labelled in the image.
IGNORED = -2


@dataclass(frozen=True, eq=False)
class ScoredImage:
    """One image's detections, sorted best first, together with its ground truth."""

    truth: Sequence[TrueBox]
    detections: DetectionTable
    labels: Sequence[str]  # the model's classes. True boxes of other classes are left out
    checked: frozenset[str] | None = None  # the classes that labellers looked for, if not all
    id: ImageId = 0
    # This image with the boxes that `yolo val` would score. If it is set, AP uses those.
    validated: "ScoredImage | None" = None
    group: Hashable = None  # images of one group count as one; see `Sample.group`

    def above(self, threshold: float) -> "ScoredImage":
        """Return this image with only the detections over a confidence threshold."""
        return replace(self, detections=self.detections.above(threshold))

    @cached_property
    def true_boxes(self) -> np.ndarray:
        return np.array([box.xyxy for box in self.truth], float).reshape(-1, 4)

    @cached_property
    def counted(self) -> np.ndarray:
        """Return whether each true box is an object that the model could find."""
        return np.array([not box.crowd and box.label in self.labels for box in self.truth], bool)

    @cached_property
    def called(self) -> list[str]:
        """Each detection's predicted class name."""
        return [self.labels[index] for index in self.detections.classes]

    @cached_property
    def same_class(self) -> np.ndarray:
        """Whether each detection (row) has the class of each true box (column).

        Classes are compared by name, since a model's names may repeat.
        """
        true_names = np.array([box.label for box in self.truth], object)
        return np.array(self.called, object)[:, None] == true_names

    @cached_property
    def overlaps(self) -> np.ndarray:
        """The IoU of each detection (row) with each true box, or 0 if that box is not counted."""
        return iou(self.detections.xyxy, self.true_boxes) * self.counted

    @cached_property
    def unchecked(self) -> np.ndarray:
        """Return whether each detection has a class that the labellers did not look for here."""
        checked = self.checked
        return np.array([checked is not None and c not in checked for c in self.called], bool)

    @cached_property
    def matches(self) -> np.ndarray:
        """The index of the true box that each detection matches, or UNMATCHED or IGNORED.

        There is one row for each threshold in `IOUS`, and one column for each detection.
        """
        boxes = self.detections.xyxy
        crowds = self.same_class & np.array([b.crowd and not b.difficult for b in self.truth], bool)
        in_crowd = (overlap(boxes, self.true_boxes) * crowds).max(axis=1, initial=0) / area(boxes)
        matches = np.where((in_crowd >= IOUS[:, None]) | self.unchecked, IGNORED, UNMATCHED)
        overlaps = self.overlaps * self.same_class
        difficult = np.array([box.difficult for box in self.truth], bool)
        if difficult.any():
            # As VOC's devkit does, a detection goes to the box that it overlaps most.
            fits = (iou(boxes, self.true_boxes) * self.same_class * difficult).max(axis=1)
            fits *= fits > overlaps.max(axis=1)
            matches[fits >= IOUS[:, None]] = IGNORED
            overlaps = overlaps * (fits == 0)[:, None]
        free = np.ones((len(IOUS), len(self.truth)), bool)
        for row in np.flatnonzero(overlaps.max(axis=1, initial=0) >= IOUS[0]):
            offers = overlaps[row] * free
            # The search runs backwards, because COCO gives a tie to the last true box.
            best = len(self.truth) - 1 - offers[:, ::-1].argmax(axis=1)
            levels = np.flatnonzero(offers.max(axis=1) >= IOUS)
            matches[levels, row] = best[levels]
            free[levels, best[levels]] = False
        return matches

    @cached_property
    def found_at(self) -> np.ndarray:
        """Return the confidence of the detection that finds each true box at IoU 0.5, or 0."""
        confidence = np.zeros(len(self.truth))
        hit = self.matches[0] >= 0
        confidence[self.matches[0, hit]] = self.detections.confidence[hit]
        return confidence
