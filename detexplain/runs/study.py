"""The description of one kind of study, such as an audit or a sweep.

Its classes are named in strings and imported on use, so that `--help` stays quick.
"""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from detexplain.runs.settings import StudySettings

if TYPE_CHECKING:
    from detexplain.runs.run import Run


class Plan(Protocol):
    """A study whose settings have been checked, but which has written nothing yet."""

    def describe(self) -> str:
        """Say what work is left, and what it will cost."""

    def run(self, progress: bool) -> "Run[Any, Any]":
        """Run the study's phases in order, and return the results."""


@dataclass(frozen=True, kw_only=True)
class Study:
    """One kind of study: its command, its settings, and the classes that run it and read it."""

    kind: str  # as stored in run.json
    command: str
    help: str
    settings: type[StudySettings]
    plan: str  # "module:class" of a Plan
    results: str  # "module:class" of a Run, which has the summary and the report
    recheck: str | None = None  # "module:function" that tests its findings on another model

    def prepare(self, settings: StudySettings) -> Plan:
        """Check the settings and return the plan, without writing anything."""
        return pkgutil.resolve_name(self.plan)(settings)

    def open(self, path: Path) -> "Run[Any, Any]":
        """Open a run folder that this kind of study wrote."""
        return pkgutil.resolve_name(self.results)(path)
