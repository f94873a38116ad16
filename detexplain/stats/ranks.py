"""Measures how well one quantity separates two sets, by the ranks of their values."""

from dataclasses import dataclass

import numpy as np
import scipy  # its submodules take a second, and load when first used

_CANDIDATES = np.linspace(0, 1, 501)


@dataclass(frozen=True)
class Separation:
    """The area under the ROC curve between two sets, with its interval and p-value."""

    auc: float  # the chance that a value of the first set is higher than one of the second
    low: float  # `low` and `high` bound the AUC's 95% interval
    high: float
    p_value: float  # the chance of so high an AUC if the sets were alike
    fewest: int  # the size of the smaller set


def separation(first: np.ndarray, second: np.ndarray) -> Separation:
    """Compare two sets by Mann and Whitney's test, with Newcombe's (2006) score interval."""
    test = scipy.stats.mannwhitneyu(first, second, alternative="greater", method="asymptotic")
    pairs = len(first) * len(second)
    mean_size = (len(first) + len(second)) / 2
    true_auc = _CANDIDATES  # the interval holds each true AUC that the observed one does not reject
    auc = float(test.statistic) / pairs
    shared = (1 - true_auc) / (2 - true_auc) + true_auc / (1 + true_auc)
    variance = true_auc * (1 - true_auc) * (1 + (mean_size - 1) * shared) / pairs
    fitting = np.append(true_auc[(true_auc - auc) ** 2 <= 1.96**2 * variance], auc)
    p_value = float(np.nan_to_num(test.pvalue, nan=1))
    fewest = min(len(first), len(second))
    return Separation(auc, float(fitting.min()), float(fitting.max()), p_value, fewest)
