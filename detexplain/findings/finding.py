"""A finding: one true sentence, its evidence, its gravity and an action."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from detexplain.core.boxes import Corners
from detexplain.experiment.effect import Verdict

# stop: don't believe the score, or don't ship. warn: it fails in conditions that it is likely to
# meet. note: worth knowing.
Severity = Literal["stop", "warn", "note"]
SEVERITIES: tuple[Severity, ...] = ("stop", "warn", "note")


@dataclass(frozen=True)
class Picture:
    file: str  # in the run folder
    caption: str
    image: str  # that it was made from
    crop: Corners | None = None  # for a close-up, the place in that image which it is of


@dataclass(frozen=True, kw_only=True)
class Finding:
    kind: str
    severity: Severity
    text: str
    action: str
    command: str | None = None  # that takes the action
    classes: Sequence[str] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)  # its numbers, by name
    cost: float = 0.0  # from 0 to 1, which ranks the findings of one severity
    boxes: Mapping[str, str] | None = None  # the filters of the page's boxes that show it
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Checked:
    """A check that gave no finding, so that silence never reads as an all-clear.

    Make one with `passed` or `not_tested`.
    """

    check: str
    status: Literal["passed", "not tested"]
    text: str
    classes: Sequence[str] = ()  # that it is about, if it is not about all


def passed(
    check: str, verdicts: Sequence[Verdict], text: str, classes: Sequence[str] = ()
) -> Checked:
    """Return a passed check. This is the only way to one, and every verdict must rule its effect
    out.
    """
    if not verdicts or not all(verdict.is_ruled_out for verdict in verdicts):
        raise ValueError(f"{check} can't pass, since its evidence rules nothing out.")
    return Checked(check, "passed", text, classes)


def not_tested(check: str, text: str, classes: Sequence[str] = ()) -> Checked:
    """Return a check whose evidence can't tell. Its text says what would settle it."""
    return Checked(check, "not tested", text, classes)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first."""
    return sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), -f.cost))


def is_as_grave(findings: Iterable[Finding], level: str | None) -> bool:
    """Return whether any finding has this severity or a graver one. No level means no."""
    grave = SEVERITIES[: SEVERITIES.index(level) + 1] if level else ()
    return any(finding.severity in grave for finding in findings)


def sorted_results(results: Iterable[Finding | Checked]) -> tuple[list[Finding], list[Checked]]:
    """Split results into findings, the gravest first, and checks, those that passed first."""
    results = list(results)
    checks = [result for result in results if isinstance(result, Checked)]
    findings = ranked(result for result in results if isinstance(result, Finding))
    return findings, sorted(checks, key=lambda check: check.status != "passed")


def names_in_words(names: Sequence[str], most: int = 4, last: str = "and") -> str:
    shown = (
        list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    )
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
