"""The errors that a user of the model would see, and the choice of which to explain."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.data.load import image_seed
from detexplain.runs.record import Record
from detexplain.studies.diagnose.errors import TYPES, type_errors
from detexplain.studies.diagnose.payload import DiagnosisPayload

_CONFUSED_PAIRS = 3


@dataclass(frozen=True)
class Mistake:
    image: ImageId
    key: str  # among its image's
    kind: str
    predicted: Target | None
    truth: TrueBox | None
    chosen: Literal["random", "confusion"] = "random"

    @property
    def targets(self) -> list[Target]:
        """The predicted box and then the true one, of those that it has."""
        return [Target(box.xyxy, box.label) for box in (self.predicted, self.truth) if box]

    @property
    def labels(self) -> list[str]:
        return [target.label for target in self.targets]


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


def random_order(mistakes: Iterable[Mistake], seed: int) -> dict[str, list[Mistake]]:
    """Each type's errors, shuffled so that no error's place depends on which others there are."""
    shuffled = sorted(mistakes, key=lambda one: image_seed(seed, f"{one.image!r} {one.key}"))
    queues = {kind: [one for one in shuffled if one.kind == kind] for kind in TYPES}
    return {kind: queue for kind, queue in queues.items() if queue}


def choose(
    mistakes: Iterable[Mistake], types: Sequence[str], classes: Sequence[str], seed: int
) -> list[Mistake]:
    """All that fit, in the order to explain them, so that a larger count keeps a smaller one's.

    One of each type comes first, and then one of each of the most confused pairs. The rest follow
    at random, each type at the root of its count, since misses would otherwise take every place.
    """
    fitting = (
        m
        for m in mistakes
        if m.kind in (types or TYPES) and (not classes or set(m.labels) & set(classes))
    )
    queues = random_order(fitting, seed)
    pairs = Counter(tuple(one.labels) for one in queues.get("class", []))
    confused = [
        replace(
            next(one for one in queues["class"] if tuple(one.labels) == pair), chosen="confusion"
        )
        for pair, count in pairs.most_common(_CONFUSED_PAIRS)
        if count > 1
    ]
    turns = [
        (rank / len(queue) ** 0.5, one)
        for queue in queues.values()
        for rank, one in enumerate(queue)
    ]
    ordered = [one for _, one in sorted(turns, key=lambda pair: pair[0])]
    unique: dict[tuple[ImageId, str], Mistake] = {}
    for one in (*ordered[: len(queues)], *confused, *ordered):
        unique.setdefault((one.image, one.key), one)
    return list(unique.values())
