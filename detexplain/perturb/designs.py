"""Masks that hide cells as independently of each other as a few passes allow.

Among a few random masks, some cells happen to be hidden together, and each then gets credit for the
other's effect. These masks leave out that chance.
"""

from functools import lru_cache

import numpy as np

from detexplain.perturb.sampling import latin_hypercube

_PLENTY = 8  # passes for each cell
_SWEEPS = 8  # times that each cell's column is improved


def decorrelated_masks(
    passes: int, cells: int, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Return (passes, cells) bits that show each cell in this share of the passes."""
    if passes > _PLENTY * cells:  # chance correlations are then small already
        return latin_hypercube(passes, cells, rng, share)
    shown = int(np.clip(round(share * passes), 1, passes - 1))
    return _design(passes, cells, shown)[:, rng.permutation(cells)]


@lru_cache(maxsize=256)
def _design(passes: int, cells: int, shown: int) -> np.ndarray:
    """Start from random columns, and swap bits within each while that lowers their correlations."""
    rng = np.random.default_rng(0)
    columns = rng.permuted(np.tile(np.arange(passes) < shown, (cells, 1)), axis=1)
    centred = columns - shown / passes
    gram = centred.T @ centred  # between passes
    for column in [*centred] * _SWEEPS:
        gram -= np.outer(column, column)
        on, off = np.flatnonzero(column > 0), np.flatnonzero(column < 0)
        # The change in the column's summed squared covariances, for each swap of two of its bits.
        slope, diagonal = 2 * gram @ column, gram.diagonal()
        change = (diagonal - slope)[on, None] + (diagonal + slope)[off] - 2 * gram[np.ix_(on, off)]
        first, second = np.unravel_index(change.round(9).argmin(), change.shape)
        if change[first, second] < -1e-9:
            column[[on[first], off[second]]] = column[[off[second], on[first]]]
        gram += np.outer(column, column)
    return np.asarray(centred.T > 0)
