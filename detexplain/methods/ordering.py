"""Greedy searches for the order of cells, within a number of passes."""

import numpy as np

from detexplain.core.partition import Partition
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores

_PULL = 0.2  # toward the box's centre, in mean costs: enough to settle near-ties
_GONE = 0.05  # of the unmasked score
_RETRIED = 4
# Each holds while the area still shown is over this many times the box's.
_NO_HOLES = 4
_ONE_SIDE = 1.5


class Game:
    """One target's score as a function of the cells shown. No mask is run twice."""

    def __init__(self, probe: Probe, partition: Partition) -> None:
        self.shares = partition.areas / partition.areas.sum()
        self.whole = float(probe.unmasked.scores[0])
        self._probe, self._partition = probe, partition
        self._seen: dict[bytes, np.ndarray] = {}

    @property
    def passes(self) -> int:
        return len(self._seen)

    def scores(self, masks: np.ndarray) -> np.ndarray:
        if new := {key: mask for mask in masks if (key := mask.tobytes()) not in self._seen}:
            readings = self._probe.run_cells(self._partition, np.array(list(new.values())))
            self._seen.update(zip(new, readings.values[:, 0], strict=True))
        return Scores(np.array([self._seen[mask.tobytes()] for mask in masks])).scores

    def history(self) -> tuple[np.ndarray, Scores]:
        masks = np.frombuffer(b"".join(self._seen), bool).reshape(self.passes, len(self.shares))
        return masks, Scores(np.array(list(self._seen.values())).reshape(self.passes, 5))


def peel(
    game: Game,
    units: np.ndarray,
    on_box: np.ndarray,
    tolls: np.ndarray,
    pulls: np.ndarray,
    passes: int,
) -> list[int]:
    """Order `units`, which are rows of cells, most important first.

    They come off the whole image, the cheapest for its area first. A removal costs its toll, plus
    the fall in score(kept) - score(all but kept): a step of Insertion minus one of Deletion. Falls
    go stale, and each step measures again only as many of the cheapest as passes allow. `pulls`
    is each unit's nearness to the box's centre, on the scale of the score.
    """
    areas, falls, stop = units @ game.shares, np.zeros(len(units)), game.passes + passes
    left, removed = np.arange(len(units)), list[int]()
    box = areas[on_box].sum()

    def cheapest_first(some: np.ndarray, shown: float) -> np.ndarray:
        # A hole in the box often raises the score, but only with the fill that it was made with.
        believed = np.where(on_box & (shown > _NO_HOLES * box), np.maximum(falls, 0), falls)
        costs = (believed + tolls) / areas + _PULL * pulls / shown
        return some[np.argsort(costs[some], kind="stable")]

    while len(left) > 1:
        kept, shown = units[left].any(axis=0), areas[left].sum()
        left = cheapest_first(left, shown)
        # Far context scores nothing by itself, so what came off needs no pass of its own yet.
        sides = 1 if shown > _ONE_SIDE * box else 2
        spare = (stop - game.passes) // sides - 1  # one is for the kept set itself
        # The first step tries every unit, or a far one that matters would come off unmeasured.
        wanted = round(spare / (len(left) - 1)) if removed else spare // 2
        if (count := min(wanted, spare, len(left))) > 0:
            tried = left[:count]
            masks = np.vstack([kept, kept & ~units[tried]])
            worth = game.scores(masks) - (game.scores(~masks) if sides == 2 else 0)
            falls[tried] = worth[0] - worth[1:]
            left[:count] = cheapest_first(tried, shown)
        removed.append(int(left[0]))
        left = left[1:]
    return [*left.tolist(), *reversed(removed)]


def most_damaging(game: Game, cells: list[int], passes: int) -> list[int]:
    """Hide whichever of `cells` lowers the score most for its area, until the detection is gone."""
    stop, left, chosen = game.passes + passes, list(cells), list[int]()
    shown, score = np.ones(len(game.shares), bool), game.whole
    gains = np.full(len(shown), np.inf)
    while left and game.passes < stop and score > _GONE * game.whole:
        left.sort(key=lambda cell: -gains[cell])
        tried = left[: min(_RETRIED if chosen else len(left), stop - game.passes)]
        after = game.scores(shown & (np.arange(len(shown)) != np.array(tried)[:, None]))
        gains[tried] = (score - after) / game.shares[tried]
        best = int(gains[tried].argmax())
        shown[tried[best]], score = False, after[best]
        chosen.append(left.pop(best))
    return chosen
