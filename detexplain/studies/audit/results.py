"""An audit's run folder, for reading."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import pyarrow as pa

from detexplain.data.account import counted
from detexplain.data.dataset import Sample
from detexplain.data_checks.study import current_facts, data_results
from detexplain.evaluation.groups import can_be_judged
from detexplain.evaluation.overview import overview_of
from detexplain.evaluation.scoreboard import Scoreboard, accuracy
from detexplain.findings.finding import SEVERITIES, Checked, Finding, names_in_words, verdict_keys
from detexplain.io.archive import Json
from detexplain.io.files import PathLike
from detexplain.io.tables import record_batch
from detexplain.report.findings import checked_section, findings_section, more_findings_section
from detexplain.report.gallery import Gallery
from detexplain.report.sections import Chart, Panel, Section, score
from detexplain.runs.notes import closing_sections, headline_notes
from detexplain.runs.record import Record, records_digest
from detexplain.runs.run import Run
from detexplain.stats.bootstrap import Resamples
from detexplain.studies.audit.checks.conditions import CONDITIONS, rounded
from detexplain.studies.audit.checks.limits import LOST
from detexplain.studies.audit.gallery import HARDLY_FOUND, missed_gallery
from detexplain.studies.audit.payload import AuditPayload
from detexplain.studies.audit.table import ALARMS, CHECKS, DATA, CheckResult

_SCHEMA = pa.schema(
    dict.fromkeys(("kind", "severity", "file", "caption", "picture"), pa.string())
    | dict.fromkeys(("x0", "y0", "x1", "y1"), pa.float64())
)
_HARDLY = 0.15  # a recall
_VERDICTS = {
    "stop": "Don't trust this model yet.",
    "warn": "It has weaknesses that you should know of.",
    "note": "Nothing grave was found in what was checked.",
}


class Audit(Run[AuditPayload]):
    """`boxes` has a row for each picture of each finding."""

    payload = AuditPayload

    def __init__(
        self, path: PathLike, chosen: Sequence[Sample] | None = None, fail_on: str | None = None
    ) -> None:
        super().__init__(path, chosen)
        self._fail_on = fail_on

    @property
    def rejected(self) -> bool:
        grave = SEVERITIES[: SEVERITIES.index(self._fail_on) + 1] if self._fail_on else ()
        return any(finding["severity"] in grave for finding in self.summary["findings"])

    def summarize(self, finished: Iterator[Record[AuditPayload]]) -> tuple[Json, pa.Table]:
        manifest, records = self.manifest, list(finished)
        board = Scoreboard([record.scored(manifest.model.labels) for record in records])
        stored = {
            name: CheckResult.model_validate(manifest.details[name])
            for name in (ALARMS, *CHECKS)
            if name in manifest.details
        }
        now = "", records_digest(records)
        current = {name: result for name, result in stored.items() if result.records in now}
        results: list[Finding | Checked] = []
        for result in current.values():
            results += [*result.findings, *result.checked]
        results += _blind_spots(board, manifest.threshold)
        asked = {name for request in manifest.requests for name in request["checks"]}
        if DATA in asked:
            results += data_results(manifest, records, board, alarms_measured=ALARMS in current)
        for name in (DATA, *CHECKS):
            if name not in asked:
                results.append(Checked(name, "not tested", f"{name}, which --checks left out."))
            elif name != DATA and name not in current:
                results.append(
                    Checked(
                        name,
                        "not tested",
                        f"{name}, on the data as it is now. Run the audit again.",
                    )
                )
        if ALARMS not in current and not manifest.model.is_classifier:
            results.append(
                Checked(
                    "background-alarms",
                    "not tested",
                    "false alarms on empty scenes. Give a folder of them as --backgrounds.",
                )
            )
        facts = current_facts(manifest, records)
        summary = (
            verdict_keys(results)
            | overview_of(board, manifest.threshold, Resamples(board.units)).as_json()
        )
        if manifest.model.is_classifier:
            summary |= accuracy(board.images) or {}
        summary |= {
            "passes": sum(r.passes for r in records) + sum(c.passes for c in stored.values()),
            "limits": [asdict(limit) for result in current.values() for limit in result.limits],
            "twins": [leak.model_dump() for leak in facts.leakage.leaks]
            if facts and facts.leakage
            else [],
        }
        return summary, pa.Table.from_batches([record_batch(_rows(summary), _SCHEMA)])

    def sections(self) -> list[Section]:
        summary = self.summary
        parts = more_findings_section(summary), checked_section(summary), _limits(summary)
        details = (section for section in parts if not section.is_empty)
        first = findings_section(summary, _opening(summary), _verdict(summary))
        return [first, *details, *closing_sections(summary)]

    def gallery(self) -> Gallery:
        return missed_gallery(self)


def _blind_spots(board: Scoreboard, threshold: float) -> Iterator[Finding]:
    """The checks start from what the model finds, so they would pass over these in silence."""
    blind = {}
    for label in board.classes:
        found, objects = board.recall_counts(threshold, chosen := board.object_class == label)
        if can_be_judged(board, chosen) and found.sum() < _HARDLY * objects.sum():
            blind[label] = int(found.sum()), int(objects.sum())
    if blind:
        worst = sorted(blind, key=lambda label: blind[label][0] - blind[label][1])
        counts = ["{} ({:,} of {:,})".format(label, *blind[label]) for label in worst]
        missed = sum(objects - found for found, objects in blind.values())
        yield Finding(
            kind="weak-class",
            severity="warn",
            text=(
                f"At confidence {threshold:g} it finds hardly any "
                f"{names_in_words(counts, last='or')}."
            ),
            action="Run detexplain diagnose on the same data, which says why.",
            classes=worst,
            figures={"missed": missed},
            boxes=HARDLY_FOUND,
            cost=0.15 + missed / len(board.found_at) / 5,
        )


def _rows(summary: Json) -> Iterator[Json]:
    for finding in summary["findings"]:
        for picture in finding["pictures"]:
            yield (
                {key: finding[key] for key in ("kind", "severity")}
                | {
                    "file": picture["image"],
                    "caption": picture["caption"],
                    "picture": picture["file"],
                }
                | dict(zip(("x0", "y0", "x1", "y1"), picture["crop"] or (), strict=False))
            )


def _opening(summary: Json) -> str:
    text = f"{summary['model']} on {counted(summary['images'], 'image')}"
    if "accuracy" in summary:
        text += f": accuracy {summary['accuracy']:.1%}"
    elif summary["ap50"] is not None:
        text += f": AP50 {score(summary, 'ap50')}"
    elif summary["images"]:
        text += " with no labels, so its own confident boxes stand in for them"
    return f"{text}. {_verdict(summary)}"


def _verdict(summary: Json) -> str:
    gravest = summary["findings"][0]["severity"] if summary["findings"] else "note"
    return " ".join([_VERDICTS[gravest], *headline_notes(summary)])


def _limits(summary: Json) -> Section:
    conditions, panels = {condition.name: condition for condition in CONDITIONS}, []
    for limit in summary["limits"]:
        condition = conditions[limit["condition"]]
        ticks = [f"{strength:g}" for strength in (condition.none, *limit["strengths"])]
        x = [level / (len(ticks) - 1) for level in range(len(ticks))]
        lines = {"share lost": [0, *limit["lost"]], "a fifth": [LOST] * len(x)}
        text = limit["text"][0].upper() + limit["text"][1:]
        if limit["limit"] is not None:
            ends = sorted(end for end in (limit["low"], limit["high"]) if end is not None)
            words = [*map(rounded, ends), "beyond what was tried"]
            text += f" (95% interval: {words[0]} to {words[1]})"
        chart = Chart(
            f"{text}.",
            condition.phrase.format("x"),
            x,
            lines,
            ticks=dict(zip(x, ticks, strict=True)),
        )
        panels.append(Panel(condition.name.capitalize(), chart, limit["pictures"]))
    return Section(
        "Limits",
        "Of the objects that it finds steadily.",
        panels=panels,
        tab="Limits",
        in_terminal=False,
    )
