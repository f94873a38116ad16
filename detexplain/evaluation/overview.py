"""Computes a model's headline metrics on a dataset, with their intervals."""

from dataclasses import dataclass

from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.stats.bootstrap import Interval, share_interval, within_0_and_1

_AP_RESAMPLES = 200  # fewer than for AP50, because AP has ten times as many curves


@dataclass(frozen=True)
class Overview:
    """A model's AP, AP50, precision and recall, each with its 95% interval."""

    objects: int
    ap: Interval
    ap50: Interval
    precision: Interval
    recall: Interval

    def as_json(self) -> dict[str, object]:
        keys: dict[str, object] = {"objects": self.objects}
        for name in ("ap", "ap50", "precision", "recall"):
            figure = getattr(self, name)
            keys |= {name: figure.mean, f"{name}_interval": [figure.low, figure.high]}
        return keys


def overview_of(board: Scoreboard, threshold: float, *, is_labelled: bool = True) -> Overview:
    """Return a model's metrics. They are empty without labels, since no box is right or wrong."""
    if not is_labelled:
        return Overview(0, Interval(), Interval(), Interval(), Interval())
    resamples = board.resamples()
    return Overview(
        objects=len(board.found_at),
        ap=within_0_and_1(board.resamples(_AP_RESAMPLES).interval(board.ap)),
        ap50=within_0_and_1(resamples.interval(board.ap50)),
        precision=share_interval(resamples, *board.precision_counts(threshold)),
        recall=share_interval(resamples, *board.recall_counts(threshold)),
    )


def near_duplicate_note(board: Scoreboard) -> list[str]:
    """Return a note if near-duplicates leave far less evidence than the image count suggests."""
    if not board.has_few_scenes:
        return []
    scenes = "one scene" if board.units == 1 else "a few scenes"
    return [
        f"These {len(board.images):,} images are mostly near-duplicates of {scenes}, as frames of "
        "a video are. So no interval is given, and the figures hold for no other scene."
    ]
