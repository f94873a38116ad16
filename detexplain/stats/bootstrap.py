"""Intervals from resampling whole images, since the boxes of one image go together."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # its submodules take a second, and load when first used

Statistic = Callable[[np.ndarray], np.ndarray]  # from (rows, images) weights to a value a row
_RESAMPLES = 2000
_BATCH_WEIGHTS = 500_000  # that a statistic is given at once, which bounds its memory


@dataclass(frozen=True)
class Interval:
    """A value and its 95% interval. Each is None where the data can't give it."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class BoxMean(Interval):
    """A mean over boxes, with the number of boxes that it is of."""

    boxes: int = 0


def mean_interval(values: np.ndarray, images: np.ndarray) -> BoxMean:
    """The mean over boxes with a 95% percentile interval. NaN values are left out.

    Whole images are resampled, because their boxes share masks and a scene. One image gives no
    interval.
    """
    defined = ~np.isnan(values)
    groups = np.unique(images[defined], return_inverse=True)[1]
    sums, counts = np.bincount(groups, values[defined]), np.bincount(groups)
    mean, low, high = float(sums.sum() / counts.sum()) if len(sums) else None, None, None
    if len(sums) > 1:
        rng, means = np.random.default_rng(0), []
        for _ in range(_RESAMPLES // 100):
            drawn = rng.integers(len(sums), size=(100, len(sums)))
            means.append(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1))
        low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return BoxMean(mean, low, high, int(defined.sum()))


def unit_numbers(groups: Sequence[Hashable]) -> np.ndarray:
    """Number the independent units from 0: one for each group, and one for each None."""
    numbers: dict[Hashable, int] = {}
    keys = (object() if group is None else group for group in groups)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


class Resamples:
    """The same draws of images for every statistic, so that differences are paired."""

    def __init__(self, images: int, count: int = 1000) -> None:
        rng = np.random.default_rng(0)
        # How often each image counts: once in the first row, and as drawn in the others.
        self._weights = np.ones((1 + count if images > 1 else 1, images), np.uint8)
        for row in self._weights[1:]:
            row[:] = np.bincount(rng.integers(images, size=images), minlength=images)

    def values(self, statistic: Statistic) -> np.ndarray:
        """On the images as they are, and then on each resample."""
        step = max(_BATCH_WEIGHTS // max(self._weights.shape[1], 1), 1)
        batches = np.split(self._weights, range(step, len(self._weights), step))
        return np.concatenate([statistic(batch.astype(float)) for batch in batches])

    def interval(self, statistic: Statistic) -> Interval:
        return interval(self.values(statistic))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def interval(values: np.ndarray) -> Interval:
    """From `Resamples.values`.

    Resamples repeat some objects and lack rare classes, which raises AP. So they give only the
    spread, and the interval is placed around the value itself.
    """
    value, drawn = float(values[0]), values[1:][~np.isnan(values[1:])]
    if np.isnan(value):
        return Interval()
    if len(drawn) <= len(values) / 2:
        return Interval(value)
    low, high = (value + np.quantile(drawn, [0.025, 0.975]) - np.median(drawn)).tolist()
    return Interval(value, low, high)


def within_0_and_1(share: Interval) -> Interval:
    if share.low is None or share.high is None:
        return share
    return Interval(share.mean, max(share.low, 0), min(share.high, 1))


def agreeing(change: Interval, is_beyond_chance: bool) -> Interval:
    """Return an interval that holds 0 exactly if the verdict says that the change may be chance.

    A verdict allows for all the comparisons that were made, and an interval alone does not.
    """
    if change.mean is None or change.low is None or change.high is None:
        return change
    if not is_beyond_chance:
        return Interval(change.mean, min(change.low, 0.0), max(change.high, 0.0))
    if change.mean > 0:
        return Interval(change.mean, max(change.low, 0.0), change.high)
    return Interval(change.mean, change.low, min(change.high, 0.0))


def wilson(count: int, total: int) -> Interval:
    """Of a share of independent trials."""
    if not total:
        return Interval()
    low, high = scipy.stats.binomtest(count, total).proportion_ci(method="wilson")
    return Interval(count / total, float(low), float(high))


def share_interval(resamples: Resamples, counts: np.ndarray, totals: np.ndarray) -> Interval:
    """From each image's count and total.

    It is never narrower than that of independent objects: 0 of 22 has no spread in any resample.
    """
    drawn = within_0_and_1(resamples.interval(lambda w: ratio(w @ counts, w @ totals)))
    least = wilson(int(counts.sum()), int(totals.sum()))
    if drawn.low is None or drawn.high is None or least.low is None or least.high is None:
        return drawn
    return Interval(drawn.mean, min(drawn.low, least.low), max(drawn.high, least.high))
