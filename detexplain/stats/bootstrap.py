"""Means with intervals, for values that come in groups."""

import numpy as np

from detexplain.io.archive import Json

_RESAMPLES = 2000


def mean_interval(values: np.ndarray, images: np.ndarray) -> Json:
    """The mean over boxes with a 95% percentile interval. NaN values are left out.

    Whole images are resampled, because their boxes share masks and a scene. One image gives no
    interval.
    """
    defined = ~np.isnan(values)
    groups = np.unique(images[defined], return_inverse=True)[1]
    sums, counts = np.bincount(groups, values[defined]), np.bincount(groups)
    result: Json = {"mean": None, "low": None, "high": None, "boxes": int(defined.sum())}
    if len(sums):
        result["mean"] = float(sums.sum() / counts.sum())
    if len(sums) > 1:
        rng, means = np.random.default_rng(0), []
        for _ in range(_RESAMPLES // 100):
            drawn = rng.integers(len(sums), size=(100, len(sums)))
            means.append(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1))
        result["low"], result["high"] = np.quantile(means, [0.025, 0.975]).tolist()
    return result
