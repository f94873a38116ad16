"""A comparison's settings, and its entry for the table of studies."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from detexplain.options import Flag, Whole
from detexplain.runs.settings import StudySettings
from detexplain.runs.study import Study


class CompareSettings(StudySettings):
    """The settings of `detexplain compare`."""

    a: Annotated[Path, Flag("A diagnosis: the one before.", "RUN_A", Path, positional=True)]
    b: Annotated[Path, Flag("Another, of the same data.", "RUN_B", Path, positional=True)]
    explain: Annotated[
        Whole,
        Field(ge=0),
        Flag("Map this many of the worst regressions with both models. Default: 0.", "N", int),
    ] = 0
    models: tuple[Any, Any] | None = None  # for runs whose models were Python objects


COMPARE = Study(
    kind="comparison",
    command="compare",
    help="Say what got better and what got worse between two diagnoses. It costs no pass.",
    settings=CompareSettings,
    plan="detexplain.studies.compare.plan:ComparePlan",
    results="detexplain.studies.compare.results:Comparison",
)
