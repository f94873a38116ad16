"""Reading a field study's run folder, and putting it into words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from detexplain.core.errors import InputError
from detexplain.data.account import counted
from detexplain.data.dataset import Sample
from detexplain.findings.finding import is_as_grave, names_in_words
from detexplain.io.files import PathLike, sha256
from detexplain.io.tables import record_batch
from detexplain.io.video import read_frame
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.gallery import Gallery
from detexplain.report.sections import DATA, Cell, Heading, Section, count
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.gallery import EXAMPLES, RANDOM, TrackGallery
from detexplain.studies.field.marks import read_marks
from detexplain.studies.field.payload import FieldPayload, clock
from detexplain.studies.field.summary import FieldSummary, Span, closer_look, summarize

_SCHEMA = pa.schema(
    {"source": pa.string(), "frame": pa.int64(), "track": pa.string(), "label": pa.string()}
    | dict.fromkeys(("confidence", "x0", "y0", "x1", "y1"), pa.float64())
)


class FieldRun(Run[FieldPayload, FieldSummary]):
    """A field study's results. `boxes` has a row for each box of each track."""

    payload = FieldPayload

    def __init__(
        self, path: PathLike, chosen: Sequence[Sample] | None = None, fail_on: str | None = None
    ) -> None:
        super().__init__(path, chosen)
        self._fail_on = fail_on
        self._checksums: dict[Path, str] = {}

    @property
    def rejected(self) -> bool:
        """Whether a finding is as grave as `fail_on`, or no frame could be read."""
        is_unread = self._fail_on is not None and not self.results.frames
        return is_unread or is_as_grave(self.results.findings, self._fail_on)

    @property
    def title(self) -> str:
        return f"{self.manifest.model.name} in the field"

    @cached_property
    def footage(self) -> Footage:
        return Footage(self.manifest, self.folder.records())

    def summarize(self, records: Iterator[Record[FieldPayload]]) -> tuple[FieldSummary, pa.Table]:
        self.footage = footage = Footage(self.manifest, records)
        rows = (
            dict(
                zip(
                    _SCHEMA.names,
                    (track.stretch.name, number, track.key, label, confidence, *xyxy.tolist()),
                    strict=True,
                )
            )
            for track in footage.tracks
            for number, label, confidence, xyxy in zip(
                track.numbers, track.labels, track.confidences, track.xyxy, strict=True
            )
        )
        table = pa.Table.from_batches([record_batch(rows, _SCHEMA)])
        return summarize(self.manifest, footage, read_marks(self.path)), table

    def open_image(self, record: Record[FieldPayload]) -> np.ndarray | None:
        return self.open_frame(record, record.payload.start)

    def open_frame(self, record: Record[FieldPayload], number: int) -> np.ndarray | None:
        """Return any frame of a record's video, or None if the file is gone or changed."""
        payload, path = record.payload, Path(self.located(record.path))
        if not payload.fps:
            return super().open_image(record)
        try:
            if path not in self._checksums:
                self._checksums[path] = sha256(path)
            if record.sha256.startswith(self._checksums[path]):
                return read_frame(path, number)
        except (OSError, InputError):
            pass
        return None

    def gallery(self) -> Gallery:
        return TrackGallery(self, self.footage).gallery()

    def heading(self) -> Heading:
        heading = super().heading()
        return replace(
            heading,
            facts={
                **heading.facts,
                "Data": f"{self.manifest.given.images}: {self._what_was_read()}",
            },
        )

    def sections(self) -> list[Section]:
        results = self.results
        verdict = " ".join([_verdict(results), _census_words(results), *headline_notes(self.facts)])
        first = findings_section(
            results.findings, f"{verdict} Read: {self._what_was_read()}.", verdict
        )
        parts = (
            more_findings_section(results.findings),
            _census(results),
            _trials(results),
            checked_section(results.checked),
            _spans("Stretches with nothing", results.empty),
            replace(_spans("Stretches that were read", results.read), tab=DATA, in_terminal=False),
        )
        return [
            first,
            *(part for part in parts if not part.is_empty),
            *closing_sections(self.facts),
        ]

    def page_sections(self) -> list[Section]:
        """Return the sections, with tiles that open the tracks in place of their pictures."""
        stored = closer_look(self.manifest, self.footage)
        tiles = list(stored.tiles.values()) if stored else []
        sections = [
            replace(
                s,
                findings=[
                    replace(f, pictures=[p for p in f.pictures if p not in tiles])
                    for f in s.findings
                ],
            )
            for s in self.sections()
        ]
        if self.footage.tracks:
            is_shown = (
                bool(self.footage.unexpected)
                and self.results.findings[0].kind == "unexpected-class"
            )
            sections[0] = replace(sections[0], boxes=None if is_shown else EXAMPLES)
            text = (
                "Open a track, and mark it as right, as another class or as no object. That needs "
                "detexplain view."
            )
            lines = [
                Cell("Mark the random sample, for a precision that holds for all tracks.", RANDOM)
            ]
            sections.insert(2, Section("Your marks", text, lines=lines))
        return sections

    def _what_was_read(self) -> str:
        results, details = self.results, self.manifest.details
        in_videos = sum(span.last - span.first + 1 for span in results.read)
        total, words = sum(details["videos"].values()), []
        if total and in_videos < total:
            first, *others = results.read
            where = f"from frame {first.first:,} to {first.last:,}"
            if others:
                where = f"in {len(results.read):,} evenly spaced stretches"
            words.append(f"{in_videos:,} of {counted(total, 'frame')}, {where}")
        elif total:
            words.append(f"all {counted(total, 'frame')}")
        if len(details["videos"]) > 1:
            words[0] += f" of {counted(len(details['videos']), 'video')}"
        if photos := details["photos"]:
            read = results.frames - in_videos
            words.append(
                f"{'all' if read == photos else f'{read:,} of'} {counted(photos, 'photo')}"
            )
        return ", and ".join(words)


def _verdict(results: FieldSummary) -> str:
    """Return the headline. Without labels, it can never say that the model is right."""
    if not results.frames:
        return "Nothing could be read."
    if is_as_grave(results.findings, "stop"):
        return "Don't use this model here yet."
    if is_as_grave(results.findings, "warn"):
        return "It has weaknesses here that you should know of."
    return "Nothing grave was seen, but with no labels, what it misses can't be seen."


def _census_words(results: FieldSummary) -> str:
    found = [f"{row.label} ({row.objects:,})" for row in results.census if row.objects]
    if not found:
        return "It finds no object that lasts." if results.tracks else "It finds nothing."
    objects = counted(sum(row.objects for row in results.census), "object")
    return f"It finds {objects}: {names_in_words(found)}."


def _census(results: FieldSummary) -> Section:
    header = ["class", "objects", "brief boxes", "boxes", "median confidence", "expected"]
    rows = [
        [
            row.label,
            count(row.objects, {"class": row.label}),
            f"{row.brief:,}",
            f"{row.boxes:,}",
            f"{row.confidence:.2f}" if row.boxes else "-",
            "yes" if row.expected else "no",
        ]
        for row in results.census
    ]
    has_video, has_expect = bool(results.read), results.expect is not None
    columns = [
        n for n, is_shown in enumerate((1, 1, has_video, has_video, 1, has_expect)) if is_shown
    ]
    text = (
        "An object is one track, under the class with the most confidence over its boxes. One that "
        "is lost for long counts again."
        if has_video
        else ""
    )
    return Section(
        "What it found",
        text,
        [header[n] for n in columns],
        [[row[n] for n in columns] for row in rows],
    )


def _trials(results: FieldSummary) -> Section:
    rows = [
        (
            t.name,
            f"{t.before:,} to {t.after:,}",
            f"{t.added:,}",
            f"{t.removed:,}",
            "advised" if t.advised else "helps too" if t.helps else "",
        )
        for t in results.trials
    ]
    text = (
        f"Each was tried on {results.trials[0].frames if rows else 0} frames or photos. More boxes "
        "may be more false ones, so a change is "
        "advised only if it multiplies the boxes."
    )
    is_advised = any(trial.advised for trial in results.trials)
    text += "" if is_advised else " None does."
    return Section(
        "What would help",
        text,
        ("change", "boxes", "added", "removed", "verdict"),
        rows,
        in_terminal=is_advised,
    )


def _spans(title: str, spans: Sequence[Span]) -> Section:
    rows = [
        (
            span.source,
            f"{span.first:,} to {span.last:,}",
            f"{clock(span.first / span.fps)} to {clock((span.last + 1) / span.fps)}",
        )
        if span.fps
        else (span.source, "-", "-")
        for span in spans
    ]
    return Section(title, "", ("file", "frames", "time"), rows)
