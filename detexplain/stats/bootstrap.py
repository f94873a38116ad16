"""Computes bootstrap intervals by resampling whole images, whose boxes are correlated."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.stats.exact import LEAST_IMAGES

Statistic = Callable[[np.ndarray], np.ndarray]  # maps (rows, images) weights to one value per row
_RESAMPLES = 2000
_BATCH_WEIGHTS = 500_000  # the most weights given to a statistic at once, to bound its memory


@dataclass(frozen=True)
class Interval:
    """A value and its 95% interval. Each is None where the data can't give it."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class BoxMean(Interval):
    """A mean over boxes, with its interval and the number of boxes."""

    boxes: int = 0


def mean_interval(values: np.ndarray, images: np.ndarray) -> BoxMean:
    """Return the mean over boxes with a 95% percentile interval. NaN values are left out.

    Whole images are resampled, because their boxes share masks and a scene. Too few images
    give no interval, since resampling a handful makes it far too narrow.
    """
    defined = ~np.isnan(values)
    groups = np.unique(images[defined], return_inverse=True)[1]
    sums, counts = np.bincount(groups, values[defined]), np.bincount(groups)
    mean = float(sums.sum() / counts.sum()) if len(sums) else None
    low, high = None, None
    if len(sums) >= LEAST_IMAGES:
        rng = np.random.default_rng(0)
        means = []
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
    """Bootstrap resamples of images. All statistics share them, so differences are paired."""

    def __init__(self, images: int, count: int = 1000) -> None:
        rng = np.random.default_rng(0)
        # How often each image counts: once in the first row, and as drawn in the others.
        self._weights = np.ones((1 + count if images > 1 else 1, images), np.uint8)
        for row in self._weights[1:]:
            row[:] = np.bincount(rng.integers(images, size=images), minlength=images)

    def values(self, statistic: Statistic) -> np.ndarray:
        """Return the statistic on the original images, followed by its value on each resample."""
        step = max(_BATCH_WEIGHTS // max(self._weights.shape[1], 1), 1)
        batches = np.split(self._weights, range(step, len(self._weights), step))
        return np.concatenate([statistic(batch.astype(float)) for batch in batches])

    def interval(self, statistic: Statistic) -> Interval:
        """Return the statistic's value with its 95% interval."""
        return interval(self.values(statistic))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Return top / bottom, with NaN wherever `bottom` is not positive."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def interval(values: np.ndarray) -> Interval:
    """Return the value and its 95% interval from the output of `Resamples.values`.

    Resamples repeat some objects and lack rare classes, which raises AP. So they give only the
    spread, and the interval is placed around the value itself.
    """
    value = float(values[0])
    drawn = values[1:][~np.isnan(values[1:])]
    if np.isnan(value):
        return Interval()
    if len(drawn) <= len(values) / 2:
        return Interval(value)
    low, high = (value + np.quantile(drawn, [0.025, 0.975]) - np.median(drawn)).tolist()
    return Interval(value, low, high)


def within_0_and_1(share: Interval) -> Interval:
    """Clip the bounds of a share's interval to the range from 0 to 1."""
    if share.low is None or share.high is None:
        return share
    return Interval(share.mean, max(share.low, 0), min(share.high, 1))


def agreeing(change: Interval, is_beyond_chance: bool) -> Interval:
    """Move an interval's bounds as far as 0 where needed, so that it agrees with a verdict.

    The interval of a change that may be chance then includes 0, and that of a significant change
    does not cross 0. A verdict is corrected for multiple comparisons, and an interval alone is not.
    """
    if change.mean is None or change.low is None or change.high is None:
        return change
    if not is_beyond_chance:
        return Interval(change.mean, min(change.low, 0.0), max(change.high, 0.0))
    if change.mean > 0:
        return Interval(change.mean, max(change.low, 0.0), change.high)
    return Interval(change.mean, change.low, min(change.high, 0.0))


def wilson(count: int, total: int) -> Interval:
    """Return the share of successes among independent trials, with Wilson's 95% interval."""
    if not total:
        return Interval()
    low, high = scipy.stats.binomtest(count, total).proportion_ci(method="wilson")
    return Interval(count / total, float(low), float(high))


def share_interval(resamples: Resamples, counts: np.ndarray, totals: np.ndarray) -> Interval:
    """Return a share and its bootstrap interval, from each image's count and total.

    The interval is never narrower than Wilson's for independent objects, because a share such as 0
    of 22 has no spread in any resample.
    """
    drawn = within_0_and_1(resamples.interval(lambda w: ratio(w @ counts, w @ totals)))
    least = wilson(int(counts.sum()), int(totals.sum()))
    if drawn.low is None or drawn.high is None or least.low is None or least.high is None:
        return drawn
    return Interval(drawn.mean, min(drawn.low, least.low), max(drawn.high, least.high))
