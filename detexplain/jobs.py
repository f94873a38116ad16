"""The long jobs as Python functions. Each ends by writing its tables and its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from detexplain.adapters.request import SizeLike
from detexplain.core.targets import TargetsLike
from detexplain.diagnosis.diagnose import DiagnosisSettings, run_diagnosis
from detexplain.diagnosis.results import Diagnosis
from detexplain.io.files import PathLike
from detexplain.io.names import Names
from detexplain.report.runs import write_run_report
from detexplain.runs.folder import RunFolder
from detexplain.runs.run import Comparison, Run
from detexplain.runs.settings import SweepSettings, load_settings
from detexplain.runs.sweep import Sweep

AnyRun = TypeVar("AnyRun", bound=Run)


def sweep(
    model: Any = None,
    *,
    config: PathLike | None = None,
    images: PathLike | None = None,
    annotations: PathLike | None = None,
    out: PathLike | None = None,
    methods: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
    top: int | None = None,
    steps: int | None = None,
    class_map: Mapping[str, str] | None = None,
    ids: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    classes: Sequence[str] | None = None,
    budget: int | str | None = None,
    cap: int | None = None,
    grid: int | None = None,
    fill: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    shard: str | None = None,
    cfg: PathLike | None = None,
    names: Names | None = None,
    layout: str | None = None,
    size: SizeLike | None = None,
    batch_size: int | None = None,
    engine: str | None = None,
    progress: bool = True,
) -> Comparison:
    """Explain a dataset's detections with several methods, measure the maps, and summarise.

    Each keyword is a flag of `detexplain sweep` and a key of the TOML file `config`, which it
    overrides. The same call resumes; more images, methods or metrics extend the run. A bad
    image is recorded in the result's `failures`, and the rest goes on.
    """
    return finish(Sweep(load_settings(SweepSettings, locals())).run(progress))


def diagnose(
    model: Any = None,
    *,
    config: PathLike | None = None,
    images: PathLike | None = None,
    annotations: PathLike | None = None,
    truth: TargetsLike | None = None,
    out: PathLike | None = None,
    explain: int | None = None,
    types: Sequence[str] | None = None,
    class_map: Mapping[str, str] | None = None,
    ids: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    classes: Sequence[str] | None = None,
    budget: int | str | None = None,
    cap: int | None = None,
    grid: int | None = None,
    fill: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    shard: str | None = None,
    cfg: PathLike | None = None,
    names: Names | None = None,
    layout: str | None = None,
    size: SizeLike | None = None,
    batch_size: int | None = None,
    engine: str | None = None,
    progress: bool = True,
) -> Diagnosis:
    """Find and type a model's errors, explain the `explain` (20) that matter most, and check each.

    `images` may be one file, with its boxes in `truth` as (xyxy, label) pairs. `types` and
    `classes` choose among the errors to explain. It resumes and extends as `sweep` does.
    """
    return finish(run_diagnosis(load_settings(DiagnosisSettings, locals()), progress))


def load_run(path: PathLike) -> Comparison | Diagnosis:
    """Open a run folder. It needs neither the model nor the images."""
    return (Diagnosis if RunFolder(Path(path)).manifest()["kind"] == "diagnosis" else Comparison)(
        path
    )


def finish(run: AnyRun) -> AnyRun:
    # Under the lock, so that the last of several runs on one folder sums up all of them.
    with run.folder.locked():
        run.write_summaries()
        write_run_report(run)
    return run
