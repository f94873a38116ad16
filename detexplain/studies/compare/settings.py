"""A comparison's settings, and its entry for the table of studies."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from detexplain.options import Flag, Whole
from detexplain.runs.settings import StudySettings
from detexplain.runs.study import Study


class CompareSettings(StudySettings):
    """The settings of `detexplain compare`."""

    a: Annotated[
        Path,
        Flag(
            "An audit, a diagnosis or a field run: the one before.", "RUN_A", Path, positional=True
        ),
    ]
    b: Annotated[
        Path, Flag("Another of the same kind: the one after.", "RUN_B", Path, positional=True)
    ]
    explain: Annotated[
        Whole,
        Field(ge=0),
        Flag("For diagnoses: map this many regressions with both models.", "N", int),
    ] = 0
    models: tuple[Any, Any] | None = None  # for runs whose models were Python objects


COMPARE = Study(
    kind="comparison",
    command="compare",
    help="Say what got better and what got worse between two runs of one kind.",
    settings=CompareSettings,
    plan="detexplain.studies.compare.kinds:plan_comparison",
    results="detexplain.studies.compare.kinds:open_comparison",
)
