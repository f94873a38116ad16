"""The checks that make passes, in the order that they run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from detexplain.findings.finding import Checked, Finding
from detexplain.studies.audit.checks import appearance, limits, surroundings
from detexplain.studies.audit.checks.limits import Limit
from detexplain.studies.audit.context import AuditContext

MOST_PASSES = 3000  # of all checks together, beside one for each image
DATA, ALARMS = "data", "alarms"


@dataclass(frozen=True)
class Check:
    run: Callable[[AuditContext], Iterator[Finding | Checked | Limit]]
    passes: int  # the most that it takes
    reserved: int  # for it, that earlier checks must leave


CHECKS = {
    # First, since a class that the look of its photos decides can't pass the next check.
    "appearance": Check(appearance.check, passes=800, reserved=0),
    "surroundings": Check(surroundings.check, passes=1800, reserved=1500),
    "limits": Check(limits.check, passes=2000, reserved=800),
}


class CheckResult(BaseModel):
    """As the run's manifest keeps it, so that a run opens without its images."""

    records: str = ""  # a digest of those that it is of
    findings: list[Finding] = []
    checked: list[Checked] = []
    limits: list[Limit] = []
    passes: int = 0  # beside those that the records count
