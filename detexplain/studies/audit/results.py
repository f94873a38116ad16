"""Reading an audit's run folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from detexplain.core.errors import InputError
from detexplain.data.account import counted
from detexplain.data.dataset import Sample
from detexplain.data.sources import ImageFile
from detexplain.data_checks.pair_gallery import pair_gallery
from detexplain.evaluation.overview import Overview
from detexplain.findings.finding import Finding, is_as_grave
from detexplain.io.archive import Json
from detexplain.io.files import PathLike, sha256
from detexplain.io.tables import record_batch
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.gallery import Gallery
from detexplain.report.sections import Chart, Panel, Section, score
from detexplain.runs.folder import RunFolder
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.runs.record import Payload, Record
from detexplain.runs.run import Run
from detexplain.studies.audit import alarms
from detexplain.studies.audit.checks.condition_trials import LOST
from detexplain.studies.audit.checks.conditions import CONDITIONS, rounded
from detexplain.studies.audit.checks.limits import Limit
from detexplain.studies.audit.gallery import missed_gallery
from detexplain.studies.audit.summary import AuditSummary, summarize
from detexplain.studies.audit.table import CHECKS

_SCHEMA = pa.schema(
    dict.fromkeys(("kind", "severity", "file", "caption", "picture"), pa.string())
    | dict.fromkeys(("x0", "y0", "x1", "y1"), pa.float64())
)


class Audit(Run[Payload, AuditSummary]):
    """An audit's results. `boxes` has a row for each picture of each finding."""

    payload = Payload

    def __init__(
        self, path: PathLike, chosen: Sequence[Sample] | None = None, fail_on: str | None = None
    ) -> None:
        super().__init__(path, chosen)
        self._fail_on = fail_on

    @property
    def rejected(self) -> bool:
        """Return whether the model fails the `fail_on` gate, if one was given.

        It fails if a finding is at least that severe, or if no test of the model could be made.
        """
        is_untested = self._fail_on is not None and self.results.model_tested is False
        return is_untested or is_as_grave(self.results.findings, self._fail_on)

    @property
    def overview(self) -> Overview:
        return self.results.overview

    def summarize(self, records: Iterator[Record[Payload]]) -> tuple[AuditSummary, pa.Table]:
        results = summarize(self.manifest, records)
        return results, pa.Table.from_batches([record_batch(_rows(results.findings), _SCHEMA)])

    def study_notes(self, results: AuditSummary) -> list[str]:
        return results.scene_notes

    def sections(self) -> list[Section]:
        results = self.results
        verdict = " ".join([_verdict(results), *headline_notes(self.facts)])
        first = findings_section(results.findings, f"{verdict} {self._figures()}", verdict)
        parts = (
            more_findings_section(results.findings),
            checked_section(results.checked),
            _limits(results.limits),
        )
        details = (section for section in parts if not section.is_empty)
        return [first, *details, *closing_sections(self.facts)]

    def gallery(self) -> Gallery:
        findings = self.results.findings
        return missed_gallery(self, findings).plus(pair_gallery(self, findings))

    def unchanged_file(self, record: Record[Payload]) -> Path | None:
        """Return the path of a record's image, or None if the file is gone or has changed."""
        path = Path(self.located(record.path))
        return path if path.is_file() and sha256(path) == record.sha256 else None

    def background_records(self) -> list[Record[Payload]]:
        """Return the records of the photos that were given as --backgrounds."""
        records = RunFolder(self.path / alarms.FOLDER, Payload).records()
        return [record for record in records if record.detections is not None]

    def alarming_scenes(self) -> list[Sample]:
        """Return the background photos in which the model raised a false alarm."""
        scenes = []
        for record in self.background_records():
            if record.detections and len(record.detections.above(self.manifest.threshold)):
                if (path := self.unchanged_file(record)) is None:
                    raise InputError(
                        f"{record.path} is gone, or is no longer the file that {self.path} read. "
                        "Put it back, or audit again."
                    )
                scenes.append(Sample(record.image, record.file, ImageFile(path), record.size, ()))
        return scenes

    def _figures(self) -> str:
        """Return a sentence with the model's overall score, or say that there are no labels."""
        results = self.results
        text = f"{self.facts.model} on {counted(self.facts.images, 'image')}"
        if results.accuracy is not None:
            return f"{text}: accuracy {results.accuracy:.1%}."
        if results.overview.ap50.mean is not None:
            return f"{text}: AP50 {score(results.overview.ap50)}."
        return (
            f"{text} with no labels. Its own confident boxes stand in for them, so nothing here "
            "says whether those are right. To find that out, use detexplain field."
        )


def _verdict(results: AuditSummary) -> str:
    """Return the headline, which reassures only as far as the model was really tested."""
    if is_as_grave(results.findings, "stop"):
        return "Don't trust this model yet."
    if results.model_tested is False:
        return "This audit can't vouch for the model: none of its tests could be made on this data."
    is_open = any(c.status == "not tested" and c.check in CHECKS for c in results.checked)
    if is_as_grave(results.findings, "warn"):
        return "It has weaknesses that you should know of." + (
            " Some checks could not be made." if is_open else ""
        )
    if results.model_tested is None:
        return "Only the data was checked, and not the model."
    if is_open or results.overview.ap50.mean is None:
        return "The tests that could be made found no fault, but others could not be made."
    return "Nothing grave was found in what was checked."


def _rows(findings: Sequence[Finding]) -> Iterator[Json]:
    """Yield a table row for each picture of each finding."""
    for finding in findings:
        for picture in finding.pictures:
            row = {"kind": finding.kind, "severity": finding.severity, "file": picture.image}
            row |= {"caption": picture.caption, "picture": picture.file}
            yield row | dict(zip(("x0", "y0", "x1", "y1"), picture.crop or (), strict=False))


def _limits(limits: Sequence[Limit]) -> Section:
    """Return the section with each condition's curve of lost objects, beside its pictures."""
    conditions = {condition.name: condition for condition in CONDITIONS}
    panels = []
    for limit in limits:
        condition = conditions[limit.condition]
        ticks = [f"{strength:g}" for strength in (condition.none, *limit.strengths)]
        x = [level / (len(ticks) - 1) for level in range(len(ticks))]
        lines = {"share lost": [0, *limit.lost], "a fifth": [LOST] * len(x)}
        text = limit.text[0].upper() + limit.text[1:]
        if limit.limit is not None:
            ends = sorted(end for end in (limit.low, limit.high) if end is not None)
            words = [*map(rounded, ends), "beyond what was tried"]
            text += f" (on this axis, the 95% interval is {words[0]} to {words[1]})"
        axis = condition.phrase.format("x")
        chart = Chart(f"{text}.", axis, x, lines, ticks=dict(zip(x, ticks, strict=True)))
        panels.append(Panel(condition.name.capitalize(), chart, limit.pictures))
    text = "Of the objects that it finds steadily."
    return Section("Limits", text, panels=panels, tab="Limits", in_terminal=False)
