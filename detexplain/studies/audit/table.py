"""The table of checks that run the model on edited images, in the order that they run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from detexplain.findings.finding import Checked, Finding
from detexplain.studies.audit.checks import appearance, limits, surroundings
from detexplain.studies.audit.checks.limits import Limit
from detexplain.studies.audit.context import AuditContext

MOST_PASSES = 3000  # for all checks together, on top of the first pass on each image
DATA, ALARMS = "data", "alarms"


@dataclass(frozen=True)
class Check:
    """A check of the model, with its budget of forward passes."""

    run: Callable[[AuditContext], Iterator[Finding | Checked | Limit]]
    passes: int  # the most passes that the check may make
    reserved: int  # the passes that earlier checks must leave for this one


CHECKS = {
    # This runs first, because a class that the model tells by the look of its photos must not pass
    # the check of its surroundings.
    "appearance": Check(appearance.check, passes=800, reserved=0),
    "surroundings": Check(surroundings.check, passes=1800, reserved=1500),
    "limits": Check(limits.check, passes=2000, reserved=800),
}


class CheckResult(BaseModel):
    """A check's results as the manifest stores them, so that a run opens without its images."""

    records: str = ""  # a digest of the records that the check ran on
    findings: list[Finding] = []
    checked: list[Checked] = []
    limits: list[Limit] = []
    passes: int = 0  # forward passes that no record counts
