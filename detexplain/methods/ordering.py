"""Greedy searches for the order of cells, within a number of passes."""

from dataclasses import dataclass

import numpy as np

from detexplain.core.partition import Partition
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The search's constants, chosen on even COCO image ids with YOLO-Fastest."""

    screening_share: float = 0.16  # of the budget
    refining_share: float = 0.1
    refined_cells: int = 2  # whose quarters are ordered too; any finer would scatter pixels
    context_cues: int = 4  # significant cells off the box that are searched by quarters
    # Penalties keep one pass's chance gain from moving a cell far. Both are shares of the score.
    centre_penalty: float = 0.035  # for a cell at the box's centre
    prior_penalty: float = 0.3  # for all cells together, split as the screening's map is
    centre_bias: float = 0.2  # in mean costs: enough to settle near-ties
    # Each holds while the area still shown is over this many times the box's.
    no_holes_above: float = 4
    one_sided_above: float = 1.5
    gone_below: float = 0.05  # of the unmasked score
    retried_cells: int = 4
    evident_sigmas: float = 3.3


CONFIG = SearchConfig()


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
            measured = self._probe.run_cells(self._partition, np.array(list(new.values())))
            self._seen.update(zip(new, measured.values[:, 0], strict=True))
        return Scores(np.array([self._seen[mask.tobytes()] for mask in masks])).scores

    def history(self) -> tuple[np.ndarray, Scores]:
        masks = np.frombuffer(b"".join(self._seen), bool).reshape(self.passes, len(self.shares))
        return masks, Scores(
            np.array(list(self._seen.values())).reshape(self.passes, Scores.COLUMNS)
        )


def backward_elimination(
    game: Game,
    units: np.ndarray,
    on_box: np.ndarray,
    penalties: np.ndarray,
    nearness: np.ndarray,
    passes: int,
) -> list[int]:
    """Order `units`, which are rows of cells, most important first.

    They come off the whole image, the cheapest for its area first. A removal costs its penalty,
    plus the drop in score(kept) - score(all but kept): a step of Insertion minus one of Deletion.
    Drops go stale, and each step measures again only as many of the cheapest as passes allow.
    `nearness` is each unit's to the box's centre, on the scale of the score.
    """
    areas, score_drops, stop = units @ game.shares, np.zeros(len(units)), game.passes + passes
    left, removed = np.arange(len(units)), list[int]()
    box = areas[on_box].sum()

    def cheapest_first(some: np.ndarray, shown: float) -> np.ndarray:
        # Masking inside the box can raise the score as an artefact of the fill, so ignore that.
        believed = np.where(
            on_box & (shown > CONFIG.no_holes_above * box), np.maximum(score_drops, 0), score_drops
        )
        costs = (believed + penalties) / areas + CONFIG.centre_bias * nearness / shown
        return some[np.argsort(costs[some], kind="stable")]

    while len(left) > 1:
        kept, shown = units[left].any(axis=0), areas[left].sum()
        left = cheapest_first(left, shown)
        # Far context scores nothing by itself, so what came off needs no pass of its own yet.
        sides = 1 if shown > CONFIG.one_sided_above * box else 2
        spare = (stop - game.passes) // sides - 1  # one is for the kept set itself
        # The first step tries every unit, or a far one that matters would come off unmeasured.
        wanted = round(spare / (len(left) - 1)) if removed else spare // 2
        if (count := min(wanted, spare, len(left))) > 0:
            tried = left[:count]
            masks = np.vstack([kept, kept & ~units[tried]])
            worth = game.scores(masks) - (game.scores(~masks) if sides == 2 else 0)
            score_drops[tried] = worth[0] - worth[1:]
            left[:count] = cheapest_first(tried, shown)
        removed.append(int(left[0]))
        left = left[1:]
    return [*left.tolist(), *reversed(removed)]


def most_damaging(game: Game, cells: list[int], passes: int) -> list[int]:
    """Hide whichever of `cells` lowers the score most for its area, until the detection is gone."""
    stop, left, chosen = game.passes + passes, list(cells), list[int]()
    shown, score = np.ones(len(game.shares), bool), game.whole
    gains = np.full(len(shown), np.inf)
    while left and game.passes < stop and score > CONFIG.gone_below * game.whole:
        left.sort(key=lambda cell: -gains[cell])
        tried = left[: min(CONFIG.retried_cells if chosen else len(left), stop - game.passes)]
        after = game.scores(shown & (np.arange(len(shown)) != np.array(tried)[:, None]))
        gains[tried] = (score - after) / game.shares[tried]
        best = int(gains[tried].argmax())
        shown[tried[best]], score = False, after[best]
        chosen.append(left.pop(best))
    return chosen
