"""The boxes of one image that its page shows: errors, objects not found, and doubtful labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from detexplain.core.detections import Target
from detexplain.data.dataset import TrueBox
from detexplain.runs.record import Record
from detexplain.studies.diagnose.errors import type_errors
from detexplain.studies.diagnose.payload import DiagnosisPayload


@dataclass(frozen=True)
class Exhibit:
    key: str
    kind: str | None  # the type of error; None for an object that only a box in a crowd is near
    predicted: Target | None
    truth: TrueBox | None
    unfound: int | None  # the index of the true box that it stands for, if that is not found

    @property
    def boxes(self) -> list[Sequence[float]]:
        return [box.xyxy for box in (self.predicted, self.truth) if box]


def exhibits(
    record: Record[DiagnosisPayload], labels: Sequence[str], threshold: float
) -> list[Exhibit]:
    """One for each error at the threshold. Each object that is not found is in exactly one."""
    if record.detections is None:
        return []
    shown, truth, found = record.detections.above(threshold), record.truth or (), []
    for one in type_errors(truth, shown, labels):
        unfound = one.truth if one.recovers or one.kind == "missed" else None
        if one.is_error or unfound is not None:
            predicted = None if one.detection is None else shown.target(one.detection, labels)
            own = None if one.truth is None else truth[one.truth]
            found.append(
                Exhibit(one.key, one.kind if one.is_error else None, predicted, own, unfound)
            )
    return found
