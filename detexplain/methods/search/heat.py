"""Draws the search's map: the measured effect of each part, in the order that the search found."""

import numpy as np
import scipy

from detexplain.core.boxes import Corners, as_corners
from detexplain.core.frame import bounds_of, size_of
from detexplain.experiment.regions import narrowed
from detexplain.methods.search.cells import CellTree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.ordering import CellGroup
from detexplain.perturb.patches import Patch, hidden_mask
from detexplain.probe.probe import Probe

_SLOPE = 0.3  # across parts that measure alike, the map falls by this share of their level
_FLOOR = 1e-4  # a share of the peak, which keeps pixels in order where nothing had an effect


def render(tree: CellTree, units: list[CellGroup], order: list[int]) -> np.ndarray:
    """Return a map of the groups' effects per area, fitted never to rise along their ranking.

    This isotonic regression pools neighbours that disagree with the ranking, which also averages
    out their noise.
    """
    areas = np.array([unit.area for unit in units])
    effects = np.array([unit.effect for unit in units]) / (100 * areas)
    fit = scipy.optimize.isotonic_regression(effects, weights=areas, increasing=False)
    levels = np.maximum(fit.x[fit.blocks[:-1]], 0)
    edges = np.append(0, np.cumsum(areas))[fit.blocks]

    ranks = np.argsort(order)[tree.finest.labels] - 0.5 * tree.closeness
    places = (np.arange(ranks.size) + 0.5) / ranks.size
    pool = np.clip(np.searchsorted(edges, places) - 1, 0, len(levels) - 1)
    within = (places - edges[pool]) / np.diff(edges)[pool]
    fall = np.minimum(_SLOPE * levels, levels - np.append(levels[1:], 0))
    # The floor falls geometrically, so that float32 still tells the last pixels apart.
    floor = _FLOOR * (levels[0] or _FLOOR) * 1e-12**places
    heat = np.empty(ranks.size, np.float32)
    heat[np.argsort(ranks.ravel(), kind="stable")] = levels[pool] - fall[pool] * within + floor
    return heat.reshape(ranks.shape)


def sharpened(heat: np.ndarray, probe: Probe, box: int, steps: int) -> np.ndarray:
    """Concentrate the map on the smallest rectangle that is found to cause most of its effect.

    This is for a map in which a few cells hold the whole effect. The map's total stays the same.
    """
    values = np.sort(heat.ravel())[::-1]
    totals = np.cumsum(values, dtype=float)
    start = as_corners(
        bounds_of(heat >= values[np.searchsorted(totals, 0.97 * totals[-1])], (1, 1))
    )

    def harms(parts: list[Corners]) -> np.ndarray:
        scores = probe.run(lambda index: ~_mask(parts[index], heat), len(parts)).scores
        return probe.unmasked.scores[box] - scores[:, box]

    [harm] = harms([start])
    shortest = 8 / max(heat.shape)
    part = narrowed(start, harms, CONFIG.concentrated * harm, steps, shortest=shortest)
    inside, around = _mask(part, heat), _mask(start, heat)
    if harm <= 0 or not inside.any():
        return heat
    kept = np.where(inside, heat, np.where(around, 1 - CONFIG.concentrated, 1) * heat)
    gain = 1 + (heat.sum() - kept.sum()) / kept[inside].sum()
    return np.where(inside, gain * kept, kept).astype(np.float32)


def _mask(xyxy: Corners, heat: np.ndarray) -> np.ndarray:
    return hidden_mask([Patch(xyxy)], size_of(heat))
