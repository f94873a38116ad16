"""Comparing two audits or two field runs: what became of each of A's findings, and what is new."""

import pkgutil
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from detexplain.core.errors import InputError
from detexplain.data.account import counted
from detexplain.findings.finding import Finding, is_as_grave, names_in_words, not_tested, ranked
from detexplain.findings.recheck import FATES, Recheck, Rechecks, counterpart, is_new
from detexplain.io.tables import record_batch
from detexplain.report.findings import finding_line
from detexplain.report.sections import Heading, Section
from detexplain.runs.commands import command_flags, run_command
from detexplain.runs.folder import RunFolder
from detexplain.runs.manifest import Invocation, Manifest, ModelInfo
from detexplain.runs.record import Payload, Record
from detexplain.runs.run import Run
from detexplain.runs.setup import working_folder
from detexplain.runs.summary import VerdictSummary
from detexplain.studies.compare.settings import COMPARE, CompareSettings
from detexplain.studies.table import STUDIES

DETAIL = "fates"  # the key of the stored results in the manifest
_SCHEMA = pa.schema(dict.fromkeys(("status", "kind", "severity", "text", "evidence"), pa.string()))


class StoredFates(BaseModel):
    """A comparison's results as its manifest stores them."""

    is_finished: bool = False
    rechecked: list[Recheck] = []
    remaining: list[Finding] = []  # A's findings that are still there, or smaller
    new: list[Finding] = []
    scores: str = ""  # a sentence on both models' AP50
    passes: int = 0


def other_kind(wanted: Manifest, stored: Manifest) -> list[str]:
    """Return a conflict if one comparison is of diagnoses and the other is not."""
    is_same = (DETAIL in wanted.details) == (DETAIL in stored.details)
    return [] if is_same else ["it compares runs of another kind"]


class FindingsPlan:
    """A comparison of two audits or two field runs, which is ready to run."""

    def __init__(self, settings: CompareSettings, a: Run[Any, Any], b: Run[Any, Any]) -> None:
        if settings.explain:
            raise InputError("--explain maps the regressions of two diagnoses. Leave it out here.")
        self._settings, self._a, self._b = settings, a, b
        self._folder = RunFolder(settings.out, Payload)
        names = [run.manifest.given.model or run.manifest.model.name for run in (a, b)]
        self._manifest = Manifest(
            kind=COMPARE.kind,
            model=ModelInfo(
                name=" and ".join(names),
                checksum=f"{a.manifest.model.checksum} {b.manifest.model.checksum}",
                labels=b.manifest.model.labels,
            ),
            annotations=None,
            given=Invocation(
                folder=working_folder(settings.out),
                command=None if settings.models else COMPARE.command,
                settings=command_flags(settings),
            ),
            settings={"threshold": b.manifest.threshold, "threshold_a": a.manifest.threshold},
            details={"names": names, "of": a.manifest.kind, DETAIL: {}, "notes": []}
            | {"runs": [working_folder(settings.out, run.path) for run in (a, b)]},
        )
        # The folder holds no record, so `joined` alone would let other models take it over.
        stored = self._folder.stored_manifest()
        if stored and stored.model.checksum != self._manifest.model.checksum:
            raise InputError(f"{settings.out} holds a run of other models. Use another --out.")
        self._folder.joined(self._manifest, other_kind)

    def describe(self) -> str:
        return f"Findings of A to test again on B's model: {len(self._a.results.findings):,}."

    def run(self, progress: bool) -> "FindingsComparison":
        """Test each of A's findings on B's model, and store their fates with B's new findings."""
        a, b, settings = self._a, self._b, self._settings
        self._folder.join(self._manifest, other_kind)
        if progress:
            print(self.describe(), file=sys.stderr)
        given = settings.models[1] if settings.models else None
        recheck = pkgutil.resolve_name(str(STUDIES[a.manifest.kind].recheck))
        rechecks: Rechecks = recheck(a, b, settings.out, lambda: b.open_model(given), progress)
        pairs = list(zip(a.results.findings, rechecks.rows, strict=True))
        remaining = [(f, row) for f, row in pairs if row.status in ("still there", "smaller")]
        known = [old for old, _ in remaining]
        new = [finding for finding in b.results.findings if is_new(finding, known)]
        new += [replace(f, pictures=()) for f in rechecks.also_found if is_new(f, known + new)]
        stored = StoredFates(
            is_finished=True,
            rechecked=rechecks.rows,
            remaining=[_as_it_is_now(finding, row, b) for finding, row in remaining],
            new=[replace(finding, boxes=None, tests=None) for finding in new],
            scores=_scores(a, b),
            passes=rechecks.passes,
        )
        shutil.rmtree(settings.out / "evidence", ignore_errors=True)
        if (b.path / "evidence").is_dir():
            shutil.copytree(b.path / "evidence", settings.out / "evidence")
        self._folder.store_detail("notes", rechecks.notes)
        self._folder.store_detail(DETAIL, stored.model_dump(mode="json"))
        return FindingsComparison(settings.out)


def _as_it_is_now(finding: Finding, row: Recheck, b: Run[Any, Any]) -> Finding:
    """Return B's own form of a finding that remains, or else A's with what the replay showed."""
    if own := counterpart(finding, b.results.findings):
        return replace(own, boxes=None, tests=None)
    return replace(finding, text=row.evidence, pictures=(), boxes=None, tests=None, command=None)


def _scores(a: Run[Any, Any], b: Run[Any, Any]) -> str:
    """Return a sentence with both models' AP50, and with the reason if they can't be compared."""
    if not (a.overview and b.overview):
        return ""
    before, after = a.overview.ap50.mean, b.overview.ap50.mean
    if before is None or after is None:
        return ""
    text = f"AP50 is {100 * before:.1f} for A and {100 * after:.1f} for B, each on its own images."
    leak = next((finding for finding in a.results.findings if finding.kind == "leakage"), None)
    has_ended = any((c.check, c.status) == ("leakage", "passed") for c in b.results.checked)
    if after < before and leak and has_ended:
        return f"{text} {_beside_a_leak(leak, before, after)}"
    if a.manifest.annotations != b.manifest.annotations:
        return f"{text} Those differ, so the two scores don't rank the models."
    return f"{text} To see whether that is beyond chance, compare two diagnoses."


def _beside_a_leak(leak: Finding, before: float, after: float) -> str:
    """Say how far A's leak explains the fall in AP50 from A's score to B's."""
    fair = leak.figures.get("ap50_without")
    if fair is None and leak.severity == "stop":
        return (
            "That shows no regression: so many of A's images have a near-duplicate in training "
            "that its score means little. B's is the one to expect in use."
        )
    if fair is not None and fair - after <= (before - after) / 3:
        return (
            f"A's leak explains most or all of that fall: A scores {100 * fair:.1f} on its images "
            "that have no near-duplicate in training."
        )
    return (
        "A's near-duplicates don't explain that gap, but the other images may. To see whether B "
        "has lost anything, diagnose both on B's validation images, and compare those runs."
    )


@dataclass(frozen=True, kw_only=True)
class FatesSummary(VerdictSummary):
    """The summary of such a comparison. `findings` has all that B has: old ones and new ones."""

    models: list[str]
    rechecked: list[Recheck]
    new: list[Finding]
    headline: str


class FindingsComparison(Run[Payload, FatesSummary]):
    """A comparison of two audits or field runs. `boxes` has a row for each of A's findings."""

    payload = Payload

    def summarize(self, records: Iterator[Record[Payload]]) -> tuple[FatesSummary, pa.Table]:
        stored = StoredFates.model_validate(self.manifest.details[DETAIL])
        untested = (row for row in stored.rechecked if row.status == "not tested")
        summary = FatesSummary(
            findings=ranked([*(f for f in stored.remaining if f not in stored.new), *stored.new]),
            checked=[not_tested(row.kind, row.evidence, row.classes) for row in untested],
            passes=stored.passes,
            models=self.manifest.details["names"],
            rechecked=stored.rechecked,
            new=stored.new,
            headline=_headline(stored),
        )
        rows = ({name: getattr(row, name) for name in _SCHEMA.names} for row in stored.rechecked)
        return summary, pa.Table.from_batches([record_batch(rows, _SCHEMA)])

    def heading(self) -> Heading:
        of = "audits" if self.manifest.details["of"] == "audit" else "field runs"
        facts = dict(zip("AB", self.results.models, strict=True))
        return Heading(f"Comparison of two {of}", facts, command=run_command(self.manifest))

    def sections(self) -> list[Section]:
        results = self.results
        lines = [
            f"{row.status.upper()} ({row.kind}): {_first_sentence(row.text)} {row.evidence}"
            for row in results.rechecked
        ]
        new = [finding_line(finding) for finding in results.new]
        sections = [
            Section("What became of A's findings", results.headline, lines=lines),
            Section("New with B", "", lines=new, findings=results.new),
            Section("Notes", "", lines=self.facts.notes),
        ]
        return [sections[0], *(section for section in sections[1:] if not section.is_empty)]


def _first_sentence(text: str) -> str:
    first, stop, _ = text.partition(". ")
    return first + stop.strip()


def _headline(stored: StoredFates) -> str:
    """Return the verdict, and the count of each fate. It says nothing of what was not tested."""
    if not stored.is_finished:
        return "This comparison was stopped. The same command finishes it."
    counts = Counter(row.status for row in stored.rechecked)
    fates = [
        f"{counts[f]:,} {'is' if counts[f] == 1 else 'are'} {f}" for f in FATES[::-1] if counts[f]
    ]
    text = "A has no finding."
    if fates:
        text = f"Of A's {counted(counts.total(), 'finding')}, {names_in_words(fates)}."
    text += f" B has {counted(len(stored.new), 'new one')}." if stored.new else " B has no new one."
    if is_as_grave([*stored.remaining, *stored.new], "stop"):
        text = f"Don't trust B yet. {text}"
    return f"{text} {stored.scores}".strip()
