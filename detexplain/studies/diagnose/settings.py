"""A diagnosis's settings, and its entry for the table of studies."""

from typing import Annotated, Any

from pydantic import Field

from detexplain.options import Flag, Whole, Words, split_pairs
from detexplain.runs.settings import RunSettings
from detexplain.runs.study import Study


def _true_boxes(items: list[str]) -> list[tuple[list[str], str]]:
    pairs = split_pairs(items, "--truth takes X0,Y0,X1,Y1=NAME")
    return [(box.split(","), label) for box, label in pairs]


class DiagnosisSettings(RunSettings):
    truth: Annotated[
        Any,
        Flag("One image's true box. Repeatable.", "X0,Y0,X1,Y1=NAME", list[str], parse=_true_boxes),
    ] = None
    explain: Annotated[
        Whole, Field(ge=0), Flag("Errors to explain. Default: 20. With 0, only count.", "N", int)
    ] = 20
    types: Annotated[
        Words,
        Flag("Explain only: class, localization, both, duplicate, background or missed.", "A,B"),
    ] = ()


DIAGNOSE = Study(
    kind="diagnosis",
    command="diagnose",
    help="Find and type a model's errors, explain those that matter most, and check each.",
    settings=DiagnosisSettings,
    plan="detexplain.studies.diagnose.plan:DiagnosisPlan",
    results="detexplain.studies.diagnose.results:Diagnosis",
)
