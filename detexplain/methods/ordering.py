"""Greedy searches for the order of cells, within a number of passes."""

import numpy as np

from detexplain.core.partition import Partition
from detexplain.core.score import Readings
from detexplain.masking.probe import Probe

_PULL = 0.2  # toward the box's centre, in mean costs: enough to settle near-ties
_GONE = 0.05  # of the unmasked score
_RETRIED = 4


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
        return Readings(np.array([self._seen[mask.tobytes()] for mask in masks])).scores

    def history(self) -> tuple[np.ndarray, Readings]:
        masks = np.frombuffer(b"".join(self._seen), bool).reshape(self.passes, len(self.shares))
        return masks, Readings(np.array(list(self._seen.values())).reshape(self.passes, 5))


def peel(
    game: Game, units: np.ndarray, costs: np.ndarray, pulls: np.ndarray, passes: int
) -> list[int]:
    """Order `units`, which are rows of cells, most important first.

    Units come off from the least important end. What a removal costs is the fall, for each pixel,
    in score(kept) - score(all but kept): a step of Insertion minus one of Deletion. `costs` holds
    stale estimates, and each step measures again only as many of the cheapest as passes allow.
    `pulls` is each unit's nearness to the box's centre, on the scale of the score.
    """

    def worth(kept: np.ndarray) -> np.ndarray:
        shown, hidden = np.split(game.scores(np.concatenate([kept, ~kept])), 2)
        return shown - hidden

    areas, costs, stop = units @ game.shares, costs.copy(), game.passes + passes
    left, removed = np.arange(len(units)), []
    kept = units.any(axis=0)
    while len(left) > 1:
        pull = _PULL * pulls / areas[left].sum()
        left = left[np.argsort((costs + pull)[left], kind="stable")]
        # Two passes a candidate, and two for the kept set itself if the last step ran none.
        spare = (stop - game.passes) // 2 - 1
        if (count := min(round(spare / (len(left) - 1)), spare, len(left))) > 0:
            tried = left[:count]
            now, *after = worth(np.vstack([kept, kept & ~units[tried]]))
            costs[tried] = (now - np.array(after)) / areas[tried]
            left[:count] = tried[np.argsort((costs + pull)[tried], kind="stable")]
        removed.append(int(left[0]))
        kept, left = kept & ~units[left[0]], left[1:]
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
