"""The long jobs as Python functions. Each ends by writing its tables and its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detexplain.adapters.request import SizeLike
from detexplain.core.errors import InputError
from detexplain.core.targets import TargetsLike
from detexplain.io.files import PathLike
from detexplain.io.names import Names
from detexplain.runs.manifest import read_manifest
from detexplain.runs.settings import load_settings
from detexplain.runs.study import Study
from detexplain.studies.compare.results import Comparison
from detexplain.studies.compare.settings import COMPARE
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.settings import DIAGNOSE
from detexplain.studies.sweep.results import SweepRun
from detexplain.studies.sweep.settings import SWEEP
from detexplain.studies.table import STUDIES


def sweep(
    model: Any = None,
    *,
    config: PathLike | None = None,
    images: PathLike | None = None,
    annotations: Any = None,
    split: str | None = None,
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
    resize: str | None = None,
    channels: str | None = None,
    tiles: int | None = None,
    nms_iou: float | None = None,
    max_detections: int | None = None,
    levels: str | tuple[float, float] | None = None,
    device: str | None = None,
    progress: bool = True,
) -> SweepRun:
    """Explain a dataset's detections with several methods, measure the maps, and summarise.

    The same call resumes; more images, methods or metrics extend the run. A bad image is recorded
    in the result's `failures`, and the rest goes on.

    Args:
        model: Anything that `load_model` takes, or a loaded model.
        config: A TOML file with these keywords as its keys. Keywords override it.
        images: The folder of images, unless the annotations say where they are.
        annotations: The dataset's labels, as for `diagnose`. They give AP.
        out: The run folder: new, or one to resume.
        methods: Names, each with any settings of its own, like "hsic:budget=1536".
        metrics: Names, like "deletion" or "insertion_blur".
        limit: How many images to draw. Each other keyword is the flag of its name, which
            `detexplain sweep --help` describes.

    Returns:
        The run, with `summary`, `boxes`, `explanations(image)` and `compare`.

    Examples:
        >>> run = dx.sweep("yolov4-tiny", images="val2017", annotations="instances.json",
        ...                out="runs/first", methods=["hsic-focus"], limit=2)
        >>> list(run.summary["methods"])
        ['hsic-focus', 'box-prior']
    """
    return run_study(SWEEP, locals())


def diagnose(
    model: Any = None,
    *,
    config: PathLike | None = None,
    images: PathLike | None = None,
    annotations: Any = None,
    split: str | None = None,
    truth: TargetsLike | None = None,
    out: PathLike | None = None,
    explain: int | None = None,
    types: Sequence[str] | None = None,
    trials: str | Sequence[str] | None = None,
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
    resize: str | None = None,
    channels: str | None = None,
    tiles: int | None = None,
    nms_iou: float | None = None,
    max_detections: int | None = None,
    levels: str | tuple[float, float] | None = None,
    device: str | None = None,
    progress: bool = True,
) -> Diagnosis:
    """Say why a model fails and what to change, and confirm the causes of some of its errors.

    It resumes and extends as `sweep` does.

    Args:
        model: Anything that `load_model` takes, or a loaded model.
        config: A TOML file with these keywords as its keys. Keywords override it.
        images: The folder of images or one file, unless the annotations say where they are.
        annotations: What a labelling tool exported, as a file or a folder; or a supervision
            `DetectionDataset`.
        split: Which of its splits. By default, val.
        truth: In place of those, one image's boxes as (xyxy, label) pairs.
        out: The run folder: new, or one to resume.
        explain: How many errors to find the cause of. By default 20.
        trials: The changes to try: "all", "none", or some of "size", "tiles", "resize",
            "channels", "nms" and "threshold".
        types: The types of error to choose them from. Each other keyword is the flag of its name,
            which `detexplain diagnose --help` describes.

    Returns:
        The run, with `summary`, `cases`, `boxes` and `explanations(image)`.

    Examples:
        >>> run = dx.diagnose("yolov4-tiny", images="val2017", annotations="instances.json",
        ...                   out="runs/errors", explain=0)
        >>> 0 <= run.summary["ap50"] <= 1
        True
    """
    return run_study(DIAGNOSE, locals())


def compare(
    a: Any,
    b: Any,
    *,
    out: PathLike | None = None,
    explain: int | None = None,
    models: tuple[Any, Any] | None = None,
    progress: bool = True,
) -> Comparison:
    """Say what got better and what got worse from one diagnosis to another of the same data.

    It costs no pass, except for the regressions that it explains.

    Args:
        a: A diagnosis, or its folder: the model before.
        b: Another: the model after. Every change is B's figure minus A's.
        out: A folder for the comparison.
        explain: How many of the worst regressions to map with both models. By default, none.
        models: Those two models, if the runs can't load them again from their files.
        progress: Whether to print the plan and a progress bar.

    Returns:
        The run, with `summary`, `boxes` and `explanations(image)`.

    Examples:
        >>> data = {"images": "val2017", "annotations": "instances.json", "explain": 0}
        >>> a = dx.diagnose("yolov4-tiny", **data, out="runs/a")
        >>> b = dx.diagnose("yolov4-tiny", **data, out="runs/b", threshold=0.99)
        >>> dx.compare(a, b, out="runs/a-b").summary["gained"]
        0
    """
    a, b = (getattr(run, "path", run) for run in (a, b))
    return run_study(COMPARE, locals())


def load_run(path: PathLike) -> Any:
    """Open a run folder. It needs neither the model nor the images.

    Args:
        path: The `out` of a run, from this release or an earlier one.

    Returns:
        What the function that made it returned.

    Examples:
        >>> run = dx.sweep("yolov4-tiny", images="val2017", out="runs/maps", methods=["random"])
        >>> dx.load_run("runs/maps").images == run.images
        True
    """
    kind = read_manifest(Path(path)).kind
    if kind not in STUDIES:
        raise InputError(
            f"{path} holds a run of the kind {kind!r}, and this release knows "
            f"{', '.join(STUDIES)}. Upgrade detexplain."
        )
    return STUDIES[kind].open(Path(path))


def run_study(study: Study, arguments: Mapping[str, Any]) -> Any:
    """`arguments` are the study's settings, with any "config" and "progress"."""
    plan = study.prepare(load_settings(study.settings, arguments))
    return plan.run(arguments.get("progress", True)).write()
