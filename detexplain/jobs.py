"""The Python functions that run studies and open their results.

Each study ends by writing its tables and its report in the run folder.
"""

import contextlib
import functools
import inspect
import time
import webbrowser
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from detexplain.io.files import PathLike
from detexplain.repairing.plan import RepairPlan
from detexplain.repairing.result import Repair
from detexplain.runs.settings import load_settings
from detexplain.runs.study import Study
from detexplain.studies.audit.results import Audit
from detexplain.studies.audit.settings import AUDIT
from detexplain.studies.compare.fates import FindingsComparison
from detexplain.studies.compare.results import Comparison
from detexplain.studies.compare.settings import COMPARE
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.settings import DIAGNOSE
from detexplain.studies.field.results import FieldRun
from detexplain.studies.field.settings import FIELD
from detexplain.studies.sweep.results import SweepRun
from detexplain.studies.sweep.settings import SWEEP
from detexplain.studies.table import open_run

Job = TypeVar("Job", bound=Callable[..., Any])


def _with_keywords_of(study: Study) -> Callable[[Job], Job]:
    """Return a decorator that replaces `**settings` in a signature with the study's keywords.

    The decorated function refuses any other keyword.
    """

    def decorate(job: Job) -> Job:
        plain = inspect.signature(job)
        *named, _ = plain.parameters.values()
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in study.settings.flags()
            if name not in plain.parameters
        ]
        signature = plain.replace(parameters=[*named, *keywords])

        @functools.wraps(job)
        def checked(*arguments: Any, **settings: Any) -> Any:
            signature.bind(*arguments, **settings)
            return job(*arguments, **settings)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Job, checked)

    return decorate


@_with_keywords_of(AUDIT)
def audit(
    model: Any = None, *, config: PathLike | None = None, progress: bool = True, **settings: Any
) -> Audit:
    """Check whether a model can be trusted, by looking for data leaks, shortcuts and limits.

    Repeating the call resumes an interrupted run.

    Args:
        model: Anything that `load_model` takes, or a loaded model.
        config: A TOML file with these keywords as its keys. Keywords override it.
        progress: Whether to print the plan and its progress.
        **settings: Each flag of `detexplain audit --help`, as a keyword. The main ones are
            `annotations` and `images`, as for `diagnose`; `out`, the run folder; `checks`;
            `backgrounds`, a folder of photos with no object; and `fail_on`.

    Returns:
        The run. Its `summary` has `findings` and `checked`, and `rejected` says whether the model
        fails `fail_on`: by a finding at least that severe, or because nothing could be tested.

    Examples:
        >>> run = dx.audit("yolov4-tiny", images="val2017", annotations="instances.json",
        ...                out="runs/audit", fail_on="stop")
        >>> is_fit_to_ship = not run.rejected
    """
    return _run(AUDIT, settings | {"model": model, "config": config}, progress)


@_with_keywords_of(SWEEP)
def sweep(
    model: Any = None, *, config: PathLike | None = None, progress: bool = True, **settings: Any
) -> SweepRun:
    """Explain a dataset's detections with several methods, and score and summarise the maps.

    Repeating the call resumes the run, and more images, methods or metrics extend it. A bad image
    is recorded in the result's `failures`, and the other images are still processed.

    Args:
        model: Anything that `load_model` takes, or a loaded model.
        config: A TOML file with these keywords as its keys. Keywords override it.
        progress: Whether to print the plan and a progress bar.
        **settings: Each flag of `detexplain sweep --help`, as a keyword. The main ones are
            `images`, unless the `annotations` say where they are; `out`, the run folder;
            `methods`, like ["hsic:budget=1536"]; `metrics`, like ["deletion"]; and `limit`.

    Returns:
        The run, with `summary`, `boxes`, `explanations(image)` and `compare`.

    Examples:
        >>> run = dx.sweep("yolov4-tiny", images="val2017", annotations="instances.json",
        ...                out="runs/first", methods=["hsic-focus"], limit=2)
        >>> list(run.summary["methods"])
        ['hsic-focus', 'box-prior']
    """
    return _run(SWEEP, settings | {"model": model, "config": config}, progress)


@_with_keywords_of(DIAGNOSE)
def diagnose(
    model: Any = None, *, config: PathLike | None = None, progress: bool = True, **settings: Any
) -> Diagnosis:
    """Say why a model fails and what to change, and confirm the causes of some of its errors.

    Repeating the call resumes or extends the run, as with `sweep`.

    Args:
        model: Anything that `load_model` takes, or a loaded model.
        config: A TOML file with these keywords as its keys. Keywords override it.
        progress: Whether to print the plan and a progress bar.
        **settings: Each flag of `detexplain diagnose --help`, as a keyword. The main ones are
            `annotations`, what a labelling tool exported or a supervision `DetectionDataset`;
            `images`, unless the labels locate them; `truth`, one image's (xyxy, label) pairs;
            `predictions`, in place of a model; `out`, the run folder; `explain`, how many errors
            to find the cause of; and `trials`, the changes to try.

    Returns:
        The run, with `summary`, `cases`, `boxes` and `explanations(image)`.

    Examples:
        >>> run = dx.diagnose("yolov4-tiny", images="val2017", annotations="instances.json",
        ...                   out="runs/errors", explain=0)
        >>> 0 <= run.summary["ap50"] <= 1
        True
    """
    return _run(DIAGNOSE, settings | {"model": model, "config": config}, progress)


@_with_keywords_of(FIELD)
def field(
    model: Any = None, *, config: PathLike | None = None, progress: bool = True, **settings: Any
) -> FieldRun:
    """Say how a model does on video or photos that have no labels, and what would help.

    Repeating the call resumes an interrupted run.

    Args:
        model: Anything that `load_model` takes, or a loaded model.
        config: A TOML file with these keywords as its keys. Keywords override it.
        progress: Whether to print the plan and its progress.
        **settings: Each flag of `detexplain field --help`, as a keyword. The main ones are
            `images`, a video or a folder of photos or videos; `out`, the run folder; `expect`,
            the classes that can be there, or "none"; and `annotations`, the training data.

    Returns:
        The run. Its `summary` has `findings`, `checked`, `census` and `tracks`.

    Examples:
        >>> run = dx.field("yolov4-tiny", images="val2017", out="runs/field", trials="none")
        >>> run.summary["frames"] > 0
        True
    """
    return _run(FIELD, settings | {"model": model, "config": config}, progress)


def compare(
    a: Any,
    b: Any,
    *,
    out: PathLike | None = None,
    explain: int | None = None,
    models: tuple[Any, Any] | None = None,
    progress: bool = True,
) -> Comparison | FindingsComparison:
    """Say what got better and what got worse from one run to another of the same kind.

    Two diagnoses are compared box by box, and no model is run unless `explain` asks for maps. For
    two audits or two field runs, each of A's findings is tested again on B's model.

    Args:
        a: The run of the model before the change, or its folder.
        b: The run of the model after the change. Every difference is B's figure minus A's.
        out: A folder for the comparison.
        explain: For diagnoses, how many of the worst regressions to explain with both models.
        models: The models of `a` and `b`, if the runs can't load them again from their files.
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
    return _run(
        COMPARE, {"a": a, "b": b, "out": out, "explain": explain, "models": models}, progress
    )


def repair(
    *runs: Any, out: PathLike, dry_run: bool = False, seed: int = 0, progress: bool = True
) -> Repair:
    """Write a copy of a dataset in which the findings of some runs are repaired.

    The source is never changed, and neither are the pixels of a validation photo.

    Args:
        *runs: Audits, diagnoses and field runs of one dataset, or their folders. A list of them is
            taken too, and so is the CSV of ticked labels that a report saved.
        out: A new folder for the dataset.
        dry_run: Whether to return what would change, and write nothing.
        seed: The same seed gives the same files.
        progress: Whether to show progress bars.

    Returns:
        What was changed, with `summary`, `data` (the new labels) and `command` (to train).

    Examples:
        >>> run = dx.field("yolov4-tiny", images="val2017", out="runs/field", trials="none")
        >>> [change["kind"] for change in dx.repair(run, out="next").summary["changes"]]
        ['frames']
    """
    given = [one for run in runs for one in (run if isinstance(run, list | tuple) else [run])]
    plan = RepairPlan([Path(getattr(one, "path", one)) for one in given], Path(out), seed, progress)
    return plan.result(is_written=False) if dry_run else plan.write()


def load_run(path: PathLike) -> Any:
    """Open the results in a run folder. Neither the model nor the images are needed.

    Args:
        path: The `out` of a run, from this release or an earlier one.

    Returns:
        The same kind of object that the function which made the run returned.

    Examples:
        >>> run = dx.sweep("yolov4-tiny", images="val2017", out="runs/maps", methods=["random"])
        >>> dx.load_run("runs/maps").images == run.images
        True
    """
    return open_run(Path(path))


def view(run: Any, *, model: Any = None, port: int | None = None, browser: bool = True) -> None:
    """Serve a run's page on this machine, with its model loaded, until it is interrupted.

    Args:
        run: A run, its folder, or the folder that `detexplain explain` wrote.
        model: The run's model, if it can't be loaded again from its file. For a comparison, the
            pair of A's and B's.
        port: The port to listen on. By default, a free one is chosen.
        browser: Whether to open the page in a web browser.

    Examples:
        >>> run = dx.diagnose("yolov4-tiny", images="val2017", annotations="instances.json",
        ...                   out="runs/errors", explain=0)
        >>> dx.view(run)  # doctest: +SKIP
    """
    from detexplain.live.server import serve

    path = Path(getattr(run, "path", run))
    with contextlib.suppress(KeyboardInterrupt), serve(path, model, port) as address:
        print(address, flush=True)
        if browser:
            webbrowser.open(address)
        while True:
            time.sleep(1)


def _run(study: Study, arguments: Mapping[str, Any], progress: bool) -> Any:
    """Check a study's settings, run the study, and write its results."""
    return study.prepare(load_settings(study.settings, arguments)).run(progress).write()
