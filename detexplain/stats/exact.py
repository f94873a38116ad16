"""Exact and permutation tests whose unit is the image, and multiple-comparison correction."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import scipy  # its submodules take a second, and load when first used

ALPHA = 0.05
# A verdict needs the fewest that all move one given way by chance under 2.5% of the time.
LEAST_IMAGES = 6
_DRAWS = 15  # the random draws of objects over which `group_p` takes the median
# Enough permutations are drawn that a p-value which is just significant rests on this many of them.
_DRAWS_AT_LEVEL = 5
_BATCH_SWAPS = 250_000  # the most images x permutations that a statistic is given at once


def holm(p_values: Sequence[float]) -> list[float]:
    """Return p-values adjusted by Holm's method, which controls the family-wise error rate."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def sign_flip_p(changes: np.ndarray) -> float:
    """Return the exact two-sided p-value of a sign-flip test.

    `changes` holds each image's change in a count, such as the number of objects found.
    """
    sizes, images = np.unique(np.abs(changes[changes != 0]).astype(int), return_counts=True)
    chances = np.ones(1)  # the probability of each sum of the changes that come out positive
    for size, count in zip(sizes, images, strict=True):
        term = np.zeros(size * count + 1)
        term[::size] = scipy.stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, term)
    smaller = min(changes[changes > 0].sum(), -changes[changes < 0].sum())
    return min(2 * float(chances[: int(smaller) + 1].sum()), 1)


def swap_p(
    difference: Callable[[np.ndarray], np.ndarray],
    differs: np.ndarray,
    *,
    two_sided: bool,
    resamples: int = 1999,
    level: float = ALPHA,
) -> float:
    """Return the p-value of a paired permutation test that swaps each image's two results.

    `difference` takes a (rows, images) array with 1 where an image is swapped, and returns one
    value per row. Only the images that `differs` marks are swapped, so the test is exact where
    those are few.

    A sampled p-value can't be much under 1 / resamples. `level` is the significance level that the
    result will be compared with. More swaps are drawn if the first ones can't tell whether it is
    reached.
    """
    count = int(differs.sum())
    if count < 2:  # one image is no evidence
        return 1.0

    def statistic(swapped: np.ndarray, _: np.ndarray, axis: int) -> np.ndarray:
        rows = np.zeros((swapped.size // count, len(differs)))
        rows[:, differs] = swapped.reshape(-1, count)
        values = np.nan_to_num(difference(rows)).round(12).reshape(swapped.shape[:-1])
        return np.abs(values) if two_sided else values

    def sampled(draws: int) -> float:
        test = scipy.stats.permutation_test(
            (np.zeros(count), np.ones(count)),
            statistic,
            permutation_type="samples",
            vectorized=True,
            n_resamples=draws,
            batch=max(_BATCH_SWAPS // len(differs), 1),
            alternative="greater",
            rng=np.random.default_rng(0),
        )
        return float(test.pvalue)

    p_value = sampled(resamples)
    needed = round(_DRAWS_AT_LEVEL / level)
    if needed > resamples and p_value <= _DRAWS_AT_LEVEL / resamples:
        return sampled(needed)
    return p_value


def least_two_sided_p(images: int) -> float:
    """Return the p-value of a paired test when every one of this many images moves the same way."""
    return min(2.0 ** (1 - images), 1)


def group_p(
    success: np.ndarray, in_group: np.ndarray, images: np.ndarray, strata: np.ndarray
) -> tuple[float, float]:
    """Return the one-sided p-values that a group succeeds less often, and more often, than others.

    Objects of one image fail together, so each image gives one object of the group and one other,
    of the nearest stratum. Those go into Fisher's exact test, within strata. The result is the
    median over several such draws (Follmann, Proschan and Leifer 2003).
    """
    rng = np.random.default_rng(0)
    tails = []
    inside, outside = np.flatnonzero(in_group), np.flatnonzero(~in_group)
    for _ in range(_DRAWS):
        members = _one_per_image(inside, images, rng.random(len(inside)))
        member_stratum = np.full(images.max() + 1, np.nan)
        member_stratum[images[members]] = strata[members]
        distance = np.nan_to_num(np.abs(strata[outside] - member_stratum[images[outside]]))
        drawn = np.append(
            members, _one_per_image(outside, images, distance + rng.random(len(outside)))
        )
        chances = _chances_of_successes(success[drawn], in_group[drawn], strata[drawn])
        observed = int(success[members].sum())
        tails.append((chances[: observed + 1].sum(), chances[observed:].sum()))
    fewer, more = np.minimum(np.median(tails, axis=0), 1).tolist()
    return fewer, more


def _one_per_image(objects: np.ndarray, images: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the object of lowest rank in each image."""
    ordered = objects[np.argsort(ranks)]
    return ordered[np.unique(images[ordered], return_index=True)[1]]


def _chances_of_successes(
    success: np.ndarray, in_group: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """Return the null probability of each number of successes in the group, given strata totals."""
    strata = np.unique(strata, return_inverse=True)[1]
    objects, successes, members = (
        np.bincount(strata, weights).astype(int)[:, None] for weights in (None, success, in_group)
    )
    counts = np.arange(members.max() + 1)
    return reduce(
        np.convolve, np.exp(scipy.stats.hypergeom.logpmf(counts, objects, successes, members))
    )
