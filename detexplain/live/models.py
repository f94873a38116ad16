"""Loads the models that a live page can ask: a run's own, a comparison's two, or `explain`'s."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from detexplain.adapters.detector import Detector
from detexplain.adapters.load import load_model
from detexplain.core.errors import InputError
from detexplain.report.explanations import ResultOrigin, saved_results
from detexplain.runs import reopen
from detexplain.runs.run import Run
from detexplain.studies.table import open_run


@dataclass(frozen=True)
class LiveModel:
    """A model that the page can ask, with the settings under which the folder used it."""

    detector: Detector
    threshold: float | None  # None for the model's default
    seed: int = 0
    run: Run[Any, Any] | None = None  # the run that says how the model gets its images


def load_models(
    folder: Path, run: Run[Any, Any] | None, given: Any
) -> tuple[dict[str, LiveModel], list[str]]:
    """Return the models by name, and the reason for each one that can't be loaded.

    A folder's only model has an empty name. `given` is a model, or a comparison's pair.
    """
    models, reasons = {}, []
    for name, load in _loaders(folder, run, given):
        try:
            models[name] = load()
        except InputError as error:
            if given is not None:
                raise
            reasons.append(f"{name}: {error}" if name else str(error))
    return models, reasons


def _loaders(
    folder: Path, run: Run[Any, Any] | None, given: Any
) -> Iterator[tuple[str, Callable[[], LiveModel]]]:
    """Yield the name of each model, and a function that loads it."""
    if run is None and given is None:
        yield from _explain_loaders(folder)
    elif run is None:
        yield "", lambda: LiveModel(load_model(given), None)
    elif run.manifest.kind != "comparison":
        yield "", partial(_of_run, run, given)
    elif given is not None and not isinstance(given, tuple | list):
        model = load_model(given)
        yield model.name, lambda: LiveModel(model, run.manifest.threshold, run=run)
    else:
        details = run.manifest.details
        sides = zip("AB", details["names"], details["runs"], given or (None, None), strict=False)
        for side, name, path, model in sides:
            yield f"{side}: {name}", partial(_of_compared, folder / path, model)


def _of_compared(path: Path, given: Any) -> LiveModel:
    return _of_run(open_run(path.resolve()), given)


def _of_run(run: Run[Any, Any], given: Any) -> LiveModel:
    """Load a run's model. A run of stored predictions has none, so any given model is taken."""
    is_free = given is not None and run.manifest.model.is_predictions
    model = load_model(given) if is_free else run.open_model(given)
    return LiveModel(model, run.manifest.threshold, run.manifest.settings.get("seed", 0), run)


def _explain_loaders(folder: Path) -> Iterator[tuple[str, Callable[[], LiveModel]]]:
    """Yield a loader for each model that `explain` used in a folder."""
    stored = (result.origin.get("origin") for result in saved_results(folder))
    origins = map(ResultOrigin.model_validate, filter(None, stored))
    distinct = {(origin.model, str(origin.options)): origin for origin in origins}
    if not distinct:
        yield "", _unrecorded
    names: list[str] = []
    for origin in distinct.values():
        name = Path(origin.model or "").name
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
        yield names[-1] if len(distinct) > 1 else "", partial(_of_result, folder, origin)


def _of_result(folder: Path, origin: ResultOrigin) -> LiveModel:
    locate = partial(reopen.typed_in, folder, origin.folder)
    options = reopen.with_files_located(origin.options, locate)
    return LiveModel(load_model(locate(origin.model or ""), **options), origin.threshold)


def _unrecorded() -> LiveModel:
    raise InputError("These explanations don't record their model. Run detexplain explain again.")
