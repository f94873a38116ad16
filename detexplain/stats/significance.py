"""Estimates the significance and stability of HSIC indices, without any further pass."""

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.stats.correlation import correlation
from detexplain.stats.hsic import Dependence

FALSE_DISCOVERY_RATE = 0.05
_SPLITS = 4


class Null:
    """The distribution of an index when the score doesn't depend on the masks.

    An index is proportional to v'Cv, for signs v and the centred kernel matrix C of the scores.
    Under random signs its first three cumulants are traces of C, and a shifted gamma is fitted to
    them. Permutations would need tens of thousands of draws to reach the small p-values that
    false-discovery control asks of a thousand pairs.
    """

    def __init__(self, dependence: Dependence) -> None:
        passes = dependence.passes
        gram = np.asarray(sum(block.T @ block for block in dependence.centred_factor()))
        squares = cubes = mixed = 0.0
        for block in dependence.centred_factor():
            diagonal = (block**2).sum(axis=1)
            squares += (diagonal**2).sum()
            cubes += (diagonal**3).sum()
            mixed += diagonal @ ((block @ gram) * block).sum(axis=1)
        # Signs square to 1, so C's diagonal adds to the mean and to nothing else.
        self._mean = float(np.trace(gram))
        self._variance = float(2 * ((gram**2).sum() - squares))
        self._third = float(8 * (((gram @ gram) * gram).sum() - 3 * mixed + 2 * cubes))
        # An index is v'Cv / (2 (p-1)^2), and balanced signs make it p / (p-1) larger on average.
        self._unit = (dependence.variance or 1) * passes / (2 * (passes - 1) ** 3)

    @property
    def bias(self) -> float:
        """The mean index of a cell that has no effect."""
        return self._mean * self._unit

    def cell_p_values(self, indices: np.ndarray) -> np.ndarray:
        """Return the p-value of each cell's index. All are 1 if the scores hardly vary."""
        if self._variance <= 1e-12 * self._mean**2 or self._third <= 0:
            return np.ones_like(indices)
        scale = self._third / (2 * self._variance)
        shape = self._variance / scale**2
        return scipy.special.gammaincc(
            shape, np.maximum((indices / self._unit - self._mean) / scale + shape, 0)
        )

    def pair_p_values(self, interactions: np.ndarray) -> np.ndarray:
        """Return the p-value of each interaction between two cells."""
        # A product of two cells' signs is a random sign too, and its kernel is half as large.
        return self.cell_p_values(2 * interactions)


def pair_discoveries(p_values: np.ndarray) -> np.ndarray:
    """Return which pairs of cells are significant, by the Benjamini-Yekutieli procedure.

    This stricter procedure is needed because pairs that share a cell are dependent.
    """
    return scipy.stats.false_discovery_control(p_values, method="by") <= FALSE_DISCOVERY_RATE


def discoveries(p_values: np.ndarray) -> np.ndarray:
    """Return which tests are significant, by the Benjamini-Hochberg procedure."""
    return scipy.stats.false_discovery_control(p_values) <= FALSE_DISCOVERY_RATE


def mean_effects(masks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return each cell's mean score when it is shown, minus its mean score when it is hidden."""
    centred = scores - scores.mean(dtype=float)
    shown = masks.sum(axis=0)
    spread = np.maximum(shown * (len(masks) - shown), 1)
    return np.einsum("p,pc->c", centred, masks) * len(masks) / spread


def split_half_stability(masks: np.ndarray, scores: np.ndarray, bandwidth: float) -> float:
    """Return the correlation to expect with another seed's indices: 0 for noise, 1 at best.

    The indices from two random halves of the passes are correlated, and the Spearman-Brown formula
    extends that correlation to the full number of passes.
    """
    if len(scores) < 4:
        return 0.0
    rng = np.random.default_rng(0)
    correlations = []
    for _ in range(_SPLITS):
        halves = np.array_split(rng.permutation(len(scores)), 2)
        a, b = (Dependence(masks[rows], scores[rows], bandwidth).main_effects() for rows in halves)
        correlations.append(correlation(a, b))
    half = max(float(np.mean(correlations)), 0)
    return 2 * half / (1 + half)
