"""Reading every split of the dataset that some runs were made on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.boxes import Corners
from detexplain.core.errors import InputError, Notice
from detexplain.data.account import OTHER_SPLIT, Account
from detexplain.data.dataset import Dataset, Origin, Sample, TrueBox
from detexplain.data.load import load_dataset
from detexplain.data.locate import find_export
from detexplain.perturb.patches import in_fractions
from detexplain.runs.run import Run
from detexplain.studies.audit.subjects import CENTRE

TRAIN, VAL = "train", "val"


@dataclass(frozen=True)
class Correction:
    """A change to one label. With no `old` box, it adds one."""

    old: TrueBox | None
    new: TrueBox
    origin: Origin | None  # where the label file holds the old box


@dataclass(eq=False)
class DatasetPhoto:
    """One image on its way into the new dataset. Its labels have the dataset's own class names."""

    sample: Sample
    old_split: str | None  # None for an image that the source does not have
    split: str
    classes: frozenset[str] = frozenset()  # the model's names of its objects
    is_whole_image: bool = False  # whether it has a class and no box, as a classifier's image has
    corrections: list[Correction] = field(default_factory=list)
    name: str = ""  # its path under its split's folder of images

    @property
    def truth(self) -> list[TrueBox]:
        """Return its labels, with the corrections made."""
        changed = {one.old: one.new for one in self.corrections if one.old}
        added = [one.new for one in self.corrections if not one.old]
        return [changed.get(box, box) for box in self.sample.truth or ()] + added

    @property
    def objects(self) -> tuple[Corners, ...]:
        """Return the places that no edit may cover, in fractions of the photo."""
        if self.is_whole_image:
            return (CENTRE,)
        size = self.sample.size or (1, 1)
        return tuple(in_fractions(box.xyxy, size) for box in self.truth)

    def pixels(self) -> np.ndarray:
        return self.sample.pixels(None)


@dataclass
class SourceData:
    """The dataset that the runs were made on."""

    path: Path  # as --annotations gave it, or --images for folders of classes
    format: str
    photos: list[DatasetPhoto]
    class_names: list[str]
    names_file: Path | None  # of a YOLO dataset
    has_class_folders: bool
    notes: list[str]  # on what could not be read, and so is not in the new dataset
    studied_split: str  # the split that the first run was made on

    def of_split(self, split: str) -> list[DatasetPhoto]:
        """Return the photos that the new dataset has in this split."""
        return [photo for photo in self.photos if photo.split == split]

    @property
    def splits(self) -> list[str]:
        """Return the names of the splits that have a photo, with training first."""
        return sorted(
            {photo.split for photo in self.photos}, key=lambda s: (s != TRAIN, s != VAL, s)
        )


def _labels_of(run: Run[Any, Any]) -> Path | None:
    """Return the path of a run's labels, if they came from files."""
    given, manifest = run.manifest.given, run.manifest
    has_class_folders = manifest.model.is_classifier and manifest.kind != "field"
    typed = given.annotations or (given.images if has_class_folders else None)
    return Path(run.located(typed)) if typed else None


def split_of(run: Run[Any, Any]) -> str:
    """Return the name of the split that a run was made on."""
    return run.manifest.details.get("dataset", {}).get("split") or VAL


def read_source(runs: Sequence[Run[Any, Any]]) -> SourceData | None:
    """Read the dataset of these runs, or return None if none of them names one."""
    labelled = {path.resolve(): (path, run) for run in runs[::-1] if (path := _labels_of(run))}
    if not labelled:
        return None
    (path, run), *others = labelled.values()
    if others:
        raise InputError(
            f"{run.path} was made on {path}, and {others[0][1].path} on {others[0][0]}. Repair one "
            "dataset at a time, with the runs that were given the same --annotations."
        )
    if not path.exists():
        raise InputError(
            f"{run.path} was made on {path}, which is not there. Put it back, or run that command "
            "again on the dataset's new place."
        )
    with warnings.catch_warnings(action="ignore", category=Notice):  # the runs have shown them
        datasets, notes = _read_splits(run, path)
    photos = [
        photo
        for split, dataset in datasets.items()
        for photo in _photos(run, split, dataset, notes)
    ]
    first = next(iter(datasets.values()))
    names = [name for dataset in datasets.values() for name in dataset.classes.values()]
    names_file = None
    if first.account.format.startswith("YOLO"):
        names, names_file = (
            list(first.classes.values()),
            find_export(path, None, None, Account()).names,
        )
    else:
        names += sorted({box.label for photo in photos for box in photo.truth})
        names = list(dict.fromkeys(names))
    has_class_folders = run.manifest.given.annotations is None
    if has_class_folders and not all(photo.truth for photo in photos):
        return None  # a classifier's plain folder of photos is no dataset
    return SourceData(
        path,
        first.account.format,
        photos,
        names,
        names_file,
        has_class_folders,
        notes,
        split_of(run),
    )


def _read_splits(run: Run[Any, Any], path: Path) -> tuple[dict[str, Dataset], list[str]]:
    """Return each split of a run's dataset, and a note on each one that can't be read."""
    given, is_classifier = run.manifest.given, run.manifest.model.is_classifier
    annotations = path if given.annotations else None
    # A field run's --images are its footage, and one image of a dataset stands for all of it.
    images = Path(run.located(given.images)) if given.images else None
    images = images if images and images.is_dir() and run.manifest.kind != "field" else None
    own = load_dataset(images, annotations, is_classifier, given.split)
    datasets, notes = {own.account.split or VAL: own}, []
    for split in dict.fromkeys([*own.account.other_splits, *own.declared]):
        errors = []
        # --images may hold the run's split alone, or every split.
        for folder in dict.fromkeys([images, None] if annotations else [images]):
            if split not in datasets:
                try:
                    datasets[split] = load_dataset(folder, annotations, is_classifier, split)
                except InputError as error:
                    errors.append(error)
        if split == TRAIN and split not in datasets:
            raise InputError(f"The training split can't be read. {errors[-1]}")
        if split not in datasets:
            notes.append(f"The split {split} is left out, since it can't be read. {errors[-1]}")
    for split in [name for name in datasets if name not in (TRAIN, VAL, own.account.split)]:
        others = {s.path for name, data in datasets.items() if name != split for s in data.samples}
        if all(sample.path in others for sample in datasets[split].samples):  # such as trainval
            del datasets[split]
            notes.append(f"The split {split} is left out, since other splits have all its images.")
    return datasets, notes


def _photos(
    run: Run[Any, Any], split: str, dataset: Dataset, notes: list[str]
) -> list[DatasetPhoto]:
    """Return a split's photos, and add a note on the images that are left out."""
    manifest = run.manifest
    notes += (
        f"Left out of {split}: {tally}"
        for tally in dataset.account.left_out
        if tally.what == "image" and tally.reason != OTHER_SPLIT
    )
    dataset = replace(dataset, account=dataset.account.model_copy(deep=True))
    names = dataset.match_labels(
        manifest.model.labels, manifest.settings.get("class_map", {}), False
    )
    return [
        DatasetPhoto(
            sample,
            split,
            split,
            frozenset(names.get(box.label, box.label) for box in sample.truth or ()),
            manifest.model.is_classifier,
        )
        for sample in sorted(dataset.samples, key=lambda sample: sample.name)
        if sample.path
    ]
