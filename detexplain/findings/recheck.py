"""What became of one model's finding when it was tested again on another model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from detexplain.experiment.effect import Effect, judge
from detexplain.findings.finding import Finding, Severity
from detexplain.findings.repairs import Augment

Fate = Literal["still there", "smaller", "not tested", "gone"]
FATES: tuple[Fate, ...] = ("still there", "smaller", "not tested", "gone")  # the worst first
_SMALLER = 0.25  # the share of an effect that must go for it to count as smaller
_OF_CLASSES = {"shortcut", "suspected-cue", "data-cue", "appearance", "surroundings"}
_OF_CLASSES |= {"weak-class", "nothing-found"}
_SUBJECT_KEYS = ("trouble", "property", "change")


@dataclass(frozen=True, kw_only=True)
class Recheck:
    """One of A's findings, and its fate with B. Its fields are JSON keys of the summary."""

    kind: str
    severity: Severity
    text: str  # of A's finding
    classes: Sequence[str]
    status: Fate
    evidence: str


@dataclass(frozen=True)
class Rechecks:
    """The fate of each of A's findings, in their order."""

    rows: list[Recheck]
    passes: int = 0
    notes: list[str] = field(default_factory=list)
    also_found: Sequence[Finding] = ()  # of B's model on A's images, if its own run read others


def recheck(finding: Finding, status: Fate, evidence: str) -> Recheck:
    return Recheck(
        kind=finding.kind,
        severity=finding.severity,
        text=finding.text,
        classes=finding.classes,
        status=status,
        evidence=evidence,
    )


def fate_of(before: Effect, after: Effect, fall: Effect, least: float, limit: float) -> Fate:
    """Judge an effect that was measured on both models. `fall` is their paired difference.

    Like "passed", "gone" must rule something out: an effect of A's size, or of `limit` if that is
    smaller.
    """
    if after.size < least and judge(after, least, min(limit, before.size)).is_ruled_out:
        return "gone"
    if judge(fall, _SMALLER * before.size).is_present:
        return "smaller"
    is_as_large = after.size >= (1 - _SMALLER) * before.size
    return "still there" if is_as_large or judge(after, least).is_present else "not tested"


def _subjects(finding: Finding) -> set[object]:
    """Return what a finding is about, within its kind."""
    if finding.kind == "limit":
        is_renaming = bool(finding.classes)
        names = finding.repair.strengths if isinstance(finding.repair, Augment) else finding.figures
        return {(name, is_renaming) for name in names}
    if finding.kind in _OF_CLASSES and finding.classes:
        return set(finding.classes)
    return {next((finding.figures[key] for key in _SUBJECT_KEYS if key in finding.figures), None)}


def counterpart(finding: Finding, others: Iterable[Finding]) -> Finding | None:
    """Return the finding among `others` that is about the same fault, if there is one."""
    alike = (other for other in others if other.kind == finding.kind)
    return next((other for other in alike if _subjects(other) & _subjects(finding)), None)


def is_new(finding: Finding, known: Iterable[Finding]) -> bool:
    """Return whether a finding is about anything that the known findings of its kind are not."""
    alike = [_subjects(other) for other in known if other.kind == finding.kind]
    return not alike or bool(_subjects(finding).difference(*alike))


def repeated(finding: Finding, again: Finding) -> Recheck:
    """Return the fate of a finding that B's own run repeats."""
    sizes = [
        one.figures.get("share") or one.figures.get("lost") or one.cost for one in (finding, again)
    ]
    status: Fate = "smaller" if sizes[0] and sizes[1] <= sizes[0] / 2 else "still there"
    return recheck(finding, status, f"With B: {again.text}")
