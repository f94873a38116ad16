"""Confirms the regions that a search reports.

Each region must have its effect under every fill, on the detections that remain after NMS.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.explanation.parts import Regions
from detexplain.methods.search.cells import CellTree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.lockstep import MaskedScores, Steps, together
from detexplain.methods.search.ordering import CellGroup

_GROWTH = 1.2  # the ratio of areas between one candidate region and the next


@dataclass(frozen=True)
class Confirmed:
    """A set of the finest cells that passed its test under every fill."""

    cells: np.ndarray
    confidences: list[float]  # under each fill


class Confirmation:
    """Finds small regions that keep, lose or suppress one detection, within a number of passes."""

    def __init__(self, masked: MaskedScores, fills: Sequence[str], passes: int) -> None:
        self._masked = masked
        self._fills = tuple(fills)
        self._passes_left = passes
        # Showing (True) and hiding (False) each have their own order of fills. The fill that failed
        # last goes first, so that a failing candidate costs few passes.
        self._order = {True: list(fills), False: list(fills)}

    def run(
        self,
        tree: CellTree,
        units: list[CellGroup],
        order: list[int],
        confidence: float,
        threshold: float,
    ) -> Steps[Regions]:
        """Search the top-ranked cells for regions, and return those that are confirmed.

        `order` ranks the finest cells, and `confidence` is the box's on the unmasked image.
        """
        if confidence <= threshold:
            return Regions(threshold=threshold)
        # A margin makes it likelier that a region holds under yet another fill.
        above = threshold + min(CONFIG.region_margin * threshold, (confidence - threshold) / 2)
        below = threshold * (1 - CONFIG.region_margin)
        candidates = self._candidates(order)
        box_area = self._masked.shares[tree.on_box].sum()
        ends, keeps = yield from together(
            self._smallest(candidates, 0.2 * box_area, False, lambda p: p <= below),
            self._smallest(candidates, 0.8 * box_area, True, lambda p: p > above),
        )

        gain = confidence + CONFIG.least_suppression
        suppressors = [
            unit.cells
            for unit in units
            if not unit.on_box and unit.drops and unit.drops[0] < -CONFIG.least_suppression / 2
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

    def _candidates(self, order: list[int]) -> list[np.ndarray]:
        """Return the candidate regions: ever larger sets of the top-ranked cells."""
        ranks = np.argsort(order)
        areas = np.cumsum(self._masked.shares[order])
        steps = np.floor(np.log(areas / CONFIG.largest_region) / np.log(_GROWTH))
        return [ranks <= last for last in np.flatnonzero(np.diff(steps) > 0) if steps[last] < 0]

    def _smallest(
        self,
        candidates: list[np.ndarray],
        guess: float,
        show: bool,
        holds: Callable[[float], bool],
    ) -> Steps[Confirmed | None]:
        """Return the smallest candidate that is found to hold, or None.

        The search starts at the area `guess`, grows by doubling steps until a candidate holds, and
        then bisects.
        """
        areas = [self._masked.shares[candidate].sum() for candidate in candidates]
        low, high = -1, len(candidates)  # the candidate at `low` fails, and the one at `high` holds
        best = None
        index = min(int(np.searchsorted(areas, guess)), high - 1)
        step = 3
        while high - low > 1 and len(self._fills) <= self._passes_left:
            confirmed = yield from self._holds(candidates[index], show, holds)
            if confirmed:
                best, high = confirmed, index
            else:
                low = index
            if best is None:
                index = min(low + step, high - 1)
                step *= 2
            else:
                index = max(high - 4, (low + high) // 2)
        return best

    def _holds(
        self, cells: np.ndarray, show: bool, holds: Callable[[float], bool]
    ) -> Steps[Confirmed | None]:
        """Show only these cells, or hide them, and test the confidence under each fill.

        Returns None at the first fill under which `holds` fails, or if too few passes are left.
        """
        fills = self._order[show]
        confidences: list[float] = []
        if len(fills) > self._passes_left:
            return None
        # The passes are reserved now, since the other region's search draws on the same budget.
        self._passes_left -= len(fills)
        for fill in tuple(fills):
            confidences.append(
                (yield from self._masked.confidence(cells if show else ~cells, fill))
            )
            if not holds(confidences[-1]):
                fills.insert(0, fills.pop(fills.index(fill)))
                self._passes_left += len(fills) - len(confidences)
                return None
        return Confirmed(cells, confidences)
