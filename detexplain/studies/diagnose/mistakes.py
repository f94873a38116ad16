"""The errors that a user of the model would see, and the choice of which to explain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from detexplain.core.boxes import area
from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.runs.record import Record
from detexplain.studies.diagnose.errors import TYPES, type_errors
from detexplain.studies.diagnose.payload import DiagnosisPayload


@dataclass(frozen=True)
class Mistake:
    image: ImageId
    key: str  # among its image's
    kind: str
    predicted: Target | None
    truth: TrueBox | None

    @property
    def targets(self) -> list[Target]:
        """The predicted box and then the true one, of those that it has."""
        return [Target(box.xyxy, box.label) for box in (self.predicted, self.truth) if box]

    @property
    def labels(self) -> list[str]:
        return [target.label for target in self.targets]

    @property
    def weight(self) -> float:
        """Confident errors come first. A missed box has no confidence, so larger ones do."""
        if self.predicted:
            return self.predicted.confidence or 0
        return float(area(np.array(self.truth.xyxy))) if self.truth else 0


def find_mistakes(
    record: Record[DiagnosisPayload], labels: Sequence[str], threshold: float
) -> list[Mistake]:
    """The errors among the detections over `threshold`."""
    if record.detections is None or record.truth is None:
        return []
    rows = record.detections.above(threshold)
    found = []
    for outcome in type_errors(record.truth, rows, labels):
        if outcome.is_error:
            predicted = None
            if outcome.detection is not None:
                predicted = rows.target(outcome.detection, labels)
            truth = None if outcome.truth is None else record.truth[outcome.truth]
            found.append(Mistake(record.image, outcome.key, outcome.kind, predicted, truth))
    return found


def choose(
    mistakes: Iterable[Mistake], count: int, types: Sequence[str], classes: Sequence[str]
) -> list[Mistake]:
    """The weightiest of each type in turn, so that a larger count keeps a smaller one's."""
    wanted = [one for one in mistakes if not classes or set(one.labels) & set(classes)]
    wanted.sort(key=lambda one: (-one.weight, str(one.image), one.key))
    queues = [
        [one for one in wanted if one.kind == kind] for kind in TYPES if kind in (types or TYPES)
    ]
    return [one for one in chain.from_iterable(zip_longest(*queues)) if one][:count]
