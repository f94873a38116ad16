"""Computes the Deletion and Insertion curves (Petsiuk et al. 2018).

They follow the score as pixels are removed or added, the most important first.
"""

import numpy as np

from detexplain.core.errors import check_count
from detexplain.perturb.masks import RankMasks
from detexplain.probe.probe import Probe

# The steps are dense at the start, because a small box vanishes within the first of ten even steps.
_THOUSANDTHS = (0, 5, *range(10, 100, 10), *range(100, 300, 25), *range(300, 1001, 100))


def step_fractions(steps: int | None) -> np.ndarray:
    """Return the shares of pixels at which a curve is measured.

    They are `steps` even steps, or by default steps that are dense at the start.
    """
    if steps is None:
        return np.array(_THOUSANDTHS) / 1000
    return np.linspace(0, 1, check_count("steps", steps, 1, 10_000) + 1)


def pixel_ranks(heat: np.ndarray) -> np.ndarray:
    """Return each pixel's rank in the map, with 0 for the most important.

    Ties go in raster order. Breaking them at random would scatter noise over the object, and
    that alone earns a good Deletion.
    """
    ranks = np.empty(heat.size, np.int32)
    ranks[np.argsort(-heat.ravel(), kind="stable")] = np.arange(heat.size)
    return ranks.reshape(heat.shape)


def curve(
    probe: Probe, target: int, ranks: np.ndarray, fractions: np.ndarray, *, insert: bool
) -> np.ndarray:
    """Return the target's score at each fraction of the pixels inserted or deleted.

    The scores at the two ends are computed once and shared by all curves of a probe.
    """
    counts = (fractions[1:-1] * ranks.size + 1e-6).astype(np.int32)
    inner = probe.run(RankMasks(ranks, counts, show=insert), len(counts)).scores[:, target]
    ends = probe.hidden[target], probe.unmasked.scores[target]
    first, last = ends if insert else ends[::-1]
    return np.array([first, *inner, last], float)
