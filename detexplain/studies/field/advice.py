"""Judging the changes that were tried on the field's frames, with no labels to score them by.

The count of boxes ranks changes only roughly, so a change is advised only if it at least doubles
that count, and does so in stretch after stretch.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.boxes import MATCH_IOU, area, iou, overlap
from detexplain.core.detections import DetectionTable
from detexplain.experiment.effect import judge, paired_effect
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Finding, Picture, names_in_words
from detexplain.runs.commands import run_command
from detexplain.runs.folder import RunFolder
from detexplain.runs.manifest import Manifest
from detexplain.stats.exact import ALPHA
from detexplain.studies.field.changes import FrameChange
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.payload import FieldPayload, FrameAt, trial_table
from detexplain.studies.field.pictures import frame_evidence
from detexplain.studies.field.tracks import one_for_each_object
from detexplain.viz.outlines import PREDICTED, REGION, TRUE

TRIED_FRAMES = 32
_INSIDE = 0.8  # a box with this share inside a larger one is mostly a part of the same object
_LEAST_FACTOR = 2  # on the count
# A turned frame makes a model see things. Without --expect, those can't be told from real objects.
_LEAST_FACTOR_OF_TURN = 5
_LEAST_SHARE = 0.25  # of the tried frames, that must gain a box, less those that lose one
_GRAVE_FACTOR = 5
_NEARLY_AS_GOOD = 0.5  # of the best gain. Among such changes, the cheapest is advised
_ACTIONS = {
    "turn": "Mount the camera that way, or turn its frames before the model gets them.",
    "light": "Give the scene more light, or brighten the frames before the model gets them.",
}


@dataclass(frozen=True, kw_only=True)
class TriedChange:
    """What one change did on the tried frames. Its fields are JSON keys of the summary."""

    kind: str
    name: str
    flags: Sequence[str]
    frames: int
    before: int  # the boxes that count, as the model is run now
    after: int
    added: int
    removed: int
    pixels: float
    helps: bool  # whether the gain is large, and beyond chance
    advised: bool = False


def _counted(footage: Footage, table: DetectionTable) -> DetectionTable:
    """Return the boxes of expected classes, without those that lie inside another."""
    boxes = one_for_each_object(table)
    boxes = boxes[np.array([footage.expect.allows(footage.labels[c]) for c in boxes.classes], bool)]
    areas = area(boxes.xyxy)
    is_inside = (overlap(boxes.xyxy, boxes.xyxy) >= _INSIDE * areas[:, None]) & (
        areas > areas[:, None]
    )
    return boxes[~(is_inside & (boxes.classes == boxes.classes[:, None])).any(axis=1)]


def _unmatched(boxes: DetectionTable, others: DetectionTable) -> DetectionTable:
    """Return the boxes that the others lack."""
    is_same = (iou(boxes.xyxy, others.xyxy) >= MATCH_IOU) & (
        boxes.classes[:, None] == others.classes
    )
    return boxes[~is_same.any(axis=1)]


def _both(footage: Footage, frame: FrameAt, name: str) -> tuple[DetectionTable, DetectionTable]:
    """Return a frame's boxes over the threshold: as the model is run now, and under a change."""
    changed = footage.records[frame.record].tables[trial_table(name, frame.number)]
    return frame.boxes.above(footage.threshold), changed


def judge_changes(
    footage: Footage, frames: Sequence[FrameAt], changes: Sequence[FrameChange]
) -> list[TriedChange]:
    """Return what each change did, with at most one of them advised."""
    rows = []
    for change in changes:
        is_risky = change.kind == "turn" and not footage.expect.classes
        factor = _LEAST_FACTOR_OF_TURN if is_risky else _LEAST_FACTOR
        pairs = [_both(footage, frame, change.name) for frame in frames]
        before, after = np.array(
            [[len(_counted(footage, side)) for side in pair] for pair in pairs]
        ).T
        verdict = judge(
            paired_effect(after > before, after < before), _LEAST_SHARE, level=ALPHA / len(changes)
        )
        rows.append(
            TriedChange(
                kind=change.kind,
                name=change.name,
                flags=change.flags,
                frames=len(frames),
                before=int(before.sum()),
                after=int(after.sum()),
                added=sum(len(_unmatched(new, old)) for old, new in pairs),
                removed=sum(len(_unmatched(old, new)) for old, new in pairs),
                pixels=change.pixels,
                helps=bool(verdict.is_present and after.sum() >= factor * before.sum()),
            )
        )
    most = max((row.after - row.before for row in rows if row.helps), default=0)
    good = [row for row in rows if row.helps and row.after - row.before >= _NEARLY_AS_GOOD * most]
    # A smaller input is no cheaper to try, and a setting is easier than an edit of the frames.
    best = min(good, key=lambda row: (max(row.pixels, 1), not row.flags, -row.after), default=None)
    return [replace(row, advised=row is best) for row in rows]


def setting_finding(
    footage: Footage,
    frames: Sequence[FrameAt],
    change: TriedChange,
    manifest: Manifest,
    folder: RunFolder[FieldPayload],
    evidence: Evidence,
) -> Finding:
    """Return the finding for the advised change, with the boxes that it adds and removes."""
    pairs = {frame: _both(footage, frame, change.name) for frame in frames}
    gained = Counter(
        footage.labels[index]
        for old, new in pairs.values()
        for index in _unmatched(_counted(footage, new), old).classes
    )
    labels = [label for label, _ in gained.most_common(3)]
    text = (
        f"With {change.name}, it finds {change.after:,} boxes in {change.frames} "
        f"{footage.unit}s, and {f'only {change.before:,}' if change.before else 'none'} as it is "
        f"run now. The change adds {change.added:,} boxes, mostly {names_in_words(labels)}, and "
        f"removes {change.removed or 'none'}."
    )
    action = _ACTIONS.get(
        change.kind, f"Run the model with {change.name}, here and where you use it."
    )
    is_grave = change.after >= _GRAVE_FACTOR * change.before and footage.expect.classes
    pictures: list[Picture] = []
    for frame in sorted(pairs, key=lambda frame: len(pairs[frame][0]) - len(pairs[frame][1]))[:2]:
        old, new = pairs[frame]
        now = [(xyxy, PREDICTED) for xyxy in old.xyxy] + [
            (xyxy, REGION) for xyxy in _unmatched(old, new).xyxy
        ]
        then = [(xyxy, PREDICTED) for xyxy in new.xyxy] + [
            (xyxy, TRUE) for xyxy in _unmatched(new, old).xyxy
        ]
        removed = ". Pink boxes are removed" if len(_unmatched(old, new)) else ""
        pictures += frame_evidence(folder, evidence, frame, f"As it is run now{removed}", now)
        pictures += frame_evidence(
            folder, evidence, frame, f"With {change.name}. Green boxes are added", then
        )
    return Finding(
        kind="setting",
        severity="stop" if is_grave else "warn",
        text=text,
        action=f"See that the added boxes are right. {action}",
        command=run_command(
            manifest, [*change.flags, "--out", f"{manifest.given.out}-{change.kind}"]
        )
        if change.flags
        else None,
        classes=labels,
        figures={
            "change": change.name,
            "before": change.before,
            "after": change.after,
            "frames": change.frames,
        },
        cost=0.96,  # a wrong setting is the cause of what the tracks show
        pictures=pictures,
    )
