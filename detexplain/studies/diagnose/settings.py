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
        Whole,
        Field(ge=0),
        Flag("Errors to find the cause of. Default: 20. With 0, only count.", "N", int),
    ] = 20
    types: Annotated[
        Words,
        Flag("Explain only: class, localization, both, duplicate, background or missed.", "A,B"),
    ] = ()
    trials: Annotated[
        Words | None,
        Flag(
            "Changes to try: all, none, or some of size, tiles, resize, channels, nms and "
            "threshold. Default: all, or none with --explain 0.",
            "A,B",
        ),
    ] = None


DIAGNOSE = Study(
    kind="diagnosis",
    command="diagnose",
    help="Say why a model fails and what to change. Causes are confirmed by edits.",
    settings=DiagnosisSettings,
    plan="detexplain.studies.diagnose.plan:DiagnosisPlan",
    results="detexplain.studies.diagnose.results:Diagnosis",
)
