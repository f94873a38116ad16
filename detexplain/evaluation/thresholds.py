"""Computes precision and recall at each confidence threshold, and finds the best threshold."""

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
    """The threshold with the highest F1, and how much it gains over the user's."""

    threshold: float
    precision: float | None
    recall: float | None
    f1: float | None
    gain: Interval  # the gain in F1 over the user's threshold
    p_value: float  # corrected for having picked the best of many thresholds


@dataclass(frozen=True)
class ThresholdCurve:
    """Precision, recall and F1 at each of a series of confidence thresholds."""

    thresholds: list[float]
    precision: list[float | None]
    recall: list[float | None]
    f1: list[float | None]
    best: BestThreshold | None  # None if F1 is 0 at every threshold


def threshold_curve(board: Scoreboard, now: float, resamples: Resamples) -> ThresholdCurve:
    """Return the metrics at thresholds 0.05 apart, and at the user's threshold `now`."""
    thresholds = sorted({*_THRESHOLDS.tolist(), now} - {0})
    precision = [overall(board.precision_counts(value)) for value in thresholds]
    recall = [overall(board.recall_counts(value)) for value in thresholds]
    f1 = [overall(board.f1_counts(value)) for value in thresholds]
    return ThresholdCurve(thresholds, precision, recall, f1, _best(board, now, resamples, None))


def class_thresholds(
    board: Scoreboard, now: float, resamples: Resamples
) -> dict[str, BestThreshold]:
    """Return the best threshold of each class whose F1 it raises significantly over `now`."""
    labels = [label for label in board.classes if can_be_judged(board, board.object_class == label)]
    level = ALPHA / max(len(labels), 1)
    candidates = {label: _best(board, now, resamples, label, level) for label in labels}
    bests = {label: best for label, best in candidates.items() if best}
    p_values = holm([best.p_value for best in bests.values()])
    return {c: best for (c, best), p in zip(bests.items(), p_values, strict=True) if p <= ALPHA}


def _best(
    board: Scoreboard, now: float, resamples: Resamples, label: str | None, level: float = ALPHA
) -> BestThreshold | None:
    """Return the threshold with the highest F1 for one class, or for all if `label` is None."""
    f1 = {
        value: overall(board.f1_counts(value, label)) or 0
        for value in {*_THRESHOLDS.tolist(), now} - {0}
    }
    if not any(f1.values()):
        return None
    # A tie goes to the threshold that is nearest to the user's own.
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
