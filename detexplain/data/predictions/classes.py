"""Naming the class numbers of stored predictions, by the labels that their boxes lie on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.core.errors import InputError
from detexplain.core.labels import coco_slots, label_key
from detexplain.data.dataset import Dataset, ImageId
from detexplain.data.predictions.fit import Fit, clearly_better
from detexplain.data.predictions.stored import StoredPredictions
from detexplain.io.names import Names, resolve_labels

Numbering = Mapping[ImageId, str]  # each class's name, by its number in the predictions
_LEAST_EVIDENCE = 3  # the boxes needed before another numbering can replace the usual one


def choose_numbering(
    stored: StoredPredictions,
    fit: Fit,
    dataset: Dataset,
    names: Names | None,
    class_map: Mapping[str, str],
    path: Path,
) -> Numbering:
    """Return the usual class numbering, unless another agrees far better with the labels."""
    numberings = _numberings(dataset, names, counts_from_0=stored.is_text)
    usual, *_ = numberings
    numbers: dict[int, ImageId] = {}  # by row, for rows that give no class name
    for rows in fit.rows.values():
        for row in rows:
            number = stored.class_numbers[row]
            if not stored.class_names[row] and number is not None:
                numbers[row] = number
    if not numbers:
        return numberings[usual]
    if not numberings[usual]:
        raise InputError(
            f"{path} gives classes by number, and these labels have no order of classes. Give the "
            "model's class names with --names."
        )
    pairs = [
        (numbers[row], class_map.get(label, label))
        for row, label in fit.on_labels
        if row in numbers
    ]
    agreed = {how: _agreement(numbering, pairs).sum() for how, numbering in numberings.items()}
    best = max(agreed, key=agreed.__getitem__)
    if agreed[best] < max(2 * agreed[usual], _LEAST_EVIDENCE):
        used = set(numbers.values())
        fitting = (how for how, numbering in numberings.items() if used <= numbering.keys())
        best = usual if agreed[usual] >= _LEAST_EVIDENCE else next(fitting, usual)
    if not names:
        _refuse_another_order(numberings[best], pairs, path)
    if best != usual:
        dataset.account.readings.append(
            f"The class numbers of {path} are read as {best}: {agreed[best]:,} confident boxes "
            f"then agree with their labels, against {agreed[usual]:,} as {usual}."
        )
    return numberings[best]


def _numberings(
    dataset: Dataset, names: Names | None, *, counts_from_0: bool
) -> dict[str, Numbering]:
    """Return the ways in which tools number classes, with the usual one first."""
    whose = "--names" if names else "the dataset's classes"
    ordered = resolve_labels(names, None) if names else list(dataset.classes.values())
    numberings: dict[str, Numbering] = {}
    if not (names or counts_from_0) and dataset.account.format in ("COCO", "LVIS"):
        numberings["the annotations' category ids"] = dataset.classes
    for start in (0, 1) if counts_from_0 else (1, 0):  # Ultralytics' JSON counts from 1
        places: dict[ImageId, str] = dict(enumerate(ordered, start))
        numberings[f"places in {whose}, counted from {start}"] = places
    known = {label_key(name): name for name in ordered}
    slots: dict[ImageId, str] = {
        number: known[label_key(name)]
        for number, name in enumerate(coco_slots())
        if label_key(name) in known
    }
    return numberings | ({"COCO's category ids": slots} if len(slots) == 80 else {})


def _agreement(numbering: Numbering, pairs: Sequence[tuple[ImageId, str]]) -> np.ndarray:
    """Return, for each pair of a predicted class number and a true label, whether they agree."""
    same = (label_key(numbering.get(number, "")) == label_key(label) for number, label in pairs)
    return np.fromiter(same, bool)


def _refuse_another_order(
    numbering: Numbering, pairs: Sequence[tuple[ImageId, str]], path: Path
) -> None:
    """Raise InputError if the model clearly orders its classes by no known convention.

    That order is not adopted, because fitting it to the labels would inflate the model's score.
    """
    if len(pairs) < _LEAST_EVIDENCE:
        return
    counts = Counter(pairs)
    numbers, labels = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    table = [[counts[number, label] for label in labels] for number in numbers]
    chosen = zip(*scipy.optimize.linear_sum_assignment(table, maximize=True), strict=True)
    fitted = {numbers[row]: labels[column] for row, column in chosen}
    with_fitted, as_read = _agreement(fitted, pairs), _agreement(numbering, pairs)
    # Fitting wins one box for each class even from noise, and more from a model that guesses.
    if with_fitted.mean() < 2 / 3 or with_fitted.sum() <= len(fitted) + 1:
        return
    if clearly_better(with_fitted, as_read):
        moved = [pair for pair in fitted.items() if not _agreement(numbering, [pair])[0]]
        moved.sort(key=lambda pair: -counts[pair])
        examples = " and ".join(f"class {number} on {label!r}" for number, label in moved[:2])
        raise InputError(
            f"The classes of {path} seem to be in another order than the dataset's: its boxes lie "
            f"on the labels, but with {examples}. Give the model's class names, in its own order, "
            "with --names."
        )
