"""Opening a dataset together with stored predictions, which replace the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.boxes import area
from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError
from detexplain.core.labels import match_label
from detexplain.data.account import Account
from detexplain.data.dataset import Dataset, Sample
from detexplain.data.load import load_dataset
from detexplain.data.predictions import coco_json, yolo_text
from detexplain.data.predictions.classes import Numbering, choose_numbering
from detexplain.data.predictions.coverage import check_coverage
from detexplain.data.predictions.fit import Fit, boxes_in_pixels, usual_and_best_fits
from detexplain.data.predictions.stored import PREDICTION, WHAT_TO_GIVE, StoredPredictions
from detexplain.data.readers.common import UNREADABLE
from detexplain.io.names import Names

_MOST_UNREAD = 0.25
_PER_CLASS = 100  # COCO's AP counts at most this many boxes of one class in one image
_ALWAYS_KEPT = 0.3  # a confidence over which a box is always kept
_NO_NAME = "of a class that has no name here"


@dataclass(frozen=True)
class PredictedDataset:
    """A dataset whose samples hold their stored predictions."""

    dataset: Dataset
    labels: list[str]  # the names of the predictions' classes
    is_classifier: bool


def load_predicted(
    path: Path,
    images: Path | None,
    annotations: Any,
    split: str | None,
    names: Names | None,
    class_map: Mapping[str, str],
) -> PredictedDataset:
    """Read predictions and their dataset, choosing the reading that best matches the labels."""
    unread = Account()
    stored = _read(path, unread)
    if annotations is None and not stored.is_classifier:
        raise InputError("--predictions are scored against labels. Give --annotations too.")
    dataset = load_dataset(images, annotations, stored.is_classifier, split, need_photos=False)
    account = dataset.account
    account.left_out += unread.left_out
    usual, fit = usual_and_best_fits(stored, dataset)
    _check_mostly_read(stored, fit, account, path)
    check_coverage(stored, (usual, fit), dataset, path, images, annotations)
    if fit is not usual:
        account.readings.append(_other_reading_note(usual, fit, path))
    numbering = choose_numbering(stored, fit, dataset, names, class_map, path)
    labels = _labels(stored, dataset, numbering if names else None)
    classes = _class_indices(stored, numbering, labels)
    valid = fit.columns.valid
    samples = []
    for sample in dataset.samples:
        rows = np.array(fit.rows.get(sample.id, ()), int)
        rows = rows[valid[rows]]
        for row in rows[classes[rows] < 0]:
            example = f"class {stored.class_numbers[row]} in {stored.places[row]}"
            account.leave_out(PREDICTION, _NO_NAME, example)
        rows = rows[classes[rows] >= 0]
        boxes = boxes_in_pixels(fit.columns, rows, sample)
        table = DetectionTable(boxes, fit.columns.confidence[rows], classes[rows])
        samples.append(replace(sample, predicted=_usable(table, sample, account)))
    account.predictions = sum(len(sample.predicted or ()) for sample in samples)
    _check_mostly_used(stored, fit, classes, account, path)
    return PredictedDataset(replace(dataset, samples=tuple(samples)), labels, stored.is_classifier)


def _read(path: Path, account: Account) -> StoredPredictions:
    """Read a COCO results file or a folder of YOLO text files."""
    if not path.exists():
        raise InputError(f"The predictions {path} don't exist. Check --predictions.")
    if path.suffix.lower() == ".txt":
        raise InputError(f"{path} is one image's. Give --predictions its folder.")
    if not path.is_dir():
        return coco_json.read(path, account)
    # `val` with save_json=True alone leaves this file in its folder, and no text.
    if (path / "predictions.json").is_file() and not any(path.glob("**/*.txt")):
        return coco_json.read(path / "predictions.json", account)
    return yolo_text.read(path, account)


def _check_mostly_read(stored: StoredPredictions, fit: Fit, account: Account, path: Path) -> None:
    """Count the rows that can't be read, and raise InputError if there are too many."""
    valid = fit.columns.valid
    for row in np.flatnonzero(~valid):
        example = f"{stored.places[row]}: expected {fit.columns.description}, from 0 to 1"
        account.leave_out(PREDICTION, UNREADABLE, example)
    for tally in account.left_out:
        is_unread = (tally.what, tally.reason) == (PREDICTION, UNREADABLE)
        if is_unread and tally.count > _MOST_UNREAD * (tally.count + valid.sum()):
            raise InputError(
                f"Too little of {path} can be read to trust any figure: {tally} {WHAT_TO_GIVE}"
            )


def _check_mostly_used(
    stored: StoredPredictions, fit: Fit, classes: np.ndarray, account: Account, path: Path
) -> None:
    """Raise InputError if no box is left, or if most boxes on labels have an unknown class.

    Other boxes of unknown classes are harmless: a model may know more classes than the dataset.
    """
    unnamed = sum(classes[row] < 0 for row, _ in fit.on_labels)
    if (len(stored) and not account.predictions) or unnamed > len(fit.on_labels) / 2:
        faults = " ".join(str(tally) for tally in account.left_out if tally.what == PREDICTION)
        how_many = "Hardly any" if account.predictions else "No"
        raise InputError(
            f"{how_many} prediction of {path} can be used. {faults} Check it, or give --names."
        )


def _other_reading_note(usual: Fit, chosen: Fit, path: Path) -> str:
    """Return the message that says how and why the predictions were read in an unusual way."""
    changes = []
    if chosen.images is not usual.images:
        changes.append(f"its images go by {chosen.images.description}")
    if chosen.columns is not usual.columns:
        changes.append(f"its columns are {chosen.columns.description}")
    return (
        f"{path} is not read in the usual way: {', and '.join(changes)}. Its boxes then lie on "
        f"{chosen} labelled objects, and otherwise on {usual.covered.sum():,}."
    )


def _labels(stored: StoredPredictions, dataset: Dataset, given: Numbering | None) -> list[str]:
    """Return the model's class names.

    By default they include the dataset's classes, so that a class which is never predicted counts
    as missed.
    """
    used = sorted({box.label for sample in dataset.samples for box in sample.truth or ()})
    labels = list(dict.fromkeys(given.values() if given else [*dataset.classes.values(), *used]))
    stated = sorted(set(filter(None, stored.class_names)))
    return labels + [name for name in stated if match_label(name, labels) is None]


def _class_indices(
    stored: StoredPredictions, numbering: Numbering, labels: Sequence[str]
) -> np.ndarray:
    """Return each row's index among `labels`, or -1 where its class has no name."""
    rows = list(zip(stored.class_names, stored.class_numbers, strict=True))
    indices = {}
    for name, number in set(rows):
        known_as = name or (None if number is None else numbering.get(number))
        index = None if known_as is None else match_label(known_as, labels)
        indices[name, number] = -1 if index is None else index
    return np.array([indices[row] for row in rows], np.intp)


def _usable(table: DetectionTable, sample: Sample, account: Account) -> DetectionTable:
    """Sort an image's boxes, and leave out those that have no area or that AP would not count."""
    table = table[np.argsort(-table.confidence, kind="stable")]
    has_area = (table.xyxy[:, 2] > table.xyxy[:, 0]) & (area(table.xyxy) > 0)
    if not has_area.all():
        account.leave_out(PREDICTION, "with no area", sample.name, int((~has_area).sum()))
    table = table[has_area]
    kept = np.ones(len(table), bool)
    if len(sample.truth or ()) <= _PER_CLASS:
        for index in np.unique(table.classes):
            kept[np.flatnonzero(table.classes == index)[_PER_CLASS:]] = False
        kept |= table.confidence > _ALWAYS_KEPT
    if not kept.all():
        reason = f"weaker than the best {_PER_CLASS} of their class in an image, as in COCO's AP"
        account.leave_out(PREDICTION, reason, sample.name, int((~kept).sum()))
    return table[kept]
