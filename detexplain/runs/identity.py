"""Checks that a model is the one that made a run, where its checksum can't prove that."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError
from detexplain.data.dataset import Sample
from detexplain.data.sources import ImageFile
from detexplain.runs.folder import RunFolder
from detexplain.runs.manifest import read_manifest
from detexplain.runs.work import LoadedImage

_IMAGES = 3  # how many images with detections must agree
_BEST = 10  # detections compared per image; weaker ones come and go with rounding
# The tolerances are wide enough for another processor or for half precision.
_CONFIDENCE_TOLERANCE = 0.01
_PIXEL_TOLERANCE = 1.0


def check_same_model(model: Detector, folder: RunFolder[Any], samples: Iterable[Sample]) -> None:
    """Run the model on a few finished images, and raise InputError if its detections differ.

    An image with no detection proves little, so it is compared but does not count as agreement.
    """
    agreed = 0
    for sample, stored in _finished_images(folder, samples):
        image = LoadedImage(model, sample.pixels(model.levels))
        detections = image.scored_detections(None)
        if not (_contains(detections, stored[:_BEST]) and _contains(stored, detections[:_BEST])):
            advice = read_manifest(folder.path).upgrade_advice
            raise InputError(
                f"This {model.name} is not the model of the run in {folder.path}: it gives other "
                f"detections for {sample.name}. "
                + (advice or "Use the run's model, or another --out.")
            )
        if len(stored):
            agreed += 1
        if agreed == _IMAGES:
            return


def _finished_images(
    folder: RunFolder[Any], samples: Iterable[Sample]
) -> Iterator[tuple[Sample, DetectionTable]]:
    """Yield each finished, unchanged image with its stored detections.

    An image that is no longer among `samples` is looked for at the path in its record.
    """
    known = {sample.id: sample for sample in samples if sample.source}
    for record in folder.records():
        sample = known.get(record.image)
        if sample is None and Path(record.path).is_file():
            source = ImageFile(Path(record.path))
            sample = Sample(record.image, record.file, source, record.size, None)
        if record.error or record.detections is None or not (sample and sample.source):
            continue
        has_same_size = sample.size in (None, record.size or sample.size)
        if sample.source.checksum() == record.sha256 and has_same_size:
            yield sample, record.detections


def _contains(table: DetectionTable, wanted: DetectionTable) -> bool:
    """Return whether `table` has a match for each detection of `wanted`, except the weakest."""
    wanted = wanted.above(2 * _CONFIDENCE_TOLERANCE)
    same = (
        (wanted.classes[:, None] == table.classes)
        & (np.abs(wanted.confidence[:, None] - table.confidence) <= _CONFIDENCE_TOLERANCE)
        & (np.abs(wanted.xyxy[:, None] - table.xyxy).max(axis=2) <= _PIXEL_TOLERANCE)
    )
    return bool(same.any(axis=1).all())
