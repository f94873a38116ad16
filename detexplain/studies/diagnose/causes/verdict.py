"""Whether one pass still makes an error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from detexplain.core.boxes import MATCH_IOU, Corners, as_corners, iou
from detexplain.core.detections import Detections, Target
from detexplain.data.dataset import TrueBox
from detexplain.studies.diagnose.errors import type_errors

# "remove" is for a box that is merely extra: a false alarm, or a second box on an object that is
# already found. Erasing an object is never called a fix.
Goal = Literal["fix", "remove"]


@dataclass(frozen=True)
class Verdict:
    """What the detector says at one error's place. Confidences are 0 where it says nothing."""

    label: str | None  # of the best box there
    confidence: float
    xyxy: Corners | None
    true_confidence: float  # of the detection matched to the true box
    wrong_confidence: float  # of the mistaken detection
    right: bool  # the true class wins on its own box, over the threshold

    def succeeds(self, goal: Goal, before: "Verdict", threshold: float) -> bool:
        if goal == "fix":
            return self.right
        return self.wrong_confidence <= threshold and self.right == before.right


def judge(
    found: Detections,
    labels: Sequence[str],
    threshold: float,
    truth: Sequence[TrueBox],
    own: TrueBox | None,
    predicted: Target | None,
) -> Verdict:
    """`own` is the error's box among the image's `truth`, and `predicted` its mistaken one."""
    outcomes = type_errors(truth, found.table(labels), labels)
    # A detection that belongs to another true box says nothing about this one.
    matched = {o.detection: truth[o.truth or 0] for o in outcomes if o.kind == "correct"}

    def at(xyxy: Sequence[float]) -> list[int]:
        near = np.flatnonzero(iou(np.array([xyxy]), found.xyxy)[0] >= MATCH_IOU).tolist()
        return [row for row in near if matched.get(row, own) == own]

    def confidence(rows: list[int]) -> float:
        return float(found.confidence[rows[0]]) if rows else 0.0

    there = at(own.xyxy) if own else []
    true = [row for row in there if row in matched]
    nearby = at(predicted.xyxy) if predicted else []
    wrong = [
        r for r in nearby if predicted and found.labels[r] == predicted.label and r not in true
    ]
    right = bool(true) and true[0] == there[0] and confidence(true) > threshold
    best = true if right else sorted(there + wrong)
    return Verdict(
        label=found.labels[best[0]] if best else None,
        confidence=confidence(best),
        xyxy=as_corners(found.xyxy[best[0]]) if best else None,
        true_confidence=confidence(true),
        wrong_confidence=confidence(wrong),
        right=right,
    )
