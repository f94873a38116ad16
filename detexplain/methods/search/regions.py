"""The regions that a search reports. Each must hold under every fill, through `detect`'s NMS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.explanation.parts import Regions
from detexplain.methods.search.cells import CellTree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.lockstep import MaskedScores, Steps, together
from detexplain.methods.search.ordering import CellGroup

_GROWTH = 1.2  # in area, from one candidate to the next


@dataclass(frozen=True)
class Confirmed:
    cells: np.ndarray
    confidences: list[float]  # under each fill


class Confirmation:
    def __init__(self, game: MaskedScores, fills: Sequence[str], passes: int) -> None:
        self._game, self._fills, self._left = game, tuple(fills), passes
        # Apart for showing and hiding, with the fill that failed last in front.
        self._order = {True: list(fills), False: list(fills)}

    def run(
        self,
        tree: CellTree,
        units: list[CellGroup],
        order: list[int],
        confidence: float,
        threshold: float,
    ) -> Steps[Regions]:
        """`order` ranks the finest cells, and `confidence` is the box's on the image as it is."""
        if confidence <= threshold:
            return Regions(threshold=threshold)
        # A margin makes it likelier that a region holds under yet another fill.
        above = threshold + min(CONFIG.region_margin * threshold, (confidence - threshold) / 2)
        below = threshold * (1 - CONFIG.region_margin)
        candidates, box = self._top_shares(order), self._game.shares[tree.on_box].sum()
        ends, keeps = yield from together(
            self._smallest(candidates, 0.2 * box, False, lambda p: p <= below),
            self._smallest(candidates, 0.8 * box, True, lambda p: p > above),
        )

        gain = confidence + CONFIG.least_suppression
        suppressors = [
            u.cells
            for u in units
            if not u.on_box and u.drops and u.drops[0] < -CONFIG.least_suppression / 2
        ]
        lifts = None
        if suppressors and gain < 1:
            lifts = yield from self._holds(np.any(suppressors, axis=0), False, lambda p: p >= gain)

        def painted(region: Confirmed | None) -> np.ndarray | None:
            return tree.finest.paint(region.cells).view(bool) if region else None

        return Regions(
            threshold=threshold,
            fills=self._fills,
            kept=painted(keeps),
            kept_confidence=min(keeps.confidences) if keeps else 0.0,
            removed=painted(ends),
            removed_confidence=max(ends.confidences) if ends else 0.0,
            suppressing=painted(lifts),
            suppressing_confidence=min(lifts.confidences) if lifts else 0.0,
        )

    def _top_shares(self, order: list[int]) -> list[np.ndarray]:
        """The map's top cells, in ever larger sets."""
        ranks, areas = np.argsort(order), np.cumsum(self._game.shares[order])
        steps = np.floor(np.log(areas / CONFIG.largest_region) / np.log(_GROWTH))
        return [ranks <= last for last in np.flatnonzero(np.diff(steps) > 0) if steps[last] < 0]

    def _smallest(
        self,
        candidates: list[np.ndarray],
        guess: float,
        show: bool,
        holds: Callable[[float], bool],
    ) -> Steps[Confirmed | None]:
        """By steps that double away from the area `guess`, and then by bisection."""
        areas = [self._game.shares[candidate].sum() for candidate in candidates]
        low, high, best = -1, len(candidates), None  # low fails, and high holds
        index, step = min(int(np.searchsorted(areas, guess)), high - 1), 3
        while high - low > 1 and len(self._fills) <= self._left:
            if confirmed := (yield from self._holds(candidates[index], show, holds)):
                best, high = confirmed, index
            else:
                low = index
            if best is None:
                index, step = min(low + step, high - 1), 2 * step
            else:
                index = max(high - 4, (low + high) // 2)
        return best

    def _holds(
        self, cells: np.ndarray, show: bool, holds: Callable[[float], bool]
    ) -> Steps[Confirmed | None]:
        fills, confidences = self._order[show], list[float]()
        if len(fills) > self._left:
            return None
        self._left -= len(fills)  # set aside, since the other region's search spends too
        for fill in tuple(fills):
            confidences.append((yield from self._game.confidence(cells if show else ~cells, fill)))
            if not holds(confidences[-1]):
                fills.insert(0, fills.pop(fills.index(fill)))
                self._left += len(fills) - len(confidences)
                return None
        return Confirmed(cells, confidences)
