"""One image's changes from model A to model B."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detexplain.core.boxes import MATCH_IOU, as_corners, iou
from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.studies.compare.payload import Change
from detexplain.studies.diagnose.errors import Outcome, type_errors
from detexplain.studies.diagnose.matching import counted_objects, matches_of
from detexplain.studies.diagnose.payload import Matches

MARGINAL = 0.1  # a confidence that moved by less than this merely crossed the threshold


@dataclass(frozen=True)
class Side:
    """One model on one image."""

    detections: DetectionTable
    threshold: float
    truth: Sequence[TrueBox]
    labels: Sequence[str]

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return type_errors(self.truth, self.detections, self.labels)

    @cached_property
    def matches(self) -> Matches:
        return matches_of(self.detections, self.outcomes)

    @cached_property
    def false_boxes(self) -> DetectionTable:
        rows = [
            one.detection for one in self.outcomes if one.is_error and one.detection is not None
        ]
        return self.detections[np.array(rows, np.intp)]


def changes(a: Side, b: Side) -> list[Change]:
    found = []
    first, second = (dict(zip(s.matches.truth, s.matches.confidence, strict=True)) for s in (a, b))
    for index in counted_objects(a.truth, a.labels):
        before, after, box = first.get(index, 0.0), second.get(index, 0.0), a.truth[index]
        if (before > a.threshold) != (after > b.threshold):
            kind = "lost" if before > a.threshold else "gained"
            found.append(_change(kind, box.label, box.xyxy, index, before, after))
    found += [
        _change("new", label, xyxy, None, other, own) for label, xyxy, own, other in _only_in(b, a)
    ]
    found += [
        _change("gone", label, xyxy, None, own, other) for label, xyxy, own, other in _only_in(a, b)
    ]
    return found


def _only_in(ours: Side, theirs: Side) -> Iterator[tuple[str, Sequence[float], float, float]]:
    """Our false boxes over the threshold that they don't make, with both sides' confidences."""
    own, others = ours.false_boxes.above(ours.threshold), theirs.false_boxes
    same = (iou(own.xyxy, others.xyxy) >= MATCH_IOU) & (own.classes[:, None] == others.classes)
    for row, other in enumerate((same * others.confidence).max(axis=1, initial=0).tolist()):
        if other <= theirs.threshold:
            yield ours.labels[own.classes[row]], own.xyxy[row], float(own.confidence[row]), other


def _change(
    kind: str, label: str, xyxy: Sequence[float], truth: int | None, before: float, after: float
) -> Change:
    marginal = abs(after - before) < MARGINAL
    return Change(
        kind=kind,
        label=label,
        xyxy=as_corners(xyxy),
        truth=truth,
        confidences=(before, after),
        marginal=marginal,
    )
