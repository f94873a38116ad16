"""Wording the advice on which settings to change."""

from collections.abc import Sequence

from detexplain.evaluation.thresholds import BestThreshold
from detexplain.runs.setting_trials import TOGETHER
from detexplain.studies.diagnose.gains import Gain, best_of_each_kind
from detexplain.studies.diagnose.rows import Advice

_KEYS = ("kind", "flags", "gain", "low", "high", "metric", "passes", "pixels", "images")
_VERBS = {
    "size": "Change the input size",
    "tiles": "Also run on tiles",
    "resize": "Resize the other way",
    "channels": "Swap the red and blue channels",
    "layout": "Give it another range of values",
    "nms": "Change the overlap that NMS allows",
    "threshold": "Change the threshold",
    TOGETHER: "Change these settings together",
}


def advise(gains: Sequence[Gain], best: BestThreshold | None) -> list[Advice]:
    """Return the best change of each kind that is worth making, the largest gain first."""
    return [
        Advice(
            f"{instruction(gain)}: {effect(gain, best)}.", *(getattr(gain, key) for key in _KEYS)
        )
        for gain in best_of_each_kind(gains)
    ]


def instruction(gain: Gain) -> str:
    """Return the instruction to make a change, with its command-line flags."""
    return f"{_VERBS[gain.kind]} with {' '.join(gain.flags)}"


def effect(gain: Gain, best: BestThreshold | None = None) -> str:
    """Describe what a change gains, and what it costs in time, recall, AP or F1."""
    value, change, low, high = (
        100 * (v or 0) for v in (gain.value, gain.gain, gain.low, gain.high)
    )
    interval = "" if gain.low is None else f", interval {low:+.1f} to {high:+.1f}"
    text = (
        f"{gain.metric} goes from {value - change:.1f} to {value:.1f} on {gain.images:,} images "
        f"({change:+.1f}{interval})"
    )
    if gain.kind == "threshold" and best:
        return f"{text}, with recall {best.recall:.0%} and precision {best.precision:.0%}"
    if gain.metric == "F1":
        before, after = (recall or 0 for recall in gain.recall)
        text += f", recall at your threshold goes from {before:.0%} to {after:.0%},"
    if gain.ap_gain is not None:
        text += (
            f" and AP {'falls' if gain.ap_gain < 0 else 'rises'} by {abs(100 * gain.ap_gain):.1f}"
        )
    if gain.kind == "tiles":
        text += f", at {gain.passes} passes per image"
    elif gain.pixels != 1:
        text += f", at {gain.pixels:.1f} times the pixels"
    losses = [
        f"{-100 * (recall.mean or 0):.1f} points on {size} objects"
        for size, recall in gain.recall_change.items()
        if (recall.high or 0) < 0
    ]
    if losses:
        text += f", though recall falls by {' and '.join(losses)}"
    if (f1_loss := -100 * (gain.f1_gain.mean or 0)) >= 2:
        text += f". At your threshold F1 falls by {f1_loss:.1f}, so choose that again"
    return text
