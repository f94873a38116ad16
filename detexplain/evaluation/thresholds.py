"""Precision and recall at each threshold, and whether another would serve better."""

from dataclasses import dataclass

import numpy as np

from detexplain.evaluation.paired import share_change, share_p
from detexplain.evaluation.scoreboard import Scoreboard, overall
from detexplain.stats.bootstrap import Interval, Resamples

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
    best = None
    if any(f1):
        # Of equals, the nearest to the user's own.
        at = max(range(len(f1)), key=lambda i: (f1[i] or 0, -abs(thresholds[i] - now)))
        counts = board.f1_counts(now), board.f1_counts(thresholds[at])
        p_value = min(share_p(*counts, two_sided=False) * len(thresholds), 1)
        gain = share_change(resamples, *counts).change
        best = BestThreshold(thresholds[at], precision[at], recall[at], f1[at], gain, p_value)
    return ThresholdCurve(thresholds, precision, recall, f1, best)
