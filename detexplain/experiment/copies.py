"""Confirms what an edit does to one box, on slightly shifted copies of its image.

Each copy is run with the edit and without it. A borderline outcome flips from copy to copy in both
cases, so only a real effect makes the two differ.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.experiment.effect import Verdict, judge, paired_effect
from detexplain.perturb.edits import Move, jitter
from detexplain.stats.exact import ALPHA

COPIES = 8
LEAST_SHARE = 0.75  # the share of the copies on which the edit must have its effect
_LIMIT = 0.5  # the size of effect that a failed confirmation may rule out

# Takes the shifts of some copies, and returns whether the effect shows on each copy.
Shows = Callable[[Sequence[Move]], np.ndarray]


@dataclass(frozen=True)
class CopyTest:
    """Records on which copies the effect showed, with the edit and without it."""

    shifts: Sequence[Move]
    edited: np.ndarray
    unedited: np.ndarray
    verdict: Verdict

    @property
    def is_confirmed(self) -> bool:
        """Whether the effect is significant and shows on at least `LEAST_SHARE` of the copies."""
        return self.verdict.is_present and bool(self.edited.mean() >= LEAST_SHARE)


def draw_shifts(rng: np.random.Generator, count: int = 2 * COPIES) -> list[Move]:
    """Return random shifts, by default as many as `confirm_on_copies` can use."""
    return [jitter(rng) for _ in range(count)]


def confirm_on_copies(edited: Shows, unedited: Shows, shifts: Sequence[Move]) -> CopyTest:
    """Test an edit on eight shifted copies, and on any further `shifts` if that is borderline.

    The test stops after four copies if the edit can no longer reach `LEAST_SHARE`.
    """

    def tested(count: int, level: float) -> CopyTest:
        with_edit, without = edited(shifts[:count]), unedited(shifts[:count])
        verdict = judge(paired_effect(with_edit, without), 0, _LIMIT, level)
        return CopyTest(shifts[:count], with_edit, without, verdict)

    test = tested(COPIES // 2, ALPHA)
    if test.edited.mean() < 0.5:
        return test
    test = tested(COPIES, ALPHA)
    share = test.edited.mean()
    is_unsure = share == LEAST_SHARE or (share > LEAST_SHARE and not test.is_confirmed)
    if is_unsure and len(shifts) > COPIES:
        return tested(len(shifts), ALPHA / 2)  # a second look halves the significance level
    return test
