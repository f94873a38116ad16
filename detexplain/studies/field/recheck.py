"""Testing a field run's findings again, with another model on the same frames."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.errors import InputError
from detexplain.data.account import counted
from detexplain.findings.finding import Finding, names_in_words
from detexplain.findings.recheck import Fate, Recheck, Rechecks, counterpart, recheck, repeated
from detexplain.runs.repaired import new_in_training
from detexplain.studies.field.differences import CHECK
from detexplain.studies.field.findings import TROUBLE
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.marks import read_marks
from detexplain.studies.field.payload import FrameAt
from detexplain.studies.field.plan import FieldPlan
from detexplain.studies.field.results import FieldRun
from detexplain.studies.field.settings import FieldSettings

_HARMLESS = 0.2  # the share of lost objects that "gone" rules out, for a difference from training


def recheck_field(
    a: FieldRun, b: FieldRun, out: Path, open_model: Callable[[], Detector], progress: bool
) -> Rechecks:
    """Return the fate of each of A's findings with B's model, on A's own frames.

    If B's run read other frames, or expected other classes, its model is run on A's under `out`.
    """
    notes, passes = [], 0
    checksums = {record.sha256.partition("+")[0] for record in a.footage.records.values()}
    if checksums & new_in_training(b):
        reason = "B was trained on A's footage. Run both models on other footage, and compare that."
        return Rechecks([recheck(finding, "not tested", reason) for finding in a.results.findings])
    again = b
    if (a.footage.digest, a.footage.expect) != (b.footage.digest, b.footage.expect):
        again = FieldPlan(_same_settings(a, b, out / "replay", open_model())).run(progress)
        passes = again.results.passes
        if again.footage.digest != a.footage.digest:
            raise InputError(
                f"{a.manifest.given.images} has changed since {a.path} read it. Run field on it "
                "again."
            )
        notes.append("B's own run is of other frames or classes, so its model was run on A's.")
    notes.append(
        "These are A's own frames. If B was trained on them, test it on other footage too."
    )
    rows = [_fate(finding, a, again) for finding in a.results.findings]
    if a.footage.expect.is_empty_scene and not b.manifest.given.annotations:
        # A repair adds these very frames to training, and only B's training data can show that.
        reason = "B may have been trained on these frames. Give its run --annotations, to be sure."
        rows = [
            replace(row, status="not tested", evidence=f"{row.evidence} {reason}")
            if row.status == "gone"
            else row
            for row in rows
        ]
    return Rechecks(rows, passes, notes, [] if again is b else again.results.findings)


def _same_settings(a: FieldRun, b: FieldRun, out: Path, model: Detector) -> FieldSettings:
    """Return the settings with which B's model reads A's frames."""
    manifest, labelled = a.manifest, b if b.manifest.given.annotations else a
    annotations = labelled.manifest.given.annotations
    has_setting = any(finding.kind == "setting" for finding in a.results.findings)
    return FieldSettings(
        model=model,
        images=Path(a.located(manifest.given.images or "")),
        annotations=annotations and Path(labelled.located(annotations)),
        split=labelled.manifest.given.split,
        class_map=labelled.manifest.details.get("class_map", {}),
        limit=manifest.details.get("most_frames") or manifest.requests[-1]["limit"],
        seed=a.footage.seed,
        expect=a.footage.expect.words,
        trials=("all",) if has_setting else ("none",),
        threshold=b.manifest.threshold,
        out=out,
    )


def _fate(finding: Finding, a: FieldRun, b: FieldRun) -> Recheck:
    """Return what became of one finding. B has read the same frames."""
    results = b.results
    # B's own marks are of other tracks, so A's are judged by B's boxes.
    if finding.kind != "marked-wrong" and (again := counterpart(finding, results.findings)):
        row = next(
            (d for d in results.differences if d.name == finding.figures.get("property")), None
        )
        if row and row.high is not None and row.high < _HARMLESS <= (finding.figures["lost"] or 0):
            return recheck(finding, "gone", f"With B: {again.text}")
        if (
            finding.kind != "nothing-found"
            or again.severity != "note"
            or finding.severity == "note"
        ):
            return repeated(finding, again)
    footage = b.footage
    is_silent = any(f.kind == "nothing-found" and f.severity != "note" for f in results.findings)
    if is_silent:  # a model that finds nothing makes no mistake either, and that is no repair
        return recheck(finding, "not tested", f"B finds next to nothing in these {footage.unit}s.")
    if finding.kind == "marked-wrong":
        return recheck(finding, *_marked_tracks(a, footage))
    found = names_in_words(
        [f"{row.label} ({row.objects:,})" for row in results.census if row.objects]
    )
    seen = f"In the same {counted(footage.frames, footage.unit)}, B finds {found or 'nothing'}."
    if finding.kind == CHECK:
        passes = [
            check for check in results.checked if (check.check, check.status) == (CHECK, "passed")
        ]
        if passes and finding.figures["property"] in passes[0].text:
            return recheck(finding, "gone", f"With B: {passes[0].text}")
        return recheck(
            finding,
            "not tested",
            "Nothing in B's run rules it out. Give it B's training data as --annotations.",
        )
    if finding.kind == "setting":
        tried = [trial for trial in results.trials if trial.name == finding.figures.get("change")]
        if tried and tried[0].helps:
            return recheck(
                finding,
                "still there",
                f"It takes B's boxes from {tried[0].before:,} to {tried[0].after:,}.",
            )
        if tried and tried[0].after >= 2 * max(tried[0].before, 1):
            counts = f"It takes B's boxes from {tried[0].before:,} to {tried[0].after:,}"
            return recheck(finding, "not tested", f"{counts}, in too few frames to be sure.")
        if tried or any(trial.before >= finding.figures["after"] / 2 for trial in results.trials):
            return recheck(finding, "gone", f"B needs no such change. {seen}")
        return recheck(finding, "not tested", "That change was not tried on B. Leave out --trials.")
    if (
        finding.kind == "unsteady"
        and 2 * len(footage.lasting) < len(a.footage.lasting)
        and not footage.expect.is_empty_scene
    ):
        return recheck(finding, "not tested", f"B has under half as many tracks. {seen}")
    if finding.kind == "unsteady":
        seen += f" None {finding.figures[TROUBLE]}."
    return recheck(finding, "gone", seen)


def _marked_tracks(a: FieldRun, footage: Footage) -> tuple[Fate, str]:
    """Return the fate of the tracks that were marked as wrong, from B's boxes at their places."""
    marks = read_marks(a.path)
    wrong = [t for t in a.footage.tracks if t.key in marks and marks[t.key].verdict != "right"]
    stretches = {(stretch.name, stretch.start): stretch for stretch in footage.stretches}
    kept = unknown = 0
    for track in wrong:
        frame = FrameAt(
            stretches[track.stretch.name, track.stretch.start], track.numbers[track.best]
        )
        boxes = frame.boxes.above(footage.threshold)
        on_it = iou(np.array([track.xyxy[track.best]]), boxes.xyxy)[0] >= MATCH_IOU
        labels, mark = [footage.labels[index] for index in boxes.classes[on_it]], marks[track.key]
        if mark.verdict == "no object":
            kept += bool(labels)
        elif not labels or labels[0] == track.label or mark.label not in (None, labels[0]):
            kept += 1
        else:
            unknown += mark.label is None  # B's class is new, but the mark names no true one
    text = (
        f"B is still wrong on {kept:,} of the {counted(len(wrong), 'track')} that you marked as "
        "wrong."
    )
    if 2 * kept > len(wrong):
        return "still there", text
    if unknown:
        text += f" It gives {unknown:,} another class. Name their true class in A's marks."
        return "not tested", text
    return "smaller" if kept else "gone", text
