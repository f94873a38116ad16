"""What each trial gains, and whether that is beyond chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from detexplain.core.boxes import SIZES
from detexplain.data.load import image_seed
from detexplain.evaluation.paired import Paired, share_change
from detexplain.evaluation.scoreboard import Scoreboard, overall
from detexplain.evaluation.slices import slice_members
from detexplain.evaluation.thresholds import BestThreshold
from detexplain.io.archive import Json
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record, with_groups
from detexplain.stats.bootstrap import Interval, agreeing
from detexplain.stats.exact import ALPHA, LEAST_IMAGES, holm
from detexplain.studies.diagnose.payload import DiagnosisPayload, traits
from detexplain.studies.diagnose.trials import MAX_IMAGES, TOGETHER

_LEAST_GAIN = 0.005  # a smaller one is not worth a change, however sure
_LEAST_GAIN_IF_AP_FALLS = 0.02
_LEAST_F1_GAIN = 0.05  # for a setting to be judged at the threshold, in place of by AP50
_FOR_AP50 = 0.8  # the share of a trial's level that its test of AP50 gets. F1's gets the rest
LOOKS = (32, 80)  # the numbers of images after which a trial may be dropped


@dataclass(frozen=True, kw_only=True)
class Gain:
    """Its fields are the keys of a summary's trial."""

    kind: str
    flags: Sequence[str] = ()
    metric: str = "AP50"  # or "F1", where the change shows at the threshold and not in AP50
    images: int = 0
    value: float | None = None  # with the change
    gain: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None  # with the allowance for every trial
    advised: bool = False
    ap_gain: float | None = None  # over all IoUs
    f1_gain: Interval = field(default_factory=Interval)  # at the run's threshold
    recall: tuple[float | None, float | None] = (None, None)  # there, before and after
    dropped: bool = False  # since it was losing on the first images
    recall_change: Mapping[str, Interval] = field(default_factory=dict)  # by size
    passes: int = 1  # for an image
    pixels: float = 1.0  # against now
    skipped: str | None = None  # why this kind was not tried

    @property
    def is_setting(self) -> bool:
        """Whether it changes how the model runs. A new threshold only trades one error for another."""
        return self.kind != "threshold"


def is_losing(
    records: Sequence[Record[DiagnosisPayload]], labels: Sequence[str], name: str, threshold: float
) -> bool:
    """The looks share the 5%, so a trial that does no harm is dropped at most that often.

    Dropping only ever withholds advice, so the advice keeps its own level.
    """
    records = with_groups(records)
    paired = Paired(
        [r.scored(labels, name) for r in records], [r.scored(labels) for r in records], 0
    )
    f1_loss = paired.f1_change((threshold, threshold)).change.mean or 0
    if paired.difference(Scoreboard.ap50) <= 0 or -f1_loss >= _LEAST_F1_GAIN:
        return False
    return paired.ap50_p(two_sided=False, resamples=399) <= ALPHA / len(LOOKS)


def measure_gains(
    manifest: Manifest, records: Sequence[Record[DiagnosisPayload]], best: BestThreshold | None
) -> list[Gain]:
    gains, records = [], with_groups(records)
    for name, trial in manifest.trials.items():
        if "skipped" in trial:
            gains.append(Gain(kind=trial["kind"], flags=[], skipped=trial["skipped"]))
        elif trial["kind"] == "threshold" and best:
            gains.append(threshold_gain(best, len(records)))
        elif trial["kind"] != TOGETHER and (gain := _measured(manifest, records, name)):
            gains.append(gain)
    tested = {number: gain.p_value for number, gain in enumerate(gains) if gain.p_value is not None}
    for number, p_value in zip(tested, holm(list(tested.values())), strict=True):
        gain = gains[number]
        least = _LEAST_GAIN_IF_AP_FALLS if (gain.ap_gain or 0) < 0 else _LEAST_GAIN
        worth_it = gain.images >= LEAST_IMAGES and (gain.gain or 0) >= least
        if (gain.gain or 0) > 0:
            change = agreeing(Interval(gain.gain, gain.low, gain.high), p_value <= ALPHA)
            gain = replace(gain, low=change.low)
        gains[number] = replace(gain, p_value=p_value, advised=worth_it and p_value <= ALPHA)
    name = " ".join(" ".join(gain.flags) for gain in to_join(gains))
    if name in manifest.trials and (together := _measured(manifest, records, name)):
        # Each part has passed its own test. They are advised together if that beats each alone.
        alone = max(gain.gain or 0 for gain in to_join(gains))
        gains.append(replace(together, advised=(together.gain or 0) >= alone + _LEAST_GAIN))
    return sorted(gains, key=lambda gain: (gain.skipped is not None, gain.kind == "threshold"))


def best_of_each_kind(gains: Sequence[Gain]) -> list[Gain]:
    """Of those advised. A new threshold only trades errors, so it comes after real gains."""
    best: dict[str, Gain] = {}
    for gain in sorted(gains, key=lambda gain: (not gain.is_setting, -(gain.gain or 0))):
        if gain.advised and gain.kind != TOGETHER:
            best.setdefault(gain.kind, gain)
    return list(best.values())


def to_join(gains: Sequence[Gain]) -> list[Gain]:
    """The settings to measure together, if there are several."""
    settings = [gain for gain in best_of_each_kind(gains) if gain.is_setting]
    return settings if len(settings) > 1 else []


def best_setting(gains: Sequence[Gain]) -> Gain | None:
    advised = (gain for gain in gains if gain.advised and gain.is_setting)
    return max(advised, key=lambda gain: gain.gain or 0, default=None)


def _measured(
    manifest: Manifest, records: Sequence[Record[DiagnosisPayload]], name: str
) -> Gain | None:
    """The looks are taken again here, so that shards, which drop nothing, give the same result."""
    seed, trial = manifest.settings.get("seed", 0), manifest.trials[name]
    tried = [record for record in records if name in record.tables]
    drawn = sorted(tried, key=lambda record: image_seed(seed, record.image))[:MAX_IMAGES]

    def first(count: int) -> list[Record[DiagnosisPayload]]:
        ids = {record.image for record in drawn[:count]}
        return [record for record in tried if record.image in ids]

    for look in (look for look in LOOKS if look <= len(drawn) and look < len(records)):
        if is_losing(first(look), manifest.model.labels, name, manifest.threshold):
            return replace(_gain(manifest, first(look), name, trial), dropped=True)
    return _gain(manifest, first(MAX_IMAGES), name, trial) if drawn else None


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

    thresholds = threshold, threshold
    ap50, f1 = paired.change(Scoreboard.ap50), paired.f1_change(thresholds)
    ap50_gain, f1_gain = ap50.change.mean or 0, f1.change.mean or 0
    # AP50 ranks boxes and ignores how confident they are, so it can miss what decides in use.
    by_f1 = f1_gain >= max(_LEAST_F1_GAIN, 2 * ap50_gain) and ap50_gain > -_LEAST_GAIN_IF_AP_FALLS
    figure, p_value = f1 if by_f1 else ap50, 1.0
    if by_f1:
        p_value = paired.for_test_of(f1_gain).f1_p(thresholds, two_sided=False) / (1 - _FOR_AP50)
    elif ap50_gain > 0:
        p_value = paired.for_test_of(ap50_gain).ap50_p(two_sided=False) / _FOR_AP50
    recalls = [overall(board.recall_counts(threshold)) for board in (before, after)]
    return Gain(
        kind=trial["kind"],
        flags=trial["flags"],
        metric="F1" if by_f1 else "AP50",
        images=len(records),
        value=figure.after,
        gain=figure.change.mean,
        low=figure.change.low,
        high=figure.change.high,
        p_value=min(p_value, 1),
        f1_gain=f1.change,
        recall=(recalls[0], recalls[1]),
        ap_gain=paired.difference(Scoreboard.ap),
        recall_change={size: recall_change(members[size]) for size in SIZES if size in members},
        passes=trial["passes"],
        pixels=trial["pixels"],
    )


def threshold_gain(best: BestThreshold, images: int) -> Gain:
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
