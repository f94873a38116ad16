"""Greedy searches for the order of one box's cells, within a number of passes."""

from dataclasses import dataclass, field

import numpy as np

from detexplain.methods.search.cells import CellTree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.lockstep import MaskedScores, Steps


@dataclass(eq=False)
class CellGroup:
    """Cells that come off together: a coarse cell, or a quarter of one."""

    cells: np.ndarray  # which of the finest
    area: float  # its share of the image
    prior: float  # its share of the screening's map
    penalty: float
    nearness: float  # to the box's centre, on the scale of the score
    on_box: bool
    is_coarse: bool
    drop: float = 0.0  # in the score when it is hidden, as last measured or inherited
    drops: list[float] = field(default_factory=list)  # all that were measured
    inherited: float = 0.0  # its share of the effect of the cell that it was cut from

    @property
    def effect(self) -> float:
        """What hiding it costs the score, on average over the company that it was tried in."""
        return float(np.mean(self.drops)) if self.drops else self.inherited


class Elimination:
    """Takes units off the whole image, the cheapest for its area first.

    A removal costs the drop in the score, plus a penalty from the prior. Drops go stale, and each
    step measures again only as many of the cheapest as the passes allow. Cells start coarse, and
    are split where they matter.
    """

    def __init__(self, game: MaskedScores, tree: CellTree, prior: np.ndarray, scale: float) -> None:
        """`prior` is each finest cell's share of the screening's map."""
        self._game, self._tree, self._prior, self._scale = game, tree, prior, scale
        self._closeness = tree.finest.totals(tree.closeness) / tree.finest.areas.sum()
        self._box_area = game.shares[tree.on_box].sum()
        self.set_aside = 0  # passes, for finding the edges of an effect that few cells hold

    def run(self, passes: int) -> Steps[list[CellGroup]]:
        """The units, most important first."""
        game, stop = self._game, self._game.passes + passes
        left = [
            self._unit(self._tree.coarse == cell, is_coarse=True)
            for cell in np.unique(self._tree.coarse)
        ]
        removed: list[CellGroup] = []
        fresh, all_split = True, False
        while len(left) > 1:
            if len(left) <= CONFIG.survivors and not all_split:
                left, fresh, all_split = (
                    [part for unit in left for part in self._split(unit)],
                    True,
                    True,
                )
            left = self._cheapest_first(left, left)
            spare = stop - game.passes - 1  # one is for the kept set itself
            steps = len(left) - 1 + (0 if all_split else 3 * CONFIG.survivors)
            # New units are all tried, or one that matters would come off unmeasured.
            wanted = int(CONFIG.first_share * spare) if fresh else round(spare / max(steps, 1))
            if (count := min(wanted, spare, len(left))) > 0:
                count = self._evened(count, left, spare)
                yield from self._measure(left[:count], left)
                left[:count] = self._cheapest_first(left[:count], left)
            if not removed and fresh and spare > 100 and self._is_concentrated(left):
                self.set_aside = 2 * CONFIG.sharpening_steps + 1
                stop, spare = stop - self.set_aside, spare - self.set_aside
            fresh, cheapest = False, left.pop(0)
            if (
                cheapest.is_coarse
                and not cheapest.on_box
                and cheapest.drop > CONFIG.split_above * self._scale
                and spare > 8
            ):
                parts = self._split(cheapest)
                left += parts
                yield from self._measure(parts, left)
            else:
                removed.append(cheapest)
        return [*left, *reversed(removed)]

    def _is_concentrated(self, units: list[CellGroup]) -> bool:
        drops = np.sort([abs(unit.drop) for unit in units])
        return bool(drops[-4:].sum() > CONFIG.concentrated * drops.sum())

    def _evened(self, count: int, left: list[CellGroup], spare: int) -> int:
        """An odd number of passes would idle a core, which can try the next cheapest instead.

        It doesn't depend on the machine, so that every machine gives the same map.
        """
        new = sum(map(self._game.is_new, _without_each(left[:count], left)))
        return count + 1 if new % 2 and count < min(len(left), spare) else count

    def _measure(self, tried: list[CellGroup], left: list[CellGroup]) -> Steps[None]:
        scores = yield from self._game.scores(_without_each(tried, left))
        for unit, drop in zip(tried, (scores[0] - scores[1:]).tolist(), strict=True):
            unit.drop = drop
            unit.drops.append(drop)

    def _cheapest_first(self, units: list[CellGroup], left: list[CellGroup]) -> list[CellGroup]:
        shown = sum(unit.area for unit in left)
        # Masking inside the box can raise the score as an artefact of the fill, so ignore that.
        no_holes = shown > CONFIG.no_holes_above * self._box_area

        def cost(unit: CellGroup) -> float:
            drop = max(unit.drop, 0) if unit.on_box and no_holes else unit.drop
            return (drop + unit.penalty) / unit.area + CONFIG.centre_bias * unit.nearness / shown

        return sorted(units, key=cost)

    def _split(self, unit: CellGroup) -> list[CellGroup]:
        if not unit.is_coarse:
            return [unit]
        quarters = self._tree.quarter
        parts = [
            self._unit(quarters == quarter, is_coarse=False)
            for quarter in np.unique(quarters[unit.cells])
        ]
        for part in parts:
            part.drop = unit.drop * part.area / unit.area
            part.inherited = unit.effect * part.area / unit.area
        return parts

    def _unit(self, cells: np.ndarray, *, is_coarse: bool) -> CellGroup:
        area = float(self._game.shares[cells].sum())
        nearness = self._scale * self._closeness[cells].sum() / area
        prior = float(self._prior[cells].sum())
        on_box = bool(self._tree.on_box[cells].any())
        size = 25 * area / self._box_area if on_box else 1 if is_coarse else 0.25
        penalty = (
            CONFIG.centre_penalty * size * nearness + CONFIG.prior_penalty * self._scale * prior
        )
        return CellGroup(cells, area, prior, penalty, nearness, on_box, is_coarse)


def _without_each(tried: list[CellGroup], left: list[CellGroup]) -> np.ndarray:
    """The mask of all that is left, and then that less each tried unit."""
    kept = np.any([unit.cells for unit in left], axis=0)
    return np.array([kept, *(kept & ~unit.cells for unit in tried)])


def most_damaging(game: MaskedScores, cells: list[int], passes: int) -> Steps[list[int]]:
    """Hide whichever of `cells` lowers the score most for its area, until the detection is gone."""
    stop, left, chosen = game.passes + passes, list(cells), list[int]()
    shown, score = np.ones(len(game.shares), bool), game.whole
    gains = np.full(len(shown), np.inf)
    while left and game.passes < stop and score > CONFIG.gone_below * game.whole:
        left.sort(key=lambda cell: -gains[cell])
        tried = left[: min(CONFIG.retried_cells if chosen else len(left), stop - game.passes)]
        after = yield from game.scores(shown & (np.arange(len(shown)) != np.array(tried)[:, None]))
        gains[tried] = (score - after) / game.shares[tried]
        best = int(gains[tried].argmax())
        shown[tried[best]], score = False, after[best]
        chosen.append(left.pop(best))
    return chosen
