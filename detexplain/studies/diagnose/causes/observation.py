"""Whether one pass still makes an error."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from detexplain.core.boxes import MATCH_IOU, Corners, as_corners, iou
from detexplain.core.detections import Target
from detexplain.evaluation.matching import ScoredImage

# "remove" is for a box that is merely extra: a false alarm, or a second box on an object that is
# already found. Erasing an object is never called a fix.
Goal = Literal["fix", "remove"]


@dataclass(frozen=True)
class Observation:
    """What the detector says at one error's place. Confidences are 0 where it says nothing."""

    label: str | None  # of the best box there
    confidence: float
    xyxy: Corners | None
    true_confidence: float  # of the detection matched to the true box
    wrong_confidence: float  # of the mistaken detection
    right: bool  # the true class wins on its own box, over the threshold
    lead: float  # of the true class over its rivals, which moves smoothly while the error remains


def observe(
    image: ScoredImage, threshold: float, index: int | None, predicted: Target | None, lead: float
) -> Observation:
    """`index` is the error's box among the image's truth, and `predicted` its mistaken one."""
    boxes, matches = image.detections, image.matches[0].tolist()

    def at(xyxy: Corners) -> list[int]:
        near = np.flatnonzero(iou(np.array([xyxy]), boxes.xyxy)[0] >= MATCH_IOU).tolist()
        # A detection that belongs to another true box says nothing about this one.
        return [row for row in near if matches[row] < 0 or matches[row] == index]

    def confidence(rows: list[int]) -> float:
        return float(boxes.confidence[rows[0]]) if rows else 0.0

    there = [] if index is None else at(image.truth[index].xyxy)
    true = [row for row in there if matches[row] >= 0]
    wrong = []
    if predicted:
        wrong = [
            r for r in at(predicted.xyxy) if image.called[r] == predicted.label and r not in true
        ]
    right = bool(true) and true[0] == there[0] and confidence(true) > threshold
    best = true if right else sorted(there + wrong)
    return Observation(
        label=image.called[best[0]] if best else None,
        confidence=confidence(best),
        xyxy=as_corners(boxes.xyxy[best[0]]) if best else None,
        true_confidence=confidence(true),
        wrong_confidence=confidence(wrong),
        right=right,
        lead=lead,
    )
