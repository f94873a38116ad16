"""Which errors to explain."""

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
    error: Error
    reason: Literal["random", "confusion", "class", "asked"] = "random"

    @property
    def place(self) -> Place:
        return self.error.image.id, self.error.key


def error_seed(seed: int, error: Error) -> int:
    return image_seed(seed, f"{error.image.id!r} {error.key}")


def random_order(errors: Iterable[Error], seed: int) -> dict[str, list[Error]]:
    """Each type's errors, shuffled so that no error's place depends on which others there are."""
    shuffled = sorted(errors, key=lambda error: error_seed(seed, error))
    queues = {kind: [error for error in shuffled if error.kind == kind] for kind in TYPES}
    return {kind: queue for kind, queue in queues.items() if queue}


def choose(
    errors: Iterable[Error], types: Sequence[str], classes: Sequence[str], seed: int
) -> list[Choice]:
    """All that fit, in the order to explain them, so that a larger count keeps a smaller one's.

    One of each type comes first, and then one of each of the most confused pairs. The rest follow
    at random, each type at the root of its count, since misses would otherwise take every place.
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
