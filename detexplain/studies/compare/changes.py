"""One image's changes from model A to model B."""

from collections.abc import Iterator, Sequence

import numpy as np

from detexplain.core.boxes import MATCH_IOU, as_corners, iou
from detexplain.core.detections import DetectionTable, Target
from detexplain.evaluation.matching import UNMATCHED, ScoredImage
from detexplain.studies.compare.payload import BoxChange

MARGINAL = 0.1  # a confidence that moved by less than this merely crossed the threshold


def changes(a: ScoredImage, b: ScoredImage, thresholds: Sequence[float]) -> list[BoxChange]:
    changed = []
    for index in np.flatnonzero(a.counted).tolist():
        before, after, box = float(a.found_at[index]), float(b.found_at[index]), a.truth[index]
        if (before > thresholds[0]) != (after > thresholds[1]):
            kind = "lost" if before > thresholds[0] else "gained"
            changed.append(_change(kind, box.label, box.xyxy, index, before, after))
    for alarm, before in _only_in(b, a, thresholds[::-1]):
        changed.append(_change("new", alarm.label, alarm.xyxy, None, before, alarm.confidence or 0))
    for alarm, after in _only_in(a, b, thresholds):
        changed.append(_change("gone", alarm.label, alarm.xyxy, None, alarm.confidence or 0, after))
    return changed


def _false_boxes(image: ScoredImage) -> DetectionTable:
    return image.detections[image.matches[0] == UNMATCHED]


def _only_in(
    ours: ScoredImage, theirs: ScoredImage, thresholds: Sequence[float]
) -> Iterator[tuple[Target, float]]:
    """Our false boxes over the threshold that they don't make, each with their confidence."""
    alarms, others = _false_boxes(ours).above(thresholds[0]), _false_boxes(theirs)
    same = (iou(alarms.xyxy, others.xyxy) >= MATCH_IOU) & (
        alarms.classes[:, None] == others.classes
    )
    for row, other in enumerate((same * others.confidence).max(axis=1, initial=0).tolist()):
        if other <= thresholds[1]:
            yield alarms.target(row, ours.labels), other


def _change(
    kind: str, label: str, xyxy: Sequence[float], truth: int | None, before: float, after: float
) -> BoxChange:
    return BoxChange(
        kind=kind,
        label=label,
        xyxy=as_corners(xyxy),
        truth=truth,
        confidences=(before, after),
        marginal=abs(after - before) < MARGINAL,
    )
