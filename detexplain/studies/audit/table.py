"""The table of checks that run the model on edited images, in the order that they run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from detexplain.findings.finding import Checked, Finding
from detexplain.studies.audit.checks import appearance, limits, surroundings
from detexplain.studies.audit.checks.limits import Limit
from detexplain.studies.audit.context import AuditContext

MOST_PASSES = 3000  # for all checks together, on top of the first pass on each image
# Two more checks edit no image: that of the dataset, and that of false alarms on empty scenes.
DATA, ALARMS = "data", "alarms"


@dataclass(frozen=True)
class Check:
    """A check of the model, with its budget of forward passes."""

    run: Callable[[AuditContext], Iterator[Finding | Checked | Limit]]
    passes: int  # the most passes that the check may make
    reserved: int  # the passes that earlier checks must leave for this one


CHECKS = {
    # Does the look of a photo, such as its colour cast, decide the class? This runs first, because
    # the next check reads its result, and won't call a class "passed" that fails here.
    "appearance": Check(appearance.check, passes=800, reserved=0),
    # Does something beside the object, such as a logo, decide the class?
    "surroundings": Check(surroundings.check, passes=1800, reserved=1500),
    # How much blur, darkness, shrinking and so on does it take to lose an object?
    "limits": Check(limits.check, passes=2000, reserved=800),
}


class CheckResult(BaseModel):
    """A check's results as run.json stores them, so that a run opens without its images."""

    records: str = ""  # a digest of the images and labels that the check ran on
    findings: list[Finding] = []
    checked: list[Checked] = []  # what passed, and what could not be tested
    limits: list[Limit] = []
    passes: int = 0  # forward passes that are not counted with any one image
