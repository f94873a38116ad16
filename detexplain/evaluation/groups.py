"""Tests whether a class or a slice has a different recall than other objects of its size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.boxes import SIZES
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.evaluation.slices import Traits, slice_members
from detexplain.stats.bootstrap import Interval, Resamples, agreeing, ratio, share_interval
from detexplain.stats.exact import ALPHA, LEAST_IMAGES, group_p, holm

LEAST_OBJECTS = 20  # the fewest objects on which a verdict is given
TOO_FEW = "too few to tell"
# These limits on an object's side, in pixels, are finer than the wide size classes.
_STRATA = (8, 12, 16, 24, 32, 48, 64, 96, 160)


@dataclass(frozen=True)
class GroupRecall:
    """The recall of one class or slice, and how it compares with that of the other objects."""

    objects: int
    found: int
    recall: float | None
    low: float | None
    high: float | None
    gap: Interval  # its recall minus that of other objects of the same size
    p_value: float | None  # corrected for multiple comparisons over all classes and slices
    verdict: str  # "worse", "better", "no clear difference" or TOO_FEW


@dataclass(frozen=True)
class Groups:
    """The recall of every class and every slice, by name."""

    classes: dict[str, GroupRecall]
    slices: dict[str, GroupRecall]


def can_be_judged(board: Scoreboard, chosen: np.ndarray) -> bool:
    """Return whether there are enough chosen objects, in enough images, for a verdict."""
    counts = board.count_objects(chosen)
    return bool(counts.sum() >= LEAST_OBJECTS and np.count_nonzero(counts) >= LEAST_IMAGES)


def judge_groups(
    board: Scoreboard, traits: Sequence[Traits], threshold: float, resamples: Resamples
) -> Groups:
    """Compare the recall of each class and slice with that of other objects of the same size.

    `traits` has one entry per object. A class with detections but no object is listed too.
    """
    strata = np.searchsorted(_STRATA, [trait.side for trait in traits], "right")
    labels = sorted({*board.classes, *board.called[board.shown(threshold)]})
    members = slice_members([trait.slices for trait in traits])
    groups = [(board.object_class == label, strata) for label in labels]
    groups += [(chosen, strata * (name not in SIZES)) for name, chosen in members.items()]
    rows = [_recall(board, chosen, within, threshold, resamples) for chosen, within in groups]
    tested = {number: row.p_value for number, row in enumerate(rows) if row.p_value is not None}
    for number, p_value in zip(tested, holm(list(tested.values())), strict=True):
        verdict = "worse" if (rows[number].gap.mean or 0) < 0 else "better"
        verdict = verdict if p_value <= ALPHA else "no clear difference"
        gap = agreeing(rows[number].gap, p_value <= ALPHA)
        rows[number] = replace(rows[number], gap=gap, p_value=p_value, verdict=verdict)
    return Groups(
        dict(zip(labels, rows[: len(labels)], strict=True)),
        dict(zip(members, rows[len(labels) :], strict=True)),
    )


def _recall(
    board: Scoreboard,
    chosen: np.ndarray,
    strata: np.ndarray,
    threshold: float,
    resamples: Resamples,
) -> GroupRecall:
    """Return one group's recall, gap and uncorrected p-value. The caller sets the verdict."""
    hits, objects = board.recall_counts(threshold, chosen)
    recall = share_interval(resamples, hits, objects)
    gap = Interval()
    p_value = None
    if can_be_judged(board, chosen) and can_be_judged(board, ~chosen):
        gap = _gap(board, chosen, strata, threshold, resamples)
    if gap.mean is not None:
        fewer, more = group_p(board.found_at > threshold, chosen, board.object_unit, strata)
        p_value = min(2 * (fewer if gap.mean < 0 else more), 1)
    counts = int(objects.sum()), int(hits.sum())
    return GroupRecall(*counts, recall.mean, recall.low, recall.high, gap, p_value, TOO_FEW)


def _gap(
    board: Scoreboard,
    chosen: np.ndarray,
    strata: np.ndarray,
    threshold: float,
    resamples: Resamples,
) -> Interval:
    """Return the Mantel-Haenszel difference in recall: a weighted mean over the size strata."""
    counts = np.array(  # (strata, sides, found or all, images)
        [
            [
                board.recall_counts(threshold, side & (strata == stratum))
                for side in (chosen, ~chosen)
            ]
            for stratum in np.unique(strata)
        ],
        float,
    )

    def gap(weights: np.ndarray) -> np.ndarray:
        (hits, members), (other_hits, others) = np.moveaxis(counts @ weights.T, 0, 2)
        total = np.maximum(members + others, 1)
        difference = (hits * others - other_hits * members) / total
        return ratio(difference.sum(axis=0), (members * others / total).sum(axis=0))

    return resamples.interval(gap)
