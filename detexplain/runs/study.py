"""What a kind of run is made of. Its parts are named, not imported, so `--help` stays quick."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from detexplain.runs.settings import StudySettings

if TYPE_CHECKING:
    from detexplain.runs.run import Run


class Plan(Protocol):
    """A study that is checked, but has written nothing yet. It is built from the settings."""

    def describe(self) -> str:
        """What is left to do, and what that costs."""

    def run(self, progress: bool) -> "Run[Any, Any]":
        """Do its phases in turn."""


@dataclass(frozen=True, kw_only=True)
class Study:
    kind: str  # in run.json
    command: str
    help: str
    settings: type[StudySettings]
    plan: str  # "module:class" of a Plan
    results: str  # and of a Run, which has the payload's type, the summary and the report

    def prepare(self, settings: StudySettings) -> Plan:
        return pkgutil.resolve_name(self.plan)(settings)

    def open(self, path: Path) -> "Run[Any, Any]":
        return pkgutil.resolve_name(self.results)(path)
