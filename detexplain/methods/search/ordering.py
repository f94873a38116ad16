"""Greedy searches that order one box's cells by importance, within a number of passes."""

from dataclasses import dataclass, field

import numpy as np

from detexplain.methods.search.cells import CellTree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.lockstep import MaskedScores, Steps


@dataclass(eq=False)
class CellGroup:
    """Cells that are hidden together: a coarse cell or a quarter of one. Also called a unit."""

    cells: np.ndarray  # a boolean mask over the finest cells
    area: float  # its share of the image
    prior: float  # its share of the screening's map
    penalty: float
    nearness: float  # its closeness to the box's centre, on the scale of the score
    on_box: bool
    is_coarse: bool
    drop: float = 0.0  # the score lost by hiding it, as last measured or inherited
    drops: list[float] = field(default_factory=list)  # every drop that was measured
    inherited: float = 0.0  # its share of the effect of the cell that it was cut from

    @property
    def effect(self) -> float:
        """The mean score lost by hiding this group, over all the masks that it was tried in."""
        return float(np.mean(self.drops)) if self.drops else self.inherited


class Elimination:
    """Ranks cell groups by hiding them one after another, the cheapest per area first.

    The cost of a removal is the drop in the score plus a penalty from the prior. Measured drops go
    stale as other groups are hidden, so each step measures the cheapest groups again, as many as
    the passes allow. Cells start coarse, and are split where they matter.
    """

    def __init__(
        self, masked: MaskedScores, tree: CellTree, prior: np.ndarray, scale: float
    ) -> None:
        """Prepare the search. `prior` holds each finest cell's share of the screening map."""
        self._masked = masked
        self._tree = tree
        self._prior = prior
        self._scale = scale
        self._closeness = tree.finest.totals(tree.closeness) / tree.finest.areas.sum()
        self._box_area = masked.shares[tree.on_box].sum()
        self.set_aside = 0  # passes kept for sharpening the map, if a few cells hold the effect

    def run(self, passes: int) -> Steps[list[CellGroup]]:
        """Return the cell groups, most important first, within this many passes."""
        masked = self._masked
        stop = masked.passes + passes
        left = [
            self._group(self._tree.coarse == cell, is_coarse=True)
            for cell in np.unique(self._tree.coarse)
        ]
        removed: list[CellGroup] = []
        fresh, all_split = True, False
        while len(left) > 1:
            if len(left) <= CONFIG.survivors and not all_split:
                left = [part for unit in left for part in self._split(unit)]
                fresh = True
                all_split = True
            left = self._cheapest_first(left, left)
            spare = stop - masked.passes - 1  # one pass scores all the remaining groups together
            steps = len(left) - 1 + (0 if all_split else 3 * CONFIG.survivors)
            # New groups are all tried, or one that matters could be removed unmeasured.
            wanted = int(CONFIG.first_share * spare) if fresh else round(spare / max(steps, 1))
            count = min(wanted, spare, len(left))
            if count > 0:
                count = self._evened(count, left, spare)
                yield from self._measure(left[:count], left)
                left[:count] = self._cheapest_first(left[:count], left)
            if not removed and fresh and spare > 100 and self._is_concentrated(left):
                self.set_aside = 2 * CONFIG.sharpening_steps + 1
                stop -= self.set_aside
                spare -= self.set_aside
            fresh = False
            cheapest = left.pop(0)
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
        """Return whether four groups hold nearly all of the measured effect."""
        drops = np.sort([abs(unit.drop) for unit in units])
        return bool(drops[-4:].sum() > CONFIG.concentrated * drops.sum())

    def _evened(self, count: int, left: list[CellGroup], spare: int) -> int:
        """Return `count`, plus one if that many groups would take an odd number of new passes.

        An odd number would leave a core idle, which can try the next cheapest group instead. The
        rule ignores the real number of cores, so that every machine gives the same map.
        """
        new = sum(map(self._masked.is_new, _without_each(left[:count], left)))
        return count + 1 if new % 2 and count < min(len(left), spare) else count

    def _measure(self, tried: list[CellGroup], left: list[CellGroup]) -> Steps[None]:
        """Record the score lost by hiding each tried group while the rest of `left` is shown."""
        scores = yield from self._masked.scores(_without_each(tried, left))
        for unit, drop in zip(tried, (scores[0] - scores[1:]).tolist(), strict=True):
            unit.drop = drop
            unit.drops.append(drop)

    def _cheapest_first(self, units: list[CellGroup], left: list[CellGroup]) -> list[CellGroup]:
        """Sort groups by the cost per area of hiding them. `left` holds all that are shown."""
        shown = sum(unit.area for unit in left)
        # Masking inside the box can raise the score as an artefact of the fill, so ignore that.
        no_holes = shown > CONFIG.no_holes_above * self._box_area

        def cost(unit: CellGroup) -> float:
            drop = max(unit.drop, 0) if unit.on_box and no_holes else unit.drop
            return (drop + unit.penalty) / unit.area + CONFIG.centre_bias * unit.nearness / shown

        return sorted(units, key=cost)

    def _split(self, unit: CellGroup) -> list[CellGroup]:
        """Split a coarse group into quarters, which inherit its effect in proportion to area."""
        if not unit.is_coarse:
            return [unit]
        quarters = self._tree.quarter
        parts = [
            self._group(quarters == quarter, is_coarse=False)
            for quarter in np.unique(quarters[unit.cells])
        ]
        for part in parts:
            part.drop = unit.drop * part.area / unit.area
            part.inherited = unit.effect * part.area / unit.area
        return parts

    def _group(self, cells: np.ndarray, *, is_coarse: bool) -> CellGroup:
        """Build the group of these finest cells, with its penalty."""
        area = float(self._masked.shares[cells].sum())
        nearness = self._scale * self._closeness[cells].sum() / area
        prior = float(self._prior[cells].sum())
        on_box = bool(self._tree.on_box[cells].any())
        size = 25 * area / self._box_area if on_box else 1 if is_coarse else 0.25
        penalty = (
            CONFIG.centre_penalty * size * nearness + CONFIG.prior_penalty * self._scale * prior
        )
        return CellGroup(cells, area, prior, penalty, nearness, on_box, is_coarse)


def _without_each(tried: list[CellGroup], left: list[CellGroup]) -> np.ndarray:
    """Return the mask that shows all of `left`, and then that mask without each tried group."""
    kept = np.any([unit.cells for unit in left], axis=0)
    return np.array([kept, *(kept & ~unit.cells for unit in tried)])


def most_damaging(masked: MaskedScores, cells: list[int], passes: int) -> Steps[list[int]]:
    """Hide cells one by one until the detection is gone, and return them in that order.

    Each step hides the one of `cells` that lowers the score most for its area.
    """
    stop = masked.passes + passes
    left = list(cells)
    chosen: list[int] = []
    shown = np.ones(len(masked.shares), bool)
    score = masked.whole
    gains = np.full(len(shown), np.inf)
    while left and masked.passes < stop and score > CONFIG.gone_below * masked.whole:
        left.sort(key=lambda cell: -gains[cell])
        tried = left[: min(CONFIG.retried_cells if chosen else len(left), stop - masked.passes)]
        after = yield from masked.scores(
            shown & (np.arange(len(shown)) != np.array(tried)[:, None])
        )
        gains[tried] = (score - after) / masked.shares[tried]
        best = int(gains[tried].argmax())
        shown[tried[best]] = False
        score = after[best]
        chosen.append(left.pop(best))
    return chosen
