"""Compares two sets of detections on the same images.

A change is always the second set's metric minus the first set's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.scoreboard import Scoreboard, overall, share
from detexplain.stats.bootstrap import Interval, Resamples, interval
from detexplain.stats.exact import ALPHA, sign_flip_p, swap_p

Counts = tuple[np.ndarray, np.ndarray]  # a share's numerator and denominator in each image
_LARGE_CHANGE = 0.2
# Permutations are cheap here, and multiple-comparison correction needs small p-values.
_SHARE_PERMUTATIONS = 19_999


@dataclass(frozen=True)
class Change:
    """A metric on both sets of detections, and their difference with its 95% interval."""

    before: float | None
    after: float | None
    change: Interval


class Paired:
    """Two sets of detections on the same images, with paired intervals and tests."""

    def __init__(
        self, first: Sequence[ScoredImage], second: Sequence[ScoredImage], resamples: int = 1000
    ) -> None:
        # Both sides must compute AP in the same way.
        if not all(image.validated for image in (*first, *second)):
            first, second = ([replace(i, validated=None) for i in side] for side in (first, second))
        self.boards = Scoreboard(first), Scoreboard(second)
        self.resamples = self.boards[0].resamples(resamples)

    def for_test_of(self, change: float) -> "Paired":
        """Return the pairing on which a change of this size is tested.

        The frames of one video count as one unit, so no change on them alone is significant. A
        large change is still a fact about that video, so it is tested frame by frame.
        """
        if not (self.boards[0].has_few_scenes and abs(change) >= _LARGE_CHANGE):
            return self
        first, second = ([replace(i, group=None) for i in board.images] for board in self.boards)
        return Paired(first, second, 0)

    def f1_change(self, thresholds: Sequence[float]) -> Change:
        """Return the change in F1, with each side at its own threshold."""
        return share_change(self.resamples, *self._f1_counts(thresholds))

    def f1_p(self, thresholds: Sequence[float], *, two_sided: bool) -> float:
        """Return the p-value of the change in F1, by swapping the two results of whole images."""
        return share_p(*self._f1_counts(thresholds), two_sided=two_sided)

    def _f1_counts(self, thresholds: Sequence[float]) -> list[Counts]:
        return [board.f1_counts(t) for board, t in zip(self.boards, thresholds, strict=True)]

    def change(self, figure: Callable[[Scoreboard, np.ndarray], np.ndarray]) -> Change:
        """Return the change in a weighted metric such as `Scoreboard.ap50`, with its interval."""
        first, second = self.boards
        before = self.resamples.values(lambda weights: figure(first, weights))
        after = self.resamples.values(lambda weights: figure(second, weights))
        return Change(interval(before).mean, interval(after).mean, interval(after - before))

    def difference(self, figure: Callable[[Scoreboard, np.ndarray], np.ndarray]) -> float:
        """Return the change in a metric without an interval, or 0 if there is no object."""
        before, after = (figure(board, board.as_is)[0] for board in self.boards)
        return float(np.nan_to_num(after - before))

    def ap50_p(self, *, two_sided: bool, resamples: int = 1999) -> float:
        """Return the p-value of the change in AP50, by swapping the two results of whole images."""

        def difference(swapped: np.ndarray) -> np.ndarray:
            as_second = np.stack([swapped, 1 - swapped], axis=-1).reshape(len(swapped), -1)
            return self._pooled.ap50(as_second) - self._pooled.ap50(1 - as_second)

        pairs = zip(*(board.images for board in self.boards), strict=True)
        changed = [not _score_alike(*pair) for pair in pairs]
        board = self.boards[0]
        differs = np.bincount(board.image_unit, changed, minlength=board.units) > 0
        return swap_p(difference, differs, two_sided=two_sided, resamples=resamples)

    @cached_property
    def _pooled(self) -> Scoreboard:
        """One scoreboard of both sides' results, from which weights pick a side for each unit."""
        # Each image's two results are neighbours, so that ties rank alike whichever is taken.
        pairs = zip(*(board.images for board in self.boards), strict=True)
        return Scoreboard(
            [
                replace(image, group=(unit, side))
                for unit, pair in zip(self.boards[0].image_unit.tolist(), pairs, strict=True)
                for side, image in enumerate(pair)
            ]
        )


def _score_alike(first: ScoredImage, second: ScoredImage) -> bool:
    """Return whether two results of one image contribute the same to AP50."""
    first, second = first.validated or first, second.validated or second
    return (
        first.called == second.called
        and np.array_equal(first.detections.confidence, second.detections.confidence)
        and np.array_equal(first.matches[0], second.matches[0])
    )


def share_change(resamples: Resamples, before: Counts, after: Counts) -> Change:
    """Return the change in recall, precision or F1, from the counts in each image."""
    change = resamples.interval(lambda weights: share(after, weights) - share(before, weights))
    return Change(overall(before), overall(after), change)


def recall_p(before: Counts, after: Counts) -> float:
    """Return the two-sided p-value of a change in recall.

    Both sides have the same objects, so the test is exact.
    """
    return sign_flip_p(after[0] - before[0])


def share_p(before: Counts, after: Counts, *, two_sided: bool, level: float = ALPHA) -> float:
    """Return the p-value of a change in precision or F1, by swapping whole images' results.

    Unlike recall, these metrics have denominators that differ between the two sides.
    """
    first, second = np.array(before, float), np.array(after, float)
    changes = (second - first).T[(first != second).any(axis=0)]

    def difference(swapped: np.ndarray) -> np.ndarray:
        moved = swapped @ changes
        top, bottom = (second.sum(axis=1) - moved).T
        other_top, other_bottom = (first.sum(axis=1) + moved).T
        return top / np.maximum(bottom, 1) - other_top / np.maximum(other_bottom, 1)

    differs = np.ones(len(changes), bool)
    return swap_p(
        difference, differs, two_sided=two_sided, resamples=_SHARE_PERMUTATIONS, level=level
    )
