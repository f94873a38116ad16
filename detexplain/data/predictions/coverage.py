"""Refusing predictions that were made for other images than the ones they would be scored on."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from detexplain.core.errors import InputError, Notice
from detexplain.data.account import OTHER_SPLIT, counted, listed
from detexplain.data.dataset import Dataset
from detexplain.data.load import load_dataset
from detexplain.data.predictions.fit import Fit, usual_and_best_fits
from detexplain.data.predictions.stored import PREDICTION, ImageKey, StoredPredictions
from detexplain.data.splits import file_split, folder_split

# If this share of the objects has a predicted box, and every prediction has an image, no other
# split is tried.
_SURELY_THIS_SPLIT = 0.8
# The share of images that may lack predictions while predictions also lack an image.
_MOST_UNPAIRED = 0.1


def check_coverage(
    stored: StoredPredictions,
    fits: tuple[Fit, Fit],
    dataset: Dataset,
    path: Path,
    images: Path | None,
    annotations: Any,
) -> None:
    """Raise InputError if the predictions are another split's, or too many match no image.

    `fits` holds the fit of the usual reading and the fit of the chosen reading. Predictions that
    are left out are counted in the dataset's account.
    """
    usual, fit = fits
    _refuse_ambiguous(fit, path)
    unplaced = set(stored.images) - fit.images.images.keys()
    labelled = [sample for sample in dataset.samples if sample.truth]
    unpredicted = [sample for sample in labelled if sample.id not in fit.rows]
    many_unpredicted = len(unpredicted) > _MOST_UNPAIRED * len(labelled)
    of_other_splits = set[ImageKey]()
    if unplaced or usual.share < _SURELY_THIS_SPLIT:
        for flags, other in _other_splits(dataset, images, annotations, stored.is_classifier):
            theirs = usual_and_best_fits(stored, other)[1]
            is_better = _fits_better(theirs, usual, many_unpredicted=many_unpredicted)
            if is_better and theirs.share >= fit.share:
                raise InputError(
                    f"{path} was made for another split. Its boxes lie on {theirs} objects of the "
                    f"split {other.account.split}, and on {usual} of {dataset.account.split}. Give "
                    f"{flags}."
                )
            of_other_splits |= unplaced & theirs.images.images.keys()
    unknown = unplaced - of_other_splits
    for key, place in zip(stored.images, stored.places, strict=True):
        if key in unplaced:
            reason = "that fits no one image of the data" if key in unknown else OTHER_SPLIT
            dataset.account.leave_out(PREDICTION, reason, f"{str(key)!r} in {place}")
    unknown_rows = sum(key in unknown for key in stored.images)
    is_one_image = images is not None and images.is_file()
    most_are_lost = unknown_rows > len(stored) / 2 and not is_one_image
    both_sides_lack = many_unpredicted and len(unknown) > _MOST_UNPAIRED * len(labelled)
    if (unplaced and not fit.rows) or most_are_lost or both_sides_lack:
        opening = f"No prediction of {path} is for an image of the data"
        if fit.rows:
            opening = (
                f"{unknown_rows:,} of the {counted(len(stored), PREDICTION)} of {path} are for no "
                "image of the data, so the figures would mislead"
            )
        raise InputError(
            f"{opening}. It names {listed(sorted(map(str, unknown or unplaced)), 3)}, and the "
            f"data has {listed([sample.name for sample in unpredicted or dataset.samples], 3)}. "
            "Give the annotations and the --split that it was made on."
        )


def _refuse_ambiguous(fit: Fit, path: Path) -> None:
    """Raise InputError if a prediction's image name matches several images."""
    for key, names in fit.images.ambiguous.items():
        raise InputError(
            f"{path} names {str(key)!r}, which could be {names[0]} or {names[1]}. Give each "
            "prediction its image's path as file_name. Ultralytics keeps such images apart in the "
            "folder that `val` writes with save_txt=True save_conf=True."
        )


def _fits_better(theirs: Fit, ours: Fit, *, many_unpredicted: bool) -> bool:
    """Return whether the predictions fit another split (`theirs`) clearly better than `ours`."""
    our_keys, their_keys = ours.images.images.keys(), theirs.images.images.keys()
    if not our_keys:
        return bool(their_keys)
    if len(our_keys & their_keys) <= len(our_keys) / 2 and not many_unpredicted:
        return False  # the file holds both splits, and a model may well do better on another
    our_objects, their_objects = max(len(ours.covered), 1), max(len(theirs.covered), 1)
    pooled = (ours.covered.sum() + theirs.covered.sum()) / (our_objects + their_objects)
    standard_error = (pooled * (1 - pooled) * (1 / our_objects + 1 / their_objects)) ** 0.5
    beyond_chance = theirs.share - ours.share > 3 * standard_error
    return bool(beyond_chance or theirs.share > max(2 * ours.share, 0.5))


def _other_splits(
    dataset: Dataset, images: Path | None, annotations: Any, classifier: bool
) -> Iterator[tuple[str, Dataset]]:
    """Yield each other split that can be read, with the flags that would choose it."""
    without_images = ", with no --images" if images else ""
    attempts: list[tuple[str, Path | None, Any, str | None]] = []
    for name in dataset.account.other_splits:
        attempts.append((f"--split {name}", images, annotations, name))
        attempts.append((f"--split {name}{without_images}", None, annotations, name))
    if isinstance(annotations, Path) and annotations.is_file():
        for sibling in _sibling_files(annotations):
            attempts.append((f"--annotations {sibling}{without_images}", None, sibling, None))
    seen = {dataset.account.split}
    for flags, its_images, its_labels, split in attempts:
        other = None
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=Notice):
            if split is None or split not in seen:
                other = load_dataset(its_images, its_labels, classifier, split, need_photos=False)
        if other and other.account.split not in seen:
            seen.add(other.account.split)
            yield flags, other


def _sibling_files(labels: Path) -> list[Path]:
    """Return the other splits' label files, from this file's folder or from sibling folders."""
    if file_split(labels.stem):
        beside = sorted(labels.parent.glob(f"*{labels.suffix}"))
        return [
            path for path in beside if file_split(path.stem) not in (None, file_split(labels.stem))
        ]
    if not folder_split(labels.parent.name):
        return []
    folders = (
        folder for folder in sorted(labels.parent.parent.iterdir()) if folder_split(folder.name)
    )
    return [folder / labels.name for folder in folders if folder != labels.parent]
