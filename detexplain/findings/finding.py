"""A finding: one true sentence, its evidence, its gravity and an action."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from detexplain.core.boxes import Corners
from detexplain.io.archive import Json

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

    def as_json(self) -> Json:
        return json.loads(json.dumps(asdict(self)))  # tuples become lists, as in summary.json


@dataclass(frozen=True)
class Checked:
    """What gave no finding, so that silence never reads as an all-clear."""

    check: str
    status: Literal["passed", "not tested"]
    text: str


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first."""
    return sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), -f.cost))


def verdict_keys(results: Iterable[Finding | Checked]) -> Json:
    """A summary's "findings" and "checked"."""
    results = list(results)
    checks = [result for result in results if isinstance(result, Checked)]
    findings = ranked(result for result in results if isinstance(result, Finding))
    return {
        "findings": [finding.as_json() for finding in findings],
        "checked": [asdict(check) for check in sorted(checks, key=lambda c: c.status != "passed")],
    }


def names_in_words(names: Sequence[str], most: int = 4, last: str = "and") -> str:
    shown = (
        list(names) if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    )
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
