"""Building an audit's summary from its records and the results that its checks stored."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from detexplain.data_checks.broken_model import constant_answers, finds_nothing, swapped_names
from detexplain.data_checks.leakage import Leak
from detexplain.data_checks.study import current_facts, data_results
from detexplain.evaluation.groups import can_be_judged
from detexplain.evaluation.overview import Overview, near_duplicate_note, overview_of
from detexplain.evaluation.scoreboard import Scoreboard, accuracy
from detexplain.findings.finding import Checked, Finding, names_in_words, not_tested, sorted_results
from detexplain.io.archive import Json
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Payload, Record, records_digest, with_groups
from detexplain.runs.summary import VerdictSummary
from detexplain.studies.audit.checks.limits import Limit
from detexplain.studies.audit.gallery import HARDLY_FOUND
from detexplain.studies.audit.table import ALARMS, CHECKS, DATA, CheckResult

HARDLY = 0.15  # a class with a lower recall than this counts as hardly found


@dataclass(frozen=True, kw_only=True)
class AuditSummary(VerdictSummary):
    """Everything that an audit reports, which is saved as summary.json."""

    overview: Overview
    accuracy: float | None  # only for a classifier
    limits: list[Limit]
    twins: list[Leak]  # images that leak between the training split and the run's images
    # Whether any test of the model itself gave a verdict. None if --checks asked for no such test.
    model_tested: bool | None
    scene_notes: list[str]

    def as_json(self) -> Json:
        keys = super().as_json()
        del keys["overview"], keys["scene_notes"]
        if self.accuracy is None:
            del keys["accuracy"]
        return keys | self.overview.as_json()


def summarize(manifest: Manifest, finished: Iterable[Record[Payload]]) -> AuditSummary:
    """Return the summary of the run's last command, from the results that are still current."""
    records = with_groups(finished)
    threshold = manifest.threshold
    board = Scoreboard([record.scored(manifest.model.labels) for record in records])
    stored = {
        name: CheckResult.model_validate(manifest.details[name])
        for name in (ALARMS, *CHECKS)
        if name in manifest.details
    }
    # A result with an empty digest does not depend on the records, so it is always current.
    valid_digests = "", records_digest(records)
    current = {name: result for name, result in stored.items() if result.records in valid_digests}
    asked = {name for request in manifest.requests for name in request["checks"]}
    results: list[Finding | Checked] = [*swapped_names(board, threshold)]
    results = (
        results or [*finds_nothing(records, board, threshold)] or [*_weak_classes(board, threshold)]
    )
    for result in current.values():
        results += [*result.findings, *result.checked]
    if DATA in asked:
        results += data_results(manifest, records, board, alarms_measured=ALARMS in current)
    else:
        results += constant_answers(records, threshold)
    results += _left_out(asked, current, manifest.model.is_classifier)
    findings, checked = sorted_results(results)
    of_the_model = [result for name, result in current.items() if name in CHECKS]
    has_verdict = any(
        result.findings or any(check.status != "not tested" for check in result.checked)
        for result in of_the_model
    )
    facts = current_facts(manifest, records)
    is_labelled = any(record.truth is not None for record in records)
    top_1 = accuracy(board.images) if manifest.model.is_classifier else None
    return AuditSummary(
        findings=findings,
        checked=checked,
        passes=sum(r.passes for r in records) + sum(result.passes for result in stored.values()),
        overview=overview_of(board, threshold, is_labelled=is_labelled),
        accuracy=top_1["accuracy"] if top_1 else None,
        limits=[limit for result in of_the_model for limit in result.limits],
        twins=facts.leakage.leaks if facts and facts.leakage else [],
        model_tested=has_verdict if asked & CHECKS.keys() else None,
        scene_notes=near_duplicate_note(board),
    )


def _left_out(
    asked: set[str], current: Mapping[str, CheckResult], is_classifier: bool
) -> Iterator[Checked]:
    """Yield "not tested" for each check that was not asked for, or whose data has changed."""
    for name in (DATA, *CHECKS):
        if name not in asked:
            yield not_tested(name, f"{name}, which --checks left out.")
        elif name != DATA and name not in current:
            yield not_tested(name, f"{name}, on the data as it is now. Run the audit again.")
    if ALARMS not in current and not is_classifier:
        text = "false alarms on empty scenes. Give a folder of them as --backgrounds."
        yield not_tested("background-alarms", text)


def _weak_classes(board: Scoreboard, threshold: float) -> Iterator[Finding]:
    """Yield a finding on the classes that the model hardly finds, which no check can judge."""
    weak = {}
    for label in board.classes:
        chosen = board.object_class == label
        found, objects = board.recall_counts(threshold, chosen)
        if can_be_judged(board, chosen) and found.sum() < HARDLY * objects.sum():
            weak[label] = int(found.sum()), int(objects.sum())
    if weak:
        worst = sorted(weak, key=lambda label: weak[label][0] - weak[label][1])
        counts = ["{} ({:,} of {:,})".format(label, *weak[label]) for label in worst]
        missed = sum(objects - found for found, objects in weak.values())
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
