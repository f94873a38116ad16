"""Choosing how to read stored predictions, by how well their boxes match the labels.

A reading is one interpretation of the file: how its rows name their images, and what its columns
mean. Boxes that hardly touch the labels are far more often misread than wrong. A wrong reading can
beat the right one only by chance, so a reading that beats the usual one by more than chance
replaces it.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.data.dataset import Dataset, ImageId, Sample
from detexplain.data.predictions.images import ImageReading, image_readings
from detexplain.data.predictions.stored import ColumnReading, StoredPredictions

_MOST_IMAGES = 500  # a reading is judged on at most this many images
_LEAST_VALID = 0.75  # the share of rows that must be valid under a reading
_STANDARD_ERRORS = 3


@dataclass(frozen=True, eq=False)
class Fit:
    """How well the most confident boxes match the labels under one reading, ignoring classes."""

    images: ImageReading
    columns: ColumnReading
    rows: Mapping[ImageId, list[int]]  # the rows of each image's predictions
    covered: np.ndarray  # for each labelled object, whether one of those boxes lies on it
    on_labels: list[tuple[int, str]]  # each such box's row, and the class of its label

    @property
    def share(self) -> float:
        """Return the share of the labelled objects that a box matches."""
        return float(self.covered.mean()) if len(self.covered) else 0.0

    def __str__(self) -> str:
        return f"{self.covered.sum():,} of {len(self.covered):,}"


def clearly_better(other: np.ndarray, usual: np.ndarray) -> bool:
    """Return whether `other` has significantly more successes than `usual` on the same cases."""
    gained, lost = int((other & ~usual).sum()), int((usual & ~other).sum())
    if gained > lost and gained - lost >= _STANDARD_ERRORS * (gained + lost) ** 0.5:
        return True
    # A handful of cases can't reach significance, so then `other` must get most of them right.
    return gained >= min(2, len(other)) and other.sum() > max(2 * usual.sum(), len(other) / 2)


def usual_and_best_fits(stored: StoredPredictions, dataset: Dataset) -> tuple[Fit, Fit]:
    """Return the fit of the usual reading, and of the reading to use, which may be the same."""
    by_image = image_readings(list(dict.fromkeys(stored.images)), dataset)
    usual_columns, *other_columns = stored.readings
    columns = [usual_columns, *filter(makes_sense, other_columns)]
    labelled = [sample for sample in dataset.samples if sample.truth]
    judged = labelled[:: len(labelled) // _MOST_IMAGES + 1]
    rows = [_rows_by_image(stored, reading) for reading in by_image]
    usual, *others = (
        _fit(judged, images, image_rows, reading)
        for (images, image_rows), reading in product(zip(by_image, rows, strict=True), columns)
    )
    best = max(others, key=lambda fit: fit.share, default=usual)
    return usual, best if clearly_better(best.covered, usual.covered) else usual


def makes_sense(reading: ColumnReading) -> bool:
    """Return whether most rows give a possible box and confidence under this reading."""
    return bool(reading.valid.sum() >= _LEAST_VALID * len(reading.valid))


def boxes_in_pixels(reading: ColumnReading, rows: np.ndarray, sample: Sample) -> np.ndarray:
    """Return the boxes of these rows in the pixels of the sample's image."""
    scale = np.tile(sample.size or (1, 1), 2) if reading.in_fractions else 1
    return reading.xyxy[rows] * scale


def _rows_by_image(stored: StoredPredictions, reading: ImageReading) -> dict[ImageId, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(stored.images):
        if key in reading.images:
            rows[reading.images[key]].append(row)
    return dict(rows)


def _fit(
    samples: list[Sample],
    images: ImageReading,
    rows: Mapping[ImageId, list[int]],
    columns: ColumnReading,
) -> Fit:
    """Match each image's most confident boxes to its labels under one reading.

    An image contributes as many boxes as it has objects, so no confidence threshold is needed.
    """
    covered = []
    on_labels = []
    valid = columns.valid
    for sample in samples:
        truth = [box for box in sample.truth or () if not box.crowd]
        image_rows = np.array(rows.get(sample.id, ()), int)
        image_rows = image_rows[valid[image_rows]]
        best = image_rows[np.argsort(-columns.confidence[image_rows], kind="stable")][: len(truth)]
        true_boxes = np.reshape([box.xyxy for box in truth], (-1, 4))
        overlaps = iou(boxes_in_pixels(columns, best, sample), true_boxes)
        covered += (overlaps >= MATCH_IOU).any(axis=0).tolist()
        for row, with_labels in zip(best.tolist(), overlaps, strict=True):
            if with_labels.max() >= MATCH_IOU:
                on_labels.append((row, truth[with_labels.argmax()].label))
    return Fit(images, columns, rows, np.array(covered, bool), on_labels)
