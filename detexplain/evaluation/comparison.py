"""Tests whether one model is better than another: overall, by class and by slice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.evaluation.groups import TOO_FEW, can_be_judged
from detexplain.evaluation.paired import Change, Counts, Paired, recall_p, share_change, share_p
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.evaluation.slices import slice_members
from detexplain.stats.bootstrap import agreeing
from detexplain.stats.exact import ALPHA, LEAST_IMAGES, holm, least_two_sided_p

MOVED = ("better", "worse")
# These shares divide the 5% significance level among all of a comparison's verdicts.
_FOR_AP50 = 0.35
_FOR_F1 = 0.15
_FOR_PRECISION_AND_RECALL = 0.25
_FOR_GROUPS = 0.25
_LEAST_F1 = 0.02  # a smaller change at the threshold decides nothing


@dataclass(frozen=True)
class Judged:
    """A change in one metric, with its p-value and the verdict that follows."""

    figure: Change
    p_value: float | None  # None where there is too little data
    images: int = 0  # the number of images that could show a change

    @property
    def verdict(self) -> str:
        if self.p_value is None or self.figure.change.mean is None:
            return TOO_FEW
        if self.p_value > ALPHA:
            return "no clear change"
        return "better" if self.figure.change.mean > 0 else "worse"


@dataclass(frozen=True)
class GroupChange:
    """How many objects a class or slice has, and how many the second model loses and gains."""

    objects: int
    lost: int
    gained: int


@dataclass(frozen=True)
class BoardComparison:
    """The tested changes from the first model to the second."""

    ap50: Judged
    f1: Judged  # at each model's own threshold
    precision: Judged
    recall: Judged
    classes: dict[str, tuple[GroupChange, Judged]]  # judged by their recall
    slices: dict[str, tuple[GroupChange, Judged]]

    def verdict(self, ap_change: float) -> str:
        """Say whether the second model is better, by AP50 and at the threshold together."""
        by_ap = self.ap50.verdict
        if by_ap in MOVED and ap_change * (self.ap50.figure.change.mean or 0) < 0:
            by_ap = "no clear change"  # AP50 and AP disagree
        if self.f1.verdict not in MOVED or abs(self.f1.figure.change.mean or 0) < _LEAST_F1:
            return by_ap
        return "no clear change" if by_ap in MOVED and by_ap != self.f1.verdict else self.f1.verdict


def compare_boards(
    paired: Paired, thresholds: Sequence[float], slices: Sequence[Sequence[str]]
) -> BoardComparison:
    """Test the changes in AP50, F1, precision and recall, and in each group's recall.

    `thresholds` holds each model's confidence threshold, and `slices` each object's slice names.
    """
    sides = list(zip(paired.boards, thresholds, strict=True))
    first = paired.boards[0]
    before, after = (board.found_at > threshold for board, threshold in sides)
    enough = first.units >= LEAST_IMAGES

    def recall(objects: np.ndarray, testable: bool) -> Judged:
        counts = [board.recall_counts(threshold, objects) for board, threshold in sides]
        change = share_change(paired.resamples, *counts)
        return Judged(change, recall_p(*counts) if testable else None, _images_with(counts))

    counts = [board.precision_counts(threshold) for board, threshold in sides]
    p_value = share_p(*counts, two_sided=True) if enough else None
    members = slice_members(slices)
    groups = [*(first.object_class == label for label in first.classes), *members.values()]
    overall = (
        Judged(share_change(paired.resamples, *counts), p_value, _images_with(counts)),
        recall(np.ones_like(before), enough),
    )
    by_group = _corrected([recall(g, can_be_judged(first, g)) for g in groups], _FOR_GROUPS)
    lost, gained = before & ~after, after & ~before
    sizes = [GroupChange(int(g.sum()), int(lost[g].sum()), int(gained[g].sum())) for g in groups]
    rows = list(zip(sizes, by_group, strict=True))
    class_count = len(first.classes)
    ap50 = _overall(paired, paired.change(Scoreboard.ap50), lambda on: on.ap50_p(two_sided=True))
    f1 = _overall(
        paired, paired.f1_change(thresholds), lambda on: on.f1_p(thresholds, two_sided=True)
    )
    precision, overall_recall = _corrected(overall, _FOR_PRECISION_AND_RECALL)
    return BoardComparison(
        _corrected([ap50], _FOR_AP50)[0],
        _corrected([f1], _FOR_F1)[0],
        precision,
        overall_recall,
        dict(zip(first.classes, rows[:class_count], strict=True)),
        dict(zip(members, rows[class_count:], strict=True)),
    )


def _overall(paired: Paired, figure: Change, test: Callable[[Paired], float]) -> Judged:
    """Test a change in a metric of the whole dataset."""
    tested = paired.for_test_of(figure.change.mean or 0)
    units = int(np.count_nonzero(tested.boards[0].count_objects()))
    return Judged(figure, test(tested) if tested.boards[0].units >= LEAST_IMAGES else None, units)


def _images_with(sides: Sequence[Counts]) -> int:
    """Count the images in which either model has something to count."""
    return int(np.count_nonzero(sum(totals for _, totals in sides)))


def _corrected(tests: Sequence[Judged], share: float) -> list[Judged]:
    """Apply Holm's correction to tests that together get this share of the significance level.

    A test loses its p-value if it would have failed even had every image moved the same way, since
    "no clear change" would then say nothing of the models.
    """
    p_values = [test.p_value / share for test in tests if test.p_value is not None]
    adjusted = iter(holm(p_values))
    corrected = []
    for test in tests:
        p_value = None if test.p_value is None else next(adjusted)
        out_of_reach = least_two_sided_p(test.images) * len(p_values) / share > ALPHA
        if p_value is not None and p_value > ALPHA and out_of_reach:
            p_value = None
        change = agreeing(test.figure.change, p_value is not None and p_value <= ALPHA)
        corrected.append(replace(test, figure=replace(test.figure, change=change), p_value=p_value))
    return corrected
