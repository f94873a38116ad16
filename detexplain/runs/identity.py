"""Checking that a model whose checksum can't vouch for it is the one that a run was made with."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError
from detexplain.data.dataset import Sample
from detexplain.io.files import sha256
from detexplain.runs.folder import RunFolder
from detexplain.runs.work import LoadedImage, sample_pixels

_IMAGES = 3  # with detections, that must agree
_BEST = 10  # detections of each; weaker ones come and go with rounding
# Wide enough for another processor or half precision.
_CONFIDENCE_TOLERANCE = 0.01
_PIXEL_TOLERANCE = 1.0


def check_same_model(model: Detector, folder: RunFolder[Any], samples: Iterable[Sample]) -> None:
    """Run it again on the run's own images. One with no detection proves little."""
    agreed = 0
    for sample, path, stored in _finished_images(folder, samples):
        detections = LoadedImage(
            model, sample_pixels(sample, path.read_bytes(), model.levels)
        ).scored_detections(None)
        if not (_contains(detections, stored[:_BEST]) and _contains(stored, detections[:_BEST])):
            raise InputError(
                f"This {model.name} is not the model of the run in {folder.path}: it gives other "
                f"detections for {sample.name}. Use the run's model, or another --out."
            )
        if len(stored) and (agreed := agreed + 1) == _IMAGES:
            return


def _finished_images(
    folder: RunFolder[Any], samples: Iterable[Sample]
) -> Iterator[tuple[Sample, Path, DetectionTable]]:
    """From the dataset, or else from where the run found them."""
    known = {sample.id: sample for sample in samples}
    for record in folder.records():
        sample = known.get(record.image) or Sample(record.image, record.file, None, None, None)
        path = sample.path or Path(record.path)
        usable = not record.error and path.is_file() and sha256(path) == record.sha256
        if usable and record.detections is not None:
            yield sample, path, record.detections


def _contains(table: DetectionTable, wanted: DetectionTable) -> bool:
    wanted = wanted.above(2 * _CONFIDENCE_TOLERANCE)
    same = (
        (wanted.classes[:, None] == table.classes)
        & (np.abs(wanted.confidence[:, None] - table.confidence) <= _CONFIDENCE_TOLERANCE)
        & (np.abs(wanted.xyxy[:, None] - table.xyxy).max(axis=2) <= _PIXEL_TOLERANCE)
    )
    return bool(same.any(axis=1).all())
