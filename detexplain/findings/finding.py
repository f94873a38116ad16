"""The results of checks: findings, and checks that passed or could not be tested."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from detexplain.core.boxes import Corners
from detexplain.experiment.effect import Verdict
from detexplain.findings.repairs import RepairStep

# stop: the score can't be believed, or the model should not ship.
# warn: the model fails in conditions that it is likely to meet.
# note: the finding is worth knowing.
Severity = Literal["stop", "warn", "note"]
SEVERITIES: tuple[Severity, ...] = ("stop", "warn", "note")


@dataclass(frozen=True)
class Picture:
    """A reference to a saved picture that supports a finding."""

    file: str  # relative to the run folder
    caption: str
    image: str  # the name of the source image
    crop: Corners | None = None  # for a close-up, the region of the source image that it shows
    key: Sequence[str] = ()  # the kinds of box that are drawn on it: true, predicted or cue


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A problem that a study found: a statement, its evidence, its severity and an action."""

    kind: str
    severity: Severity
    text: str
    action: str
    command: str | None = None  # a shell command that carries out the action
    classes: Sequence[str] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)  # the finding's numbers, by name
    cost: float = 0.0  # from 0 to 1; ranks the findings of one severity
    boxes: Mapping[str, str] | None = None  # gallery filters that select the boxes concerned
    pictures: Sequence[Picture] = ()
    repair: RepairStep | None = None  # what `detexplain repair` does about it
    tests: str | None = None  # the file in the run folder with the trials that `compare` replays


@dataclass(frozen=True)
class Checked:
    """A check that gave no finding. It is reported so that silence never reads as an all-clear.

    Make one with `passed` or `not_tested`.
    """

    check: str
    status: Literal["passed", "not tested"]
    text: str
    classes: Sequence[str] = ()  # empty if the check covers all classes


def passed(
    check: str, verdicts: Sequence[Verdict], text: str, classes: Sequence[str] = ()
) -> Checked:
    """Return a passed check, or raise ValueError unless every verdict rules its effect out.

    This is the only way to make a passed check, so a pass always rests on evidence.
    """
    if not verdicts or not all(verdict.is_ruled_out for verdict in verdicts):
        raise ValueError(f"{check} can't pass, since its evidence rules nothing out.")
    return Checked(check, "passed", text, classes)


def not_tested(check: str, text: str, classes: Sequence[str] = ()) -> Checked:
    """Return a check whose evidence is inconclusive. `text` should say what would settle it."""
    return Checked(check, "not tested", text, classes)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings by severity and then by cost, the worst first."""
    return sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), -f.cost))


def is_as_grave(findings: Iterable[Finding], level: str | None) -> bool:
    """Return whether any finding is at least as severe as `level`. With no level, return False."""
    grave = SEVERITIES[: SEVERITIES.index(level) + 1] if level else ()
    return any(finding.severity in grave for finding in findings)


def sorted_results(results: Iterable[Finding | Checked]) -> tuple[list[Finding], list[Checked]]:
    """Split results into findings, the most severe first, and checks, the passed ones first."""
    results = list(results)
    checks = [result for result in results if isinstance(result, Checked)]
    findings = ranked(result for result in results if isinstance(result, Finding))
    return findings, sorted(checks, key=lambda check: check.status != "passed")


def names_in_words(names: Sequence[str], most: int = 4, last: str = "and") -> str:
    """Join names as in "a, b and c", cutting a long list to `most` names and a count."""
    shown = (
        list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    )
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
