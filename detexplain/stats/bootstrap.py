"""Means with intervals, for values that come in groups."""

import numpy as np

from detexplain.io.archive import Json

LEAST_IMAGES = 6  # for a verdict: the fewest whose agreement has under a 2.5% chance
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


def resample_weights(images: int, resamples: int = 1000) -> np.ndarray:
    """How often each image counts: a row of ones, and then a row for each resample."""
    drawn = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), resamples)
    return np.vstack([np.ones(images), drawn]).astype(np.float32)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def interval(values: np.ndarray, tests: int = 1) -> Json:
    """From a statistic under each row of `resample_weights`: its value and a 95% interval.

    It is widened by Bonferroni's rule to hold for `tests` statistics at once, so that picking the
    most striking of them finds nothing by chance alone.
    """
    result: Json = dict.fromkeys(("mean", "low", "high"))
    drawn = values[1:][~np.isnan(values[1:])]
    if not np.isnan(values[0]):
        result["mean"] = float(values[0])
        if len(drawn) > len(values) / 2:
            tail = 0.025 / max(tests, 1)
            result["low"], result["high"] = np.quantile(drawn, [tail, 1 - tail]).tolist()
    return result


def excludes_zero(entry: Json) -> bool:
    return entry["low"] is not None and (entry["low"] > 0 or entry["high"] < 0)
