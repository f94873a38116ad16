"""Correlations that are defined for constant input too."""

import math

import numpy as np
import scipy  # its submodules take a second, and load when first used


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Return Pearson's correlation, or 0 if either input is constant or empty."""
    if not a.size or np.ptp(a) == 0 or np.ptp(b) == 0:
        return 0.0
    return float(np.corrcoef(a.ravel(), b.ravel())[0, 1])


def spearman(a: np.ndarray, b: np.ndarray) -> float:
    """Return Spearman's rank correlation, or NaN if either input is constant."""
    if np.ptp(a) == 0 or np.ptp(b) == 0:
        return math.nan
    return float(scipy.stats.spearmanr(a, b).statistic)
