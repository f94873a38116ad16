"""Provides the paired test that all experiments share, and the verdict that is read from it.

A check may say "passed" only when its verdict rules out an effect of a stated size.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from detexplain.stats.bootstrap import unit_numbers, wilson
from detexplain.stats.exact import ALPHA, sign_flip_p

_Z_SQUARED = 1.96**2
_STEP = 0.02  # differences are rounded to this for the exact test


@dataclass(frozen=True)
class Effect:
    """How much an edit changes a measure, compared with its control."""

    size: float
    low: float  # `low` and `high` bound the 95% interval
    high: float
    units: int  # the number of independent objects or images behind it
    p_value: float = 1.0  # the chance of so large a rise if the edit did nothing
    treated: float = 0.0  # the measure's mean under the edit
    control: float = 0.0  # the measure's mean under the control


def paired_effect(
    treated: ArrayLike, control: ArrayLike, groups: Sequence[Hashable] | None = None
) -> Effect:
    """Compare a measure from 0 to 1 under an edit with the same measure under its control.

    The measure may be a confidence, or whether a criterion holds. Pairs of one group, such as two
    objects of one photo, are averaged and count once.
    """
    pairs = np.array([treated, control], float).reshape(2, -1)
    if groups is not None:
        units = unit_numbers(groups)
        pairs = np.array([np.bincount(units, side) / np.bincount(units) for side in pairs])
    differences = pairs[0] - pairs[1]
    if not len(differences):
        return Effect(0.0, -1.0, 1.0, 0)
    steps = np.rint(differences / _STEP).astype(int)
    steps //= max(np.gcd.reduce(steps), 1)
    return Effect(
        size=float(differences.mean()),
        low=-_upper_bound(-differences),
        high=_upper_bound(differences),
        units=len(differences),
        p_value=sign_flip_p(steps) / 2 if steps.sum() > 0 else 1.0,
        treated=float(pairs[0].mean()),
        control=float(pairs[1].mean()),
    )


def _upper_bound(differences: np.ndarray) -> float:
    """Return the upper confidence bound of the mean: the largest that a score test accepts.

    The test allows that some share of the objects, which the sample happened to miss, change by the
    full 1. So a few objects with no change prove little, and for counts this is Wilson's bound.
    """
    count, mean = len(differences), float(differences.mean())
    if mean >= 1:
        return 1.0
    spread = float(differences.var()) / (1 - mean) ** 2
    square, linear = count + _Z_SQUARED, _Z_SQUARED * (1 - spread)
    missed = (linear + (linear**2 + 4 * square * _Z_SQUARED * spread) ** 0.5) / (2 * square)
    return float(mean + missed * (1 - mean))


def share_effect(count: int, total: int) -> Effect:
    """Return the share of independent units that show a fault, with Wilson's interval."""
    if not total:
        return Effect(0.0, 0.0, 1.0, 0)
    share = wilson(count, total)
    return Effect(count / total, share.low or 0.0, share.high or 0.0, total)


def counted_effect(count: int, total: int) -> Effect:
    """Return the share of units that show a fault, with no uncertainty: all were examined."""
    if not total:
        return Effect(0.0, 0.0, 1.0, 0)
    share = count / total
    return Effect(share, share, share, total, p_value=0.0 if count else 1.0)


@dataclass(frozen=True)
class Verdict:
    """Whether an effect is there, is ruled out at a stated size, or can't be told."""

    value: Literal["present", "ruled out", "can't tell"]
    effect: Effect
    limit: float  # the size that is ruled out, or that more evidence would have to rule out

    @property
    def is_present(self) -> bool:
        return self.value == "present"

    @property
    def is_ruled_out(self) -> bool:
        return self.value == "ruled out"


def judge(
    effect: Effect, least: float, limit: float | None = None, level: float = ALPHA
) -> Verdict:
    """Judge an effect by its size and its statistical significance together.

    The effect is present if it is at least `least` and significant at `level`. Otherwise it is
    ruled out if its whole interval lies under `limit`, which is `least` by default.
    """
    limit = least if limit is None else limit
    if effect.size >= least and effect.p_value <= level:
        return Verdict("present", effect, limit)
    if effect.units and effect.high < limit:
        return Verdict("ruled out", effect, limit)
    return Verdict("can't tell", effect, limit)


def units_needed(limit: float) -> int:
    """Return how many objects with no change at all would rule out an effect of this size."""
    return int(_Z_SQUARED * (1 - limit) / limit) + 1
