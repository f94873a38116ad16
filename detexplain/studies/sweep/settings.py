"""A sweep's settings, and its entry for the table of studies."""

from typing import Annotated

from pydantic import Field

from detexplain.options import TOP, Count, Flag, MapOptions, Words
from detexplain.runs.settings import RunSettings
from detexplain.runs.study import Study

_METHODS = Flag(
    "Default: hsic-parts,hsic,drise,kernelshap,random; box-prior is always added. Each may "
    "have its own settings, like hsic:budget=1536.",
    "A,B",
)
_METRICS = Flag(
    "Default: deletion,insertion,mu_fidelity,pointing,energy. The first three also come with "
    "_blur, _grey, _mean or _gradient.",
    "A,B",
)


class SweepSettings(MapOptions, RunSettings):
    """The settings of `detexplain sweep`."""

    top: Annotated[Count | None, Field(le=100), TOP] = None
    methods: Annotated[Words, _METHODS] = ("hsic-parts", "hsic", "drise", "kernelshap", "random")
    metrics: Annotated[Words, _METRICS] = (
        "deletion",
        "insertion",
        "mu_fidelity",
        "pointing",
        "energy",
    )
    steps: Annotated[
        Count | None,
        Field(le=10_000),
        Flag("Even steps for the curves. Default: dense early.", "N", int, stored=True),
    ] = None


SWEEP = Study(
    kind="sweep",
    command="sweep",
    help="Compare methods on a dataset. The same command resumes, and a larger one extends.",
    settings=SweepSettings,
    plan="detexplain.studies.sweep.plan:SweepPlan",
    results="detexplain.studies.sweep.results:SweepRun",
)
