"""Stored predictions, paired with a dataset's images and classes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detexplain.core.boxes import MATCH_IOU, area, iou
from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError
from detexplain.core.labels import coco_slots, label_key, match_label
from detexplain.data.account import Account, listed
from detexplain.data.dataset import Dataset, ImageId, Sample
from detexplain.data.folder import ImageFolder, stem_of
from detexplain.data.readers.predictions import PREDICTION, Prediction, read_predictions
from detexplain.io.names import Names, resolve_labels

Numbering = Mapping[ImageId, str]  # each class's name, by its number in the predictions
_PER_CLASS = 100  # of one image, that COCO's AP counts
_SURE = 0.3  # a confidence over which a box is always kept, and shows how classes are numbered
_LEAST_EVIDENCE = 3  # boxes, before another numbering is preferred to the usual one


def with_predictions(
    dataset: Dataset, path: Path, names: Names | None, class_map: Mapping[str, str]
) -> tuple[Dataset, list[str]]:
    """The dataset with each image's predictions, and the names of their classes."""
    account, predictions = dataset.account, read_predictions(path, dataset.account)
    by_image = _by_image(predictions, dataset, path)
    numberings = _numberings(dataset, names, is_folder=path.is_dir())
    numbering = _best_numbering(numberings, by_image, dataset, class_map, path)
    stated = sorted({p.name for p in predictions if p.name})
    # The dataset's classes are all scored, so that one which is never predicted counts as missed.
    labels = list(dict.fromkeys(numbering.values() if names else _class_names(dataset)))
    labels += [name for name in stated if match_label(name, labels) is None]
    numbers = {number: match_label(name, labels) for number, name in numbering.items()}
    samples = []
    for sample in dataset.samples:
        rows = []
        for prediction in by_image.get(sample.id, ()):
            name, number = prediction.name, prediction.number
            index = match_label(name, labels) if name else numbers.get(number)
            if index is None:
                example = f"class {number} in {prediction.place}"
                account.leave_out(PREDICTION, "of a class that has no name here", example)
            else:
                rows.append((*_pixels(prediction, sample), prediction.confidence, index))
        samples.append(replace(sample, predicted=_table(rows, sample, account)))
    account.predictions = sum(len(sample.predicted or ()) for sample in samples)
    if predictions and not account.predictions:
        faults = " ".join(str(tally) for tally in account.left_out if tally.what == PREDICTION)
        raise InputError(
            f"No prediction of {path} can be used. {faults} Check it, or give --names."
        )
    return replace(dataset, samples=tuple(samples)), labels


def _class_names(dataset: Dataset) -> list[str]:
    used = sorted({box.label for sample in dataset.samples for box in sample.truth or ()})
    return [*dataset.classes.values(), *used]


def _pixels(prediction: Prediction, sample: Sample) -> np.ndarray:
    scale = np.tile(sample.size or (1, 1), 2) if prediction.in_fractions else 1
    return np.multiply(prediction.xyxy, scale)


def _by_image(
    predictions: Sequence[Prediction], dataset: Dataset, path: Path
) -> dict[ImageId, list[Prediction]]:
    """By a file's name where there is one, since Ultralytics' ids are not the annotations'."""
    ids = {sample.id for sample in dataset.samples}
    folder = ImageFolder(
        Path(), (Path(sample.name.replace("\\", "/")) for sample in dataset.samples)
    )
    by_name = {"/".join(Path(s.name.replace("\\", "/")).parts): s.id for s in dataset.samples}
    stems = {stem_of(name.rpartition("/")[2]): image for name, image in by_name.items()}
    numbered = {int(stem): image for stem, image in stems.items() if stem.isdecimal()}
    keys = dict.fromkeys(prediction.image for prediction in predictions)
    if len(keys.keys() & numbered) <= len(keys.keys() & ids):
        numbered = {}
    places: dict[ImageId, ImageId | None] = {}
    for key in keys:
        if isinstance(key, int):
            places[key] = numbered.get(key) if numbered else key if key in ids else None
        else:
            matches = folder.find(key)[1]
            places[key] = key if key in ids else by_name[matches[0]] if len(matches) == 1 else None
    by_image = defaultdict(list)
    for prediction in predictions:
        if (image := places[prediction.image]) is None:
            example = f"{prediction.image!r} in {prediction.place}"
            dataset.account.leave_out(PREDICTION, "that fits no one image of the data", example)
        else:
            by_image[image].append(prediction)
    if predictions and not by_image:
        raise InputError(
            f"No prediction of {path} is for an image of the data. It names "
            f"{listed(list(map(str, keys)), 3)}, and the data has "
            f"{listed([sample.name for sample in dataset.samples], 3)}. Give the annotations and "
            "the --split that it was made on."
        )
    return by_image


def _numberings(dataset: Dataset, names: Names | None, *, is_folder: bool) -> dict[str, Numbering]:
    """The ways in which tools number classes, the usual one first."""
    whose = "--names" if names else "the dataset's classes"
    ordered = resolve_labels(names, None) if names else list(dataset.classes.values())
    from_0, from_1 = (dict(enumerate(ordered, start)) for start in (0, 1))
    numberings: dict[str, Numbering] = {}
    if not (names or is_folder) and dataset.account.format in ("COCO", "LVIS"):
        numberings["the annotations' category ids"] = dataset.classes
    for start in (0, 1) if is_folder else (1, 0):  # Ultralytics' JSON counts from 1
        numberings[f"places in {whose}, counted from {start}"] = dict(
            (from_0, from_1)[start].items()
        )
    known = {label_key(name): name for name in ordered}
    slots = {n: known[k] for n, name in enumerate(coco_slots()) if (k := label_key(name)) in known}
    return numberings | ({"COCO's category ids": dict(slots.items())} if len(slots) == 80 else {})


def _best_numbering(
    numberings: dict[str, Numbering],
    by_image: Mapping[ImageId, Sequence[Prediction]],
    dataset: Dataset,
    class_map: Mapping[str, str],
    path: Path,
) -> Numbering:
    """The usual one, unless the labels under the boxes clearly speak for another."""
    usual, *_ = numberings
    used = {p.number for predictions in by_image.values() for p in predictions if not p.name}
    if not used:
        return numberings[usual]
    if not numberings[usual]:
        raise InputError(
            f"{path} gives classes by number, and these labels have no order of classes. Give the "
            "model's class names with --names."
        )
    pairs = []  # of a sure box's number, and the class of a label that it lies on
    for sample in dataset.samples:
        sure = [p for p in by_image.get(sample.id, ()) if p.confidence > _SURE and not p.name]
        if sure and sample.truth:
            boxes = np.array([_pixels(prediction, sample) for prediction in sure])
            on = iou(boxes, np.array([box.xyxy for box in sample.truth])) >= MATCH_IOU
            labels = [class_map.get(box.label, box.label) for box in sample.truth]
            pairs += [(sure[row].number, label_key(labels[at])) for row, at in np.argwhere(on)]
    agreed = {
        how: sum(label_key(numbering.get(number, "")) == label for number, label in pairs)
        for how, numbering in numberings.items()
    }
    best = max(agreed, key=agreed.__getitem__)
    if agreed[best] < max(2 * agreed[usual], _LEAST_EVIDENCE):
        fitting = (how for how, numbering in numberings.items() if used <= numbering.keys())
        best = usual if agreed[usual] >= _LEAST_EVIDENCE else next(fitting, usual)
    if best != usual:
        dataset.account.readings.append(
            f"The class numbers of {path} are read as {best}: {agreed[best]:,} confident boxes "
            f"then agree with their labels, against {agreed[usual]:,} as {usual}."
        )
    return numberings[best]


def _table(rows: list[tuple[float, ...]], sample: Sample, account: Account) -> DetectionTable:
    table = DetectionTable.from_rows(rows)
    table = table[np.argsort(-table.confidence, kind="stable")]
    solid = (table.xyxy[:, 2] > table.xyxy[:, 0]) & (area(table.xyxy) > 0)
    if not solid.all():
        account.leave_out(PREDICTION, "with no area", sample.name, int((~solid).sum()))
    table, kept = table[solid], np.ones(solid.sum(), bool)
    if len(sample.truth or ()) <= _PER_CLASS:
        for index in np.unique(table.classes):
            kept[np.flatnonzero(table.classes == index)[_PER_CLASS:]] = False
        kept |= table.confidence > _SURE
    if not kept.all():
        reason = f"weaker than the best {_PER_CLASS} of their class in an image, as in COCO's AP"
        account.leave_out(PREDICTION, reason, sample.name, int((~kept).sum()))
    return table[kept]
