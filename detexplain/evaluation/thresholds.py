"""Precision and recall at each threshold, and whether another would serve better."""

from dataclasses import dataclass

import numpy as np

from detexplain.evaluation.groups import can_be_judged
from detexplain.evaluation.paired import share_change, share_p
from detexplain.evaluation.scoreboard import Scoreboard, overall
from detexplain.stats.bootstrap import Interval, Resamples
from detexplain.stats.exact import ALPHA, holm

_THRESHOLDS = np.arange(1, 20) / 20


@dataclass(frozen=True)
class BestThreshold:
    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None
    gain: Interval  # in F1, over the user's threshold
    p_value: float  # with the allowance for having picked it


@dataclass(frozen=True)
class ThresholdCurve:
    thresholds: list[float]
    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]
    best: BestThreshold | None  # with the highest F1


def threshold_curve(board: Scoreboard, now: float, resamples: Resamples) -> ThresholdCurve:
    thresholds = sorted({*_THRESHOLDS.tolist(), now} - {0})
    precision = [overall(board.precision_counts(value)) for value in thresholds]
    recall = [overall(board.recall_counts(value)) for value in thresholds]
    f1 = [overall(board.f1_counts(value)) for value in thresholds]
    return ThresholdCurve(thresholds, precision, recall, f1, _best(board, now, resamples, None))


def class_thresholds(
    board: Scoreboard, now: float, resamples: Resamples
) -> dict[str, BestThreshold]:
    """Of the classes that another threshold serves better, beyond chance."""
    labels = [label for label in board.classes if can_be_judged(board, board.object_class == label)]
    level = ALPHA / max(len(labels), 1)
    candidates = {label: _best(board, now, resamples, label, level) for label in labels}
    bests = {label: best for label, best in candidates.items() if best}
    p_values = holm([best.p_value for best in bests.values()])
    return {c: best for (c, best), p in zip(bests.items(), p_values, strict=True) if p <= ALPHA}


def _best(
    board: Scoreboard, now: float, resamples: Resamples, label: str | None, level: float = ALPHA
) -> BestThreshold | None:
    f1 = {
        value: overall(board.f1_counts(value, label)) or 0
        for value in {*_THRESHOLDS.tolist(), now} - {0}
    }
    if not any(f1.values()):
        return None
    # Of equals, the nearest to the user's own.
    best = max(f1, key=lambda value: (f1[value], -abs(value - now), value))
    counts = board.f1_counts(now, label), board.f1_counts(best, label)
    return BestThreshold(
        best,
        overall(board.precision_counts(best, label is None or board.called == label)),
        overall(board.recall_counts(best, label is None or board.object_class == label)),
        f1[best],
        share_change(resamples, *counts).change,
        min(share_p(*counts, two_sided=False, level=level / len(f1)) * len(f1), 1),
    )
