"""The one matcher: which detection finds which object, by COCO's rules."""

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
IGNORED = -2  # in a crowd of its class, or of a class that nobody looked for in the image


@dataclass(frozen=True, eq=False)
class ScoredImage:
    """One image's detections, best first, beside its labels."""

    truth: Sequence[TrueBox]
    detections: DetectionTable
    labels: Sequence[str]  # the model's. True boxes of other classes are left out
    checked: frozenset[str] | None = None  # the classes that labellers looked for, if not all
    id: ImageId = 0
    validated: "ScoredImage | None" = None  # with the boxes of `yolo val`, which AP then follows
    group: Hashable = None  # images of one group count as one; see `Sample.group`

    def above(self, threshold: float) -> "ScoredImage":
        return replace(self, detections=self.detections.above(threshold))

    @cached_property
    def true_boxes(self) -> np.ndarray:
        return np.array([box.xyxy for box in self.truth], float).reshape(-1, 4)

    @cached_property
    def counted(self) -> np.ndarray:
        """For each true box, whether it is an object that the model could find."""
        return np.array([not box.crowd and box.label in self.labels for box in self.truth], bool)

    @cached_property
    def called(self) -> list[str]:
        """Each detection's class."""
        return [self.labels[index] for index in self.detections.classes]

    @cached_property
    def same_class(self) -> np.ndarray:
        """(detections, true boxes). By name, since a model's names may repeat."""
        true_names = np.array([box.label for box in self.truth], object)
        return np.array(self.called, object)[:, None] == true_names

    @cached_property
    def overlaps(self) -> np.ndarray:
        """(detections, true boxes) IoUs, or 0 for a true box that is not counted."""
        return iou(self.detections.xyxy, self.true_boxes) * self.counted

    @cached_property
    def unchecked(self) -> np.ndarray:
        """For each detection, whether nobody looked for its class here."""
        checked = self.checked
        return np.array([checked is not None and c not in checked for c in self.called], bool)

    @cached_property
    def matches(self) -> np.ndarray:
        """(IOUS, detections): the index of the true box that each finds, UNMATCHED or IGNORED."""
        boxes = self.detections.xyxy
        crowds = self.same_class & np.array([b.crowd and not b.difficult for b in self.truth], bool)
        in_crowd = (overlap(boxes, self.true_boxes) * crowds).max(axis=1, initial=0) / area(boxes)
        matches = np.where((in_crowd >= IOUS[:, None]) | self.unchecked, IGNORED, UNMATCHED)
        overlaps = self.overlaps * self.same_class
        if (difficult := np.array([box.difficult for box in self.truth], bool)).any():
            # As VOC's devkit does, a detection goes to the box that it overlaps most.
            fits = (iou(boxes, self.true_boxes) * self.same_class * difficult).max(axis=1)
            fits *= fits > overlaps.max(axis=1)
            matches[fits >= IOUS[:, None]] = IGNORED
            overlaps = overlaps * (fits == 0)[:, None]
        free = np.ones((len(IOUS), len(self.truth)), bool)
        for row in np.flatnonzero(overlaps.max(axis=1, initial=0) >= IOUS[0]):
            offers = overlaps[row] * free
            best = (
                len(self.truth) - 1 - offers[:, ::-1].argmax(axis=1)
            )  # COCO gives a tie to the last
            levels = np.flatnonzero(offers.max(axis=1) >= IOUS)
            matches[levels, row] = best[levels]
            free[levels, best[levels]] = False
        return matches

    @cached_property
    def found_at(self) -> np.ndarray:
        """For each true box, the confidence of the detection that finds it at IoU 0.5, or 0."""
        confidence, hit = np.zeros(len(self.truth)), self.matches[0] >= 0
        confidence[self.matches[0, hit]] = self.detections.confidence[hit]
        return confidence
