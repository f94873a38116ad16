"""A field study's summary, from its tracks and from the results that its plan stored."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from detexplain.findings.finding import Checked, Finding, Picture, not_tested, sorted_results
from detexplain.runs.manifest import Manifest
from detexplain.runs.summary import VerdictSummary
from detexplain.studies.field.advice import TriedChange
from detexplain.studies.field.findings import (
    Steadiness,
    expectation_results,
    marks_results,
    steadiness_of,
    steadiness_results,
)
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.marks import MarkedPrecision, TrackMark, marked_precision
from detexplain.studies.field.tracks import Track
from detexplain.studies.field.training import TestedDifference

DETAIL = "field"  # the key of the stored results in the manifest


class CloserLook(BaseModel):
    """The results that need the model or the files, as the manifest stores them."""

    records: str = ""  # a digest of the frames that they are about
    findings: list[Finding] = []
    checked: list[Checked] = []
    trials: list[TriedChange] = []
    differences: list[TestedDifference] = []
    tiles: dict[str, Picture] = {}  # a picture of some tracks, by their keys
    why_not: list[Picture] = []
    passes: int = 0  # on the labelled images


@dataclass(frozen=True)
class ClassCount:
    label: str
    objects: int  # the tracks that it wins, without those that last only a moment
    brief: int
    boxes: int
    confidence: float  # the median of those boxes
    expected: bool | None  # None without --expect


@dataclass(frozen=True, kw_only=True)
class TrackRow:
    track: str  # its key
    source: str
    first: int
    last: int
    label: str
    labels: dict[str, int]  # the number of its boxes of each class
    boxes: int
    confidence: float  # the mean
    xyxy: list[float]  # its most confident box,
    frame: int  # and that box's frame
    dropouts: int
    class_changes: int
    brief: bool
    still: bool
    mark: str | None
    marked_label: str | None


@dataclass(frozen=True)
class Span:
    """Consecutive frames of a video. A photo is a span of the one frame 0."""

    source: str
    first: int
    last: int
    fps: float | None


@dataclass(frozen=True, kw_only=True)
class FieldSummary(VerdictSummary):
    frames: int  # that were read, with photos among them
    read: list[Span]  # the stretches of video
    empty: list[Span]
    expect: list[str] | None  # empty for --expect none, and None without --expect
    census: list[ClassCount]
    tracks: list[TrackRow]  # the worst first
    steadiness: Steadiness
    trials: list[TriedChange]
    differences: list[TestedDifference]
    precision: MarkedPrecision


def closer_look(manifest: Manifest, footage: Footage) -> CloserLook | None:
    """Return the stored results if they are about exactly these frames."""
    stored = CloserLook.model_validate(manifest.details.get(DETAIL, {}))
    return stored if stored.records == footage.digest else None


def summarize(manifest: Manifest, footage: Footage, marks: Mapping[str, TrackMark]) -> FieldSummary:
    again = not_tested(
        "trials", "what would help, and differences from training. Run the same command again."
    )
    stored = closer_look(manifest, footage) or CloserLook(checked=[again])
    steadiness, precision = (
        steadiness_of(footage),
        marked_precision(footage.tracks, marks, footage.seed),
    )
    results: list[Finding | Checked] = [*stored.findings, *stored.checked]
    if footage.frames:
        results += expectation_results(footage, stored.tiles, stored.why_not)
        results += steadiness_results(footage, steadiness, stored.tiles)
    if footage.tracks and not footage.expect.is_empty_scene:
        results += marks_results(precision)
    findings, checked = sorted_results(results)
    return FieldSummary(
        findings=findings,
        checked=checked,
        passes=sum(record.passes for record in footage.records.values()) + stored.passes,
        frames=footage.frames,
        read=[Span(s.name, s.start, s.numbers[-1], s.fps) for s in footage.stretches if s.fps],
        empty=[Span(s.name, span[0], span[-1], s.fps) for s, span in footage.empty_spans()],
        expect=list(footage.expect.classes) if footage.expect.words else None,
        census=_census(footage),
        tracks=[_row(track, marks.get(track.key)) for track in footage.worst_first],
        steadiness=steadiness,
        trials=stored.trials,
        differences=stored.differences,
        precision=precision,
    )


def _census(footage: Footage) -> list[ClassCount]:
    """Count each class that was found or expected, the one with most boxes first."""
    confidences: dict[str, list[float]] = {label: [] for label in footage.expect.classes}
    for track in footage.tracks:
        for label, confidence in zip(track.labels, track.confidences, strict=True):
            confidences.setdefault(label, []).append(confidence)
    tracks = Counter((track.label, track.is_brief) for track in footage.tracks)
    return [
        ClassCount(
            label,
            tracks[label, False],
            tracks[label, True],
            len(values),
            round(float(np.median(values or 0)), 3),
            footage.expect.allows(label) if footage.expect.words else None,
        )
        for label, values in sorted(confidences.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    ]


def _row(track: Track, mark: TrackMark | None) -> TrackRow:
    return TrackRow(
        track=track.key,
        source=track.stretch.name,
        first=track.numbers[0],
        last=track.numbers[-1],
        label=track.label,
        labels=dict(Counter(track.labels)),
        boxes=len(track.numbers),
        confidence=round(float(np.mean(track.confidences)), 3),
        xyxy=track.xyxy[track.best].round(1).tolist(),
        frame=track.numbers[track.best],
        dropouts=len(track.gaps),
        class_changes=track.class_changes,
        brief=track.is_brief,
        still=track.is_still,
        mark=mark.verdict if mark else None,
        marked_label=mark.label if mark else None,
    )
