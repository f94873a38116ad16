"""Finds a region of the map's top that keeps a detection, and one whose hiding loses it.

A few sizes are tried in the box's view. The result is confirmed with whole passes, under every fill
and after NMS.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.partition import Partition
from detexplain.experiment.masks import masked_confidences
from detexplain.explanation.parts import Regions
from detexplain.methods.parts.view import BoxView
from detexplain.perturb.box_cells import Window
from detexplain.probe.probe import Probe

_SIZES = 0.06 * 1.3 ** np.arange(40)  # of the candidate regions, as multiples of the box's area
_ENDS_TRIED = (3, 5, 7, 9)  # indices into those sizes: 13% to 64% of the box
_KEEPS_TRIED = (8, 10, 12, 14)  # half of the box to 2.4 times its area
_KEEPS_WITH_SCENE = (12, 16, 20, 39)  # from 1.4 times the box to the largest region
_FURTHER = (2, 5, 8)  # the steps that are tried beyond a region that was not confirmed
_LARGEST = 0.75  # of the image
_MARGIN = 0.1  # the share of the threshold by which a region must clear it


@dataclass(frozen=True, eq=False)
class _Ranking:
    """Nested regions of a map: region n holds the cells 0 to n of the partition."""

    cells: Partition
    count: int

    def top(self, regions: Sequence[int]) -> np.ndarray:
        return np.arange(self.count + 1) <= np.array(regions, int)[:, None]


def _ranking(heat: np.ndarray, box_share: float) -> _Ranking:
    shares = _SIZES[_SIZES * box_share <= _LARGEST] * box_share
    step = 1 if box_share * heat.size < 2500 else 2
    values = np.sort(heat[::step, ::step].ravel())[::-1]
    levels = values[(shares * len(values)).astype(int)]
    return _Ranking(Partition(np.searchsorted(-levels, -heat).astype(np.uint8)), len(shares))


def find_regions(
    whole: Probe,
    view: BoxView,
    heat: np.ndarray,
    box: Window,
    box_share: float,
    limits: tuple[float, float],
    fills: Sequence[str],
    passes: int,
    *,
    is_enough: bool,
) -> Regions:
    """Return the regions that could be confirmed within these passes.

    `limits` are the box's unmasked confidence and the threshold. `box_share` is the share of the
    image that the box covers, and `is_enough` says whether it is detected with no surroundings.
    """
    confidence, threshold = limits
    if confidence <= threshold:
        return Regions(threshold=threshold)
    last_pass, box_first = whole.passes + passes, heat.copy()
    # A part that suppresses the box ranks last, but left alone it may well keep the detection.
    box_first[box] = np.maximum(heat[box], heat[box][heat[box] > 0].min(initial=heat.max()))
    # A margin makes it likelier that a region holds under yet another fill.
    above = threshold + min(_MARGIN * threshold, (confidence - threshold) / 2)
    below = threshold * (1 - _MARGIN)

    def search(
        sizes: Sequence[int], reserved: int, *, show: bool
    ) -> tuple[np.ndarray | None, float]:
        """Return the smallest region that is confirmed, with its worst confidence."""

        ranking = _ranking(heat if show else box_first, box_share)

        def holds(confidences: np.ndarray) -> np.ndarray:
            return confidences > above if show else confidences <= below

        # Black loses most of a region that is shown alone, and grey keeps most of a hidden one.
        fill = min(fills, key=lambda name: name != ("black" if show else "grey"))
        while (spare := last_pass - whole.passes - reserved - len(fills)) >= 0:
            tried = sorted({min(size, ranking.count - 1) for size in sizes})
            region = tried[-1]
            if spare >= len(tried) > 1:
                seen = view.run(ranking.cells, ranking.top(tried) == show, fill).confidence[:, 0]
                failed = np.flatnonzero(~holds(seen))
                region = [*tried, min(region + 3, ranking.count - 1)][failed.max(initial=-1) + 1]
            masks = ranking.top([region] * len(fills))
            seen = masked_confidences(whole, ranking.cells, masks == show, fills)[:, 0]
            worst = int(seen.argmin() if show else seen.argmax())
            if holds(seen).all():
                return ranking.cells.paint(masks[0]).view(bool), float(seen[worst])
            if region == ranking.count - 1:
                break
            # Larger regions are tried under the fill that this one failed with.
            fill, sizes = fills[worst], [region + step for step in _FURTHER]
        return None, 0.0

    removed, removed_confidence = search(_ENDS_TRIED, passes // 2 - 2, show=False)
    kept, kept_confidence = search(_KEEPS_TRIED if is_enough else _KEEPS_WITH_SCENE, 0, show=True)
    return Regions(
        threshold=threshold,
        fills=tuple(fills),
        kept=kept,
        kept_confidence=kept_confidence,
        removed=removed,
        removed_confidence=removed_confidence,
    )
