"""Choosing which errors to explain, and in what order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from detexplain.data.dataset import ImageId
from detexplain.data.load import image_seed
from detexplain.evaluation.errors import TYPES, Error

_CONFUSED_PAIRS = 3
Place = tuple[ImageId, str]  # an error's image and its key there


@dataclass(frozen=True)
class Choice:
    """An error to explain, with the reason why it was chosen."""

    error: Error
    reason: Literal["random", "confusion", "class", "asked"] = "random"

    @property
    def place(self) -> Place:
        return self.error.image.id, self.error.key


def error_seed(seed: int, error: Error) -> int:
    """Return a seed that depends only on the run's seed, the error's image and its key."""
    return image_seed(seed, f"{error.image.id!r} {error.key}")


def random_order(errors: Iterable[Error], seed: int) -> dict[str, list[Error]]:
    """Return each type's errors in a random order.

    Each error is sorted by its own seed, so adding or removing errors does not reorder the others.
    """
    shuffled = sorted(errors, key=lambda error: error_seed(seed, error))
    queues = {kind: [error for error in shuffled if error.kind == kind] for kind in TYPES}
    return {kind: queue for kind, queue in queues.items() if queue}


def choose(
    errors: Iterable[Error], types: Sequence[str], classes: Sequence[str], seed: int
) -> list[Choice]:
    """Return every error of the given types and classes, in the order to explain them.

    The order is fixed, so explaining more errors keeps those that a smaller count chose. One error
    of each type comes first, and then one of each of the most confused pairs of classes. The rest
    follow at random. Each type appears in proportion to the square root of its count, since misses
    would otherwise take every place.
    """
    fitting = (
        error
        for error in errors
        if error.kind in (types or TYPES) and (not classes or set(error.labels) & set(classes))
    )
    queues = random_order(fitting, seed)
    pairs = Counter(tuple(error.labels) for error in queues.get("class", []))
    confused = [
        Choice(next(e for e in queues["class"] if tuple(e.labels) == pair), "confusion")
        for pair, count in pairs.most_common(_CONFUSED_PAIRS)
        if count > 1
    ]
    turns = [
        (rank / len(queue) ** 0.5, Choice(error, "class" if classes else "random"))
        for queue in queues.values()
        for rank, error in enumerate(queue)
    ]
    ordered = [choice for _, choice in sorted(turns, key=lambda turn: turn[0])]
    unique: dict[Place, Choice] = {}
    for choice in (*ordered[: len(queues)], *confused, *ordered):
        unique.setdefault(choice.place, choice)
    return list(unique.values())
