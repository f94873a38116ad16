"""Measuring what each trial of a setting gains, and whether the gain is significant."""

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
from detexplain.runs.setting_trials import MAX_IMAGES, TOGETHER
from detexplain.stats.bootstrap import Interval, agreeing
from detexplain.stats.exact import ALPHA, LEAST_IMAGES, holm
from detexplain.studies.diagnose.payload import DiagnosisPayload, traits

_LEAST_GAIN = 0.005  # a smaller gain is not worth a change, however certain it is
_LEAST_GAIN_IF_AP_FALLS = 0.02
_LEAST_F1_GAIN = 0.05  # a setting must gain this much F1 to be judged by F1 in place of AP50
_FOR_AP50 = 0.8  # the AP50 test's share of a trial's significance level; the F1 test has the rest
LOOKS = (32, 80)  # the numbers of images after which a losing trial may be stopped early


@dataclass(frozen=True, kw_only=True)
class Gain:
    """The measured effect of one change of settings. Its fields are JSON keys of the summary."""

    kind: str
    flags: Sequence[str] = ()
    metric: str = "AP50"  # or "F1", where the change shows at the threshold and not in AP50
    images: int = 0
    value: float | None = None  # the metric's value with the change
    gain: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None  # after the multiple-comparison correction over all trials
    advised: bool = False
    ap50_gain: float = 0.0
    ap_gain: float | None = None  # the gain in AP, averaged over all IoU thresholds
    f1_gain: Interval = field(default_factory=Interval)  # at the run's threshold
    recall: tuple[float | None, float | None] = (None, None)  # at that threshold: before, after
    dropped: bool = False  # stopped early, because it was losing on the first images
    recall_change: Mapping[str, Interval] = field(default_factory=dict)  # by object size
    passes: int = 1  # forward passes per image
    pixels: float = 1.0  # input pixels, relative to the current setting
    skipped: str | None = None  # why this kind was not tried

    @property
    def merit(self) -> float:
        """Return the sum of the gains in AP50 and in F1, which ranks settings of either metric."""
        return self.ap50_gain + (self.f1_gain.mean or 0)

    @property
    def is_setting(self) -> bool:
        """Return whether this changes how the model runs, unlike a threshold.

        A new threshold only trades one type of error for another.
        """
        return self.kind != "threshold"


def is_losing(
    records: Sequence[Record[DiagnosisPayload]], labels: Sequence[str], name: str, threshold: float
) -> bool:
    """Return whether the trial `name` is significantly worse in AP50, and so can be stopped.

    A trial that clearly raises F1 at the threshold is never stopped. The interim checks in `LOOKS`
    share a 5% significance level, so a harmless trial is stopped at most that often. Stopping can
    only withhold advice, so it does not raise the rate of false advice.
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
    """Return each trial's gain, marked as advised if it is significant and large enough.

    The p-values get Holm's correction for the number of trials.
    """
    gains = []
    records = with_groups(records)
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
        # Each part has passed its own test, so the combination only has to beat the best part.
        alone = max(gain.merit for gain in to_join(gains))
        gains.append(replace(together, advised=together.merit >= alone + 2 * _LEAST_GAIN))
    return sorted(gains, key=lambda gain: (gain.skipped is not None, gain.kind == "threshold"))


def best_of_each_kind(gains: Sequence[Gain]) -> list[Gain]:
    """Return the best advised change of each kind, largest gain first.

    A new threshold only trades one type of error for another, so it comes last.
    """
    best: dict[str, Gain] = {}
    for gain in sorted(gains, key=lambda gain: (not gain.is_setting, -gain.merit)):
        if gain.advised and gain.kind != TOGETHER:
            best.setdefault(gain.kind, gain)
    return list(best.values())


def to_join(gains: Sequence[Gain]) -> list[Gain]:
    """Return the advised settings to measure together, or none if there are fewer than two."""
    settings = [gain for gain in best_of_each_kind(gains) if gain.is_setting]
    return settings if len(settings) > 1 else []


def best_setting(gains: Sequence[Gain]) -> Gain | None:
    """Return the advised setting with the largest gain. A threshold does not count as one."""
    advised = (gain for gain in gains if gain.advised and gain.is_setting)
    return max(advised, key=lambda gain: gain.merit, default=None)


def _measured(
    manifest: Manifest, records: Sequence[Record[DiagnosisPayload]], name: str
) -> Gain | None:
    """Return the gain of the trial `name`, or None if it has run on no image.

    The early-stopping checks are repeated here, so that a sharded run, which stops no trial, gives
    the same result.
    """
    seed = manifest.settings.get("seed", 0)
    trial = manifest.trials[name]
    tried = [record for record in records if name in record.tables]
    drawn = sorted(tried, key=lambda record: image_seed(seed, record.image))[:MAX_IMAGES]

    def first(count: int) -> list[Record[DiagnosisPayload]]:
        """Return the first `count` records of the random sample, in their stored order."""
        ids = {record.image for record in drawn[:count]}
        return [record for record in tried if record.image in ids]

    for look in (look for look in LOOKS if look <= len(drawn) and look < len(records)):
        if is_losing(first(look), manifest.model.labels, name, manifest.threshold):
            return replace(_gain(manifest, first(look), name, trial), dropped=True)
    return _gain(manifest, first(MAX_IMAGES), name, trial) if drawn else None


def _gain(
    manifest: Manifest, records: Sequence[Record[DiagnosisPayload]], name: str, trial: Json
) -> Gain:
    """Compare a trial with the current settings on these records, in a test paired by image."""
    labels, threshold = manifest.model.labels, manifest.threshold
    paired = Paired([r.scored(labels) for r in records], [r.scored(labels, name) for r in records])
    before, after = paired.boards
    members = slice_members([t.slices for t in before.per_object(list(map(traits, records)))])

    def recall_change(objects: np.ndarray) -> Interval:
        counts = (board.recall_counts(threshold, objects) for board in (before, after))
        return share_change(paired.resamples, *counts).change

    thresholds = threshold, threshold
    ap50 = paired.change(Scoreboard.ap50)
    f1 = paired.f1_change(thresholds)
    ap50_gain, f1_gain = ap50.change.mean or 0, f1.change.mean or 0
    # AP50 depends only on the order of the confidences, so it can miss a gain at the threshold.
    by_f1 = f1_gain >= max(_LEAST_F1_GAIN, 2 * ap50_gain) and ap50_gain > -_LEAST_GAIN_IF_AP_FALLS
    figure = f1 if by_f1 else ap50
    p_value = 1.0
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
        ap50_gain=ap50_gain,
        f1_gain=f1.change,
        recall=(recalls[0], recalls[1]),
        ap_gain=paired.difference(Scoreboard.ap),
        recall_change={size: recall_change(members[size]) for size in SIZES if size in members},
        passes=trial["passes"],
        pixels=trial["pixels"],
    )


def threshold_gain(best: BestThreshold, images: int) -> Gain:
    """Return the move to the best threshold as a gain in F1."""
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
