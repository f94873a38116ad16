"""An audit's settings, and its entry for the table of studies."""

from pathlib import Path
from typing import Annotated, Literal

from detexplain.options import Flag, Words
from detexplain.runs.settings import RunSettings
from detexplain.runs.study import Study


class AuditSettings(RunSettings):
    """The settings of `detexplain audit`."""

    checks: Annotated[
        Words, Flag("all (default), or some of data, surroundings, appearance and limits.", "A,B")
    ] = ("all",)
    backgrounds: Annotated[
        Path | None, Flag("Photos with no object, to count false alarms on.", "DIR", Path)
    ] = None
    fail_on: Annotated[
        Literal["stop", "warn"] | None,
        Flag("Exit with code 3 on a finding this grave: stop or warn.", "LEVEL"),
    ] = None


AUDIT = Study(
    kind="audit",
    command="audit",
    help="Say whether a model can be trusted. Looks for leaks, shortcuts and limits.",
    settings=AuditSettings,
    plan="detexplain.studies.audit.plan:AuditPlan",
    results="detexplain.studies.audit.results:Audit",
    recheck="detexplain.studies.audit.recheck:recheck_audit",
)
