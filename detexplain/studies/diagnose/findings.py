"""A diagnosis's findings: first the settings, which need no training, then the errors left."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from detexplain.data.account import counted
from detexplain.evaluation.errors import Error
from detexplain.evaluation.groups import LEAST_OBJECTS
from detexplain.evaluation.thresholds import BestThreshold
from detexplain.experiment.effect import Effect, Verdict, judge
from detexplain.findings.finding import Checked, Finding, names_in_words, not_tested, passed
from detexplain.runs.commands import run_command
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.runs.setting_trials import MAX_IMAGES, TOGETHER
from detexplain.stats.exact import ALPHA, LEAST_IMAGES
from detexplain.studies.diagnose.advice import effect, instruction
from detexplain.studies.diagnose.case_wording import cause_and_action, described
from detexplain.studies.diagnose.error_findings import RunEvidence, error_findings
from detexplain.studies.diagnose.gains import Gain, best_of_each_kind, best_setting, threshold_gain
from detexplain.studies.diagnose.payload import Case, DiagnosisPayload
from detexplain.studies.diagnose.standing import Standing, labelled_classes
from detexplain.studies.diagnose.tags import FOUND_WITH, NOT_FOUND, TROUBLE

MAJOR_GAIN = 0.05  # from this gain on, errors are reported under the better setting instead
_SINGLE_ERRORS = 3
_LEAST_SCENES = 12  # a gain's interval is trusted only with this many distinct scenes
_FIRST = 0.02  # a setting that gains this much is reported before any error
_FAULTS = {
    "size": "Its input size is costing it",
    "tiles": "Small objects are lost at its input size",
    "resize": "The way that its images are resized is costing it",
    "channels": "It seems to get its colour channels swapped, BGR for RGB",
    "layout": "It seems to get its pixels in the wrong range of values",
    "nms": "Its NMS is costing it",
}


def diagnosis_findings(
    manifest: Manifest,
    records: Sequence[Record[DiagnosisPayload]],
    standing: Standing,
    known: RunEvidence,
    best: BestThreshold | None,
) -> Iterator[Finding | Checked]:
    """Yield the settings that help, and then the errors that remain under those settings."""
    labels, gains = manifest.model.labels, known.gains
    yield from _checked(manifest, standing, gains)
    setting = best_setting(gains)
    remaining = None
    if setting:
        yield _setting_finding(manifest, setting, gains)
    if standing.objects and not standing.enough_data:
        yield from _single_errors(standing, records)
        return
    if not records:
        return
    errors = list(error_findings(standing, known, manifest.model))
    labelled = labelled_classes(manifest)
    if setting and (setting.gain or 0) >= MAJOR_GAIN:
        table = " ".join(setting.flags)
        tried = [record for record in records if table in record.tables]
        remaining = setting, Standing(tried, labels, manifest.threshold, table, labelled=labelled)
    else:
        yield from _likely_faults(manifest, gains)
        other = _other_threshold(gains, best, len(records)) if best else None
        if best and other and not manifest.model.is_classifier:
            is_major = (other.gain or 0) >= max([MAJOR_GAIN, *(f.cost / 2 for f in errors)])
            yield _threshold_finding(manifest, other, best, is_major=is_major)
            if is_major:
                remaining = other, Standing(records, labels, best.threshold, labelled=labelled)
    if remaining:
        opening = f"Even with {' '.join(remaining[0].flags)}:"
        # A larger input gives the same gain as a zoom, so a zoom is no longer a cause. Rotation
        # and lighting still are.
        causes = [cause for cause in known.causes if not str(cause.edit).startswith("zoom")]
        errors = [
            replace(
                finding,
                text=f"{opening} {finding.text[0].lower()}{finding.text[1:]}",
                boxes=None,
                cost=min(finding.cost, 0.8),
            )
            for finding in error_findings(
                remaining[1], replace(known, causes=causes), manifest.model
            )
        ]
    yield from errors


def _single_errors(
    standing: Standing, records: Sequence[Record[DiagnosisPayload]]
) -> Iterator[Finding]:
    """Yield a finding for each of a few errors, when there are too few to show a pattern."""
    by_image = {record.image: record for record in records}

    def case_of(error: Error) -> Case | None:
        return by_image[error.image.id].payload.cases.get(error.key)

    ranked = sorted(standing.errors, key=lambda e: (case_of(e) is None, e.truth is None))
    for rank, error in enumerate(ranked[:_SINGLE_ERRORS]):
        title, what = described(error)
        case = case_of(error)
        trouble = standing.label_faults.trouble_of(error)
        found, action = cause_and_action(case) if case else ("", "")
        yield Finding(
            kind=trouble,
            severity="warn" if error.truth else "note",
            text=f"{by_image[error.image.id].file}: {title}. {what} {found}".strip(),
            action=action or "Diagnose more labelled images, to see whether this is common.",
            classes=list(dict.fromkeys(error.labels)),
            figures={"errors": 1},
            cost=0.3 / (1 + rank),
            boxes={TROUBLE: trouble},
        )


def _setting_finding(manifest: Manifest, setting: Gain, gains: Sequence[Gain]) -> Finding:
    """Return the finding that advises the best setting, and names any others that help."""
    advised = [gain for gain in best_of_each_kind(gains) if gain.is_setting]
    text = f"{_FAULTS[advised[0].kind]}: with {' '.join(setting.flags)}, {effect(setting)}."
    if others := [g for g in advised if g.flags[0] not in setting.flags]:
        alone = [f"{' '.join(gain.flags)} ({100 * (gain.gain or 0):+.1f})" for gain in others]
        text += f" Alone, {names_in_words(alone)} also helps."
    gain = setting.gain or 0
    return Finding(
        kind="setting",
        severity="stop" if gain >= max(MAJOR_GAIN, (setting.value or 0) / 4) else "warn",
        text=text,
        action=f"{instruction(setting)}, wherever it runs.",
        command=_command(manifest, setting.flags),
        figures={
            "gain": gain,
            "low": setting.low,
            "high": setting.high,
            "ap_gain": setting.ap_gain,
        },
        cost=1 if gain >= _FIRST else gain,
        boxes={FOUND_WITH: " ".join(setting.flags)},
    )


def _likely_faults(manifest: Manifest, gains: Sequence[Gain]) -> Iterator[Finding]:
    """Yield a warning if swapping the colour channels seems to help, though not significantly.

    A correctly set up model gets worse with swapped channels, so even an uncertain gain is telling.
    """
    for gain in gains:
        if gain.kind == "channels" and not gain.advised and (gain.gain or 0) >= 0.03:
            yield Finding(
                kind="setting",
                severity="warn",
                text=(
                    "It may get its colour channels swapped, BGR for RGB: with "
                    f"{' '.join(gain.flags)}, {effect(gain)}. That could still be chance."
                ),
                action=(
                    "Check which order it was trained on before anything else. If it is the "
                    f"other, use {' '.join(gain.flags)}."
                ),
                command=_command(manifest, gain.flags),
                figures={"gain": gain.gain, "low": gain.low, "high": gain.high},
                cost=0.95,
                boxes={FOUND_WITH: " ".join(gain.flags)},
            )


def _other_threshold(gains: Sequence[Gain], best: BestThreshold, images: int) -> Gain | None:
    """Return the gain of the best threshold, if it is significant and worth a change.

    Trying a threshold costs no forward pass, so it is judged even when no trial was asked for.
    """
    if tried := next((gain for gain in gains if gain.kind == "threshold"), None):
        return tried if tried.advised else None
    sure = best.p_value * (len(gains) + 1) <= ALPHA and (best.gain.mean or 0) >= 0.005
    return threshold_gain(best, images) if sure else None


def _threshold_finding(
    manifest: Manifest, gain: Gain, best: BestThreshold, *, is_major: bool
) -> Finding:
    """Return the finding that the confidence threshold is too low or too high."""
    fault = (
        "too low, which lets false alarms through"
        if best.threshold > manifest.threshold
        else "too high, which hides objects that it sees"
    )
    return Finding(
        kind="threshold",
        severity="warn" if (gain.gain or 0) >= 0.03 else "note",
        text=(
            f"The threshold of {manifest.threshold:g} is {fault}: at {best.threshold:g}, "
            f"{effect(gain, best)}."
        ),
        action=f"Use {' '.join(gain.flags)}, if a miss and a false alarm cost you about the same.",
        command=_command(manifest, gain.flags),
        figures={
            "threshold": best.threshold,
            "gain": gain.gain,
            "low": gain.low,
            "high": gain.high,
        },
        cost=0.92 if is_major else gain.gain or 0,
        boxes={TROUBLE: "false-alarms"}
        if best.threshold > manifest.threshold
        else NOT_FOUND | {"miss": "under the threshold"},
    )


def class_threshold_findings(
    thresholds: Mapping[str, BestThreshold], standing: Standing
) -> Iterator[Finding]:
    """Yield a note on the classes that do better with a threshold of their own, if any."""
    if thresholds:
        counts = {label: standing.groups.classes[label].objects for label in thresholds}
        words = [
            f"{best.threshold:g} for {label} (F1 {100 * (best.gain.mean or 0):+.0f})"
            for label, best in thresholds.items()
        ]
        yield Finding(
            kind="class-thresholds",
            severity="note",
            text=f"Some classes do better at a threshold of their own: {names_in_words(words)}.",
            action="Filter its boxes by class, with those thresholds.",
            classes=list(thresholds),
            figures={label: best.threshold for label, best in thresholds.items()},
            cost=sum(counts[c] * (best.gain.mean or 0) for c, best in thresholds.items())
            / standing.objects,
        )


def _command(manifest: Manifest, flags: Sequence[str]) -> str | None:
    """Return the command that diagnoses the model again with these flags, in a new folder."""
    return run_command(manifest, [*flags, "--out", f"{manifest.given.out or 'run'}-tuned"])


def _checked(manifest: Manifest, standing: Standing, gains: Sequence[Gain]) -> Iterator[Checked]:
    """Yield what the diagnosis ruled out, and what it could not test."""
    if standing.objects and not standing.enough_data:
        needed = f"{LEAST_OBJECTS} objects in {counted(LEAST_IMAGES, 'image')}"
        yield not_tested("errors", f"what it fails on in general, which takes {needed}.")
    if manifest.model.is_predictions:
        text = (
            "other input sizes, tiles and NMS, the causes of errors, and their maps. Give "
            "--model in place of --predictions for those."
        )
        yield not_tested("model", text)
    elif not (tried := [gain for gain in gains if gain.is_setting and not gain.skipped]):
        text = "other settings. --trials all measures those that this model can take."
        yield not_tested("settings", text)
    elif not best_setting(gains) and not any(_likely_faults(manifest, gains)):
        yield from _settings_checked(tried, standing)
    images = min(len(standing.board.images), MAX_IMAGES)
    if cut_short := [g for g in gains if g.is_setting and 0 < g.images < images and not g.dropped]:
        kinds = ",".join(dict.fromkeys(gain.kind for gain in cut_short if gain.kind != TOGETHER))
        text = (
            f"other settings on all {images:,} images, since their trials have run on only "
            f"{min(gain.images for gain in cut_short):,}. --trials {kinds or 'all'} finishes them."
        )
        yield not_tested("settings", text)
    yield not_tested("audit", "shortcuts and field conditions. Run detexplain audit.")


def _settings_checked(tried: Sequence[Gain], standing: Standing) -> Iterator[Checked]:
    """Yield the settings for which a large gain is ruled out, and those with too few images."""
    by_flag: dict[str, list[Verdict]] = defaultdict(list)
    for gain in tried:
        highs = [1 if high is None else high for high in (gain.high, gain.f1_gain.high)]
        units = min(gain.images, standing.board.units)
        enough = standing.enough_data and units >= _LEAST_SCENES
        largest = Effect(gain.gain or 0, gain.low or 0, max(highs), units if enough else 0)
        by_flag[gain.flags[0]].append(judge(largest, MAJOR_GAIN))
    clear = [flag for flag, verdicts in by_flag.items() if all(v.is_ruled_out for v in verdicts)]
    points = f"{100 * MAJOR_GAIN:.0f} points of AP50, or of F1 at your threshold"
    if clear:
        verdicts = [verdict for flag in clear for verdict in by_flag[flag]]
        images = counted(min(verdict.effect.units for verdict in verdicts), "image")
        text = f"no other {names_in_words(clear, 6, 'or')} gains {points}, on {images} or more."
        yield passed("settings", verdicts, text)
    if unclear := [flag for flag in by_flag if flag not in clear]:
        text = (
            f"whether another {names_in_words(unclear, 6, 'or')} gains {points}. More images, of "
            "different scenes, would settle that."
        )
        yield not_tested("settings", text)
