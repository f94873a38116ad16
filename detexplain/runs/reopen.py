"""Reopens a finished run's model and images, exactly as the run used them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError
from detexplain.core.frame import size_of
from detexplain.io.archive import Json
from detexplain.io.files import like_typed, sha256
from detexplain.io.images import decode_image
from detexplain.io.levels import parse_levels
from detexplain.report.photos import Photo
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record

_FILE_OPTIONS = ("cfg", "names")
_AFTER_LOADING = ("nms_iou", "max_detections", "levels")  # these also apply to a loaded model


def located(run: Path, manifest: Manifest, typed: str) -> str:
    """Resolve a path from the run's last command so that it works from the current directory."""
    return typed_in(run, manifest.given.folder, typed)


def typed_in(results: Path, folder: str | None, typed: str) -> str:
    """Resolve a path that was typed in `folder`, which is relative to the folder of results."""
    if not folder or not (results / folder / typed).exists():
        return typed
    return str(like_typed((results / folder).resolve(), Path(typed)) / typed)


def with_files_located(options: Json, locate: Callable[[str], str]) -> Json:
    """Return a model's loading options, with each path resolved by `locate`."""
    paths = (name for name in _FILE_OPTIONS if isinstance(options.get(name), str))
    return options | {name: locate(options[name]) for name in paths}


def open_model(run: Path, manifest: Manifest, given: Any = None) -> Detector:
    """Load the run's model with all its options, and check that it is still the same model.

    `given` supplies a model that can't be loaded from a file.
    """
    from detexplain.adapters.load import load_model

    source = manifest.given.model
    options = with_files_located(manifest.given.options, partial(located, run, manifest))
    if manifest.model.is_predictions:
        raise InputError(f"{run} was made from stored predictions. Diagnose again with --model.")
    if given is None and source is None:
        raise InputError(
            f"The model of {run} was a Python object, so it can't be loaded again. Pass it to "
            "dx.view as model=, or to dx.compare as models=(a, b)."
        )
    if isinstance(given, Detector):
        options = {name: options[name] for name in _AFTER_LOADING if name in options}
    model = load_model(located(run, manifest, source or "") if given is None else given, **options)
    if model.checksum != manifest.model.checksum:
        raise InputError(
            f"{model.name} is not the model that {run} was made with. "
            + (manifest.upgrade_advice or "Restore that one.")
        )
    return model


def open_image(run: Path, manifest: Manifest, record: Record[Any]) -> np.ndarray | None:
    """Return an image's pixels as the model got them, or None if its file is gone or changed."""
    path = Path(located(run, manifest, record.path))
    levels = manifest.settings.get("levels")
    try:
        if sha256(path) == record.sha256:
            return decode_image(path, record.file, record.size, parse_levels(levels))
    except (OSError, InputError):
        pass
    return None


def photo_of(run: Path, manifest: Manifest, record: Record[Any]) -> Photo:
    """Return the best available picture of an image, for the report.

    The sources, in order, are the record's pictures, the image file, the maps' preview and a blank
    canvas. `record` must have been read with its maps and pictures.
    """
    if record.size and not (kept := Photo(record.size, record.pictures)).is_blank:
        return kept
    if (pixels := open_image(run, manifest, record)) is not None:
        return Photo(size_of(pixels), {}, pixels)
    if record.maps:
        return Photo.of(next(iter(record.maps.values())))
    corners = [box.xyxy for box in record.truth or ()]
    corners += record.detections.xyxy.tolist() if record.detections else []
    width, height = np.ceil(np.reshape(corners, (-1, 4))[:, 2:].max(axis=0, initial=1)).tolist()
    return Photo(record.size or (int(width), int(height)), {})
