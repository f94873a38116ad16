"""What each trial gains, and whether that is beyond chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from detexplain.core.boxes import SIZES
from detexplain.data.load import image_seed
from detexplain.evaluation.paired import Paired, share_change
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.evaluation.slices import slice_members
from detexplain.evaluation.thresholds import BestThreshold
from detexplain.io.archive import Json
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.stats.bootstrap import Interval
from detexplain.stats.exact import ALPHA, LEAST_IMAGES, holm
from detexplain.studies.diagnose.payload import DiagnosisPayload, traits
from detexplain.studies.diagnose.trials import MAX_IMAGES

_LEAST_GAIN = 0.005  # a smaller one is not worth a change, however sure


@dataclass(frozen=True, kw_only=True)
class Gain:
    """Its fields are the keys of a summary's trial."""

    kind: str
    flags: Sequence[str] = ()
    metric: str = "AP50"
    images: int = 0
    value: float | None = None  # with the change
    gain: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None  # with the allowance for every trial
    advised: bool = False
    recall_change: Mapping[str, Interval] = field(default_factory=dict)  # by size
    passes: int = 1  # for an image
    pixels: float = 1.0  # against now
    skipped: str | None = None  # why this kind was not tried


def measure_gains(
    manifest: Manifest, records: Sequence[Record[DiagnosisPayload]], best: BestThreshold | None
) -> list[Gain]:
    seed, gains = manifest.settings.get("seed", 0), []
    for name, trial in manifest.trials.items():
        tried = [record for record in records if name in record.tables]
        drawn = sorted(tried, key=lambda record: image_seed(seed, record.image))[:MAX_IMAGES]
        ids = {record.image for record in drawn}
        if "skipped" in trial:
            gains.append(Gain(kind=trial["kind"], flags=[], skipped=trial["skipped"]))
        elif tried:
            gains.append(_gain(manifest, [r for r in tried if r.image in ids], name, trial))
        elif trial["kind"] == "threshold" and best:
            gains.append(_threshold_gain(best, len(records)))
    tested = {number: gain.p_value for number, gain in enumerate(gains) if gain.p_value is not None}
    for number, p_value in zip(tested, holm(list(tested.values())), strict=True):
        gain = gains[number]
        worth_it = gain.images >= LEAST_IMAGES and (gain.gain or 0) >= _LEAST_GAIN
        gains[number] = replace(gain, p_value=p_value, advised=worth_it and p_value <= ALPHA)
    return sorted(gains, key=lambda gain: (gain.skipped is not None, gain.kind == "threshold"))


def _gain(
    manifest: Manifest, records: Sequence[Record[DiagnosisPayload]], name: str, trial: Json
) -> Gain:
    labels, threshold = manifest.model.labels, manifest.threshold
    paired = Paired([r.scored(labels) for r in records], [r.scored(labels, name) for r in records])
    before, after = paired.boards
    members = slice_members([t.slices for t in before.per_object(list(map(traits, records)))])

    def recall_change(objects: np.ndarray) -> Interval:
        counts = (board.recall_counts(threshold, objects) for board in (before, after))
        return share_change(paired.resamples, *counts).change

    ap50 = paired.change(Scoreboard.ap50)
    return Gain(
        kind=trial["kind"],
        flags=trial["flags"],
        images=len(records),
        value=ap50.after,
        gain=ap50.change.mean,
        low=ap50.change.low,
        high=ap50.change.high,
        p_value=paired.ap50_p(two_sided=False) if (ap50.change.mean or 0) > 0 else 1,
        recall_change={size: recall_change(members[size]) for size in SIZES if size in members},
        passes=trial["passes"],
        pixels=trial["pixels"],
    )


def _threshold_gain(best: BestThreshold, images: int) -> Gain:
    return Gain(
        kind="threshold",
        flags=["--threshold", f"{best.threshold:g}"],
        metric="F1",
        images=images,
        value=best.f1,
        gain=best.gain.mean,
        low=best.gain.low,
        high=best.gain.high,
        p_value=best.p_value,
    )
