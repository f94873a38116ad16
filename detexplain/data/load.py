"""Opening a dataset, and choosing images from it."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from detexplain.core.errors import InputError
from detexplain.core.frame import size_of
from detexplain.core.labels import find_label
from detexplain.core.targets import TargetsLike, as_targets
from detexplain.data import formats
from detexplain.data.account import OTHER_SPLIT, Account
from detexplain.data.dataset import Dataset, Entry, ImageId, Sample, TrueBox
from detexplain.data.folder import ImageFolder
from detexplain.data.locate import ONE_FILE, Export, find_export, find_images, yolo_labels_near
from detexplain.data.pairing import check_paired, pair_entries, pair_label_files, to_sample
from detexplain.data.readers import coco, cvat, labelme, supervision, table, voc, yolo
from detexplain.data.readers.common import UNREADABLE, check_mostly_read
from detexplain.data.selection import (
    images_of_split,
    in_split,
    labels_of_split,
    split_before_images,
)
from detexplain.data.sources import ImageFile
from detexplain.data.splits import choose_split, file_split, folder_split, path_split, usual_name
from detexplain.io.images import read_image
from detexplain.io.names import read_names

_READERS = {formats.CVAT: cvat.read, formats.TABLE: table.read}
_IMAGE_READERS = {formats.VOC: voc.read, formats.LABELME: labelme.read}

TYPED_BOXES = "typed boxes"  # the format of labels that are given with --truth


def load_dataset(
    images: Path | None,
    annotations: Any,
    classifier: bool = False,
    split: str | None = None,
    *,
    need_photos: bool = True,
) -> Dataset:
    """Open one split of a dataset. `annotations` is a path, a DetectionDataset, or None.

    If `need_photos` is false and one label file describes all images, an image is kept even if its
    file is absent.
    """
    if annotations is None:
        if images is None:
            raise InputError("Give --images, or --annotations that say where the images are.")
        return _unlabelled(ImageFolder.at(images), classifier, split)
    if isinstance(annotations, Dataset):  # a dataset in memory has no other split
        choose_split((), split, Account(source="The dataset"))
        return replace(annotations, account=annotations.account.model_copy(deep=True))
    if not isinstance(annotations, Path):
        account = Account(format="supervision", source="The DetectionDataset")
        choose_split((), split, account)
        entries, their_folder = supervision.read(annotations, account)
        return _from_entries(
            entries, ImageFolder.at(images) if images else their_folder, account, whole=True
        )
    account = Account(source=str(annotations))
    export = find_export(annotations, images, split, account)
    account.format = export.format
    whole = images is None or images.is_dir()  # false if --images is a single file
    wanted = split_before_images(export, split)
    _check_declared(export, usual_name(split or "val"), account, lists_only=True)
    try:
        folder = ImageFolder.at(images) if images else find_images(export, wanted)
    except InputError:
        if images or need_photos or export.format not in ONE_FILE:
            raise
        folder = ImageFolder(export.root, ())
    if export.format in ONE_FILE:
        dataset = _from_one_file(export, folder, split, account, whole, need_photos=need_photos)
    else:
        dataset = _from_label_files(export, folder, split, account, whole)
    # If a declared split is missing, other images near the index file would be mistaken for it.
    is_stand_in = split is None and account.split != "test"
    _check_declared(export, account.split, account, lists_only=images is not None)
    _check_declared(export, "val" if is_stand_in else None, account, lists_only=images is not None)
    check_mostly_read(account)
    places = (place for places in export.splits.values() for place in places)
    split_lists = tuple(place for place in places if isinstance(place, Path))
    return replace(dataset, declared=tuple(export.splits), split_lists=split_lists)


def _check_declared(
    export: Export, split: str | None, account: Account, *, lists_only: bool
) -> None:
    """Refuse an index that puts a split's images in a list or folder which is not there.

    --images can stand in for a folder. Nothing can stand in for a list, which alone says which
    images belong to the split.
    """
    for place in export.splits.get(split or "", ()):
        if isinstance(place, Path):
            continue
        if place.lower().endswith(".txt"):
            raise InputError(
                f"{account.source} lists its {split} images in {place}, which is not there. "
                "Restore that list, or correct its path."
            )
        if not lists_only:
            images = "validation" if split == "val" else split
            raise InputError(
                f"{account.source} puts its {images} images at {place}, which is not there. "
                "Correct that path, or give their folder with --images."
            )


def _record_folder(account: Account, folder: ImageFolder) -> None:
    """Record the image folder in the account, and count its images in unsupported formats."""
    account.folder = str(folder.root)
    for path in folder.unreadable:
        account.leave_out("image", "in a format that is not read", path)


def _unlabelled(folder: ImageFolder, classifier: bool, split: str | None) -> Dataset:
    """Open images that have no label files. A classifier takes its labels from their folders."""
    account = Account(source=str(folder.root))
    _record_folder(account, folder)
    names = list(folder.files)
    in_class_folders = [n for n in names if n.count("/") > 1 and folder_split(n.split("/")[0])]
    nested = classifier and len(in_class_folders) > sum(
        not folder_split(n.split("/")[0]) for n in names
    )
    if nested:
        # A split of loose photos, as a competition's test set is, has no labels to score.
        labelled_splits = {folder_split(name.split("/")[0]) or "" for name in in_class_folders}
        default = choose_split(labelled_splits, None, Account())
        names = images_of_split(folder, {}, split or default, account, is_default=split is None)
        if account.split in labelled_splits:
            for name in sorted(set(names) - set(in_class_folders)):
                account.leave_out("image", "in no class's folder", name)
            names = [name for name in names if name.count("/") > 1]
    elif split:
        names = images_of_split(folder, {}, split, account)
    depth = 1 if nested else 0
    if classifier and all(name.count("/") > depth for name in names):
        account.format = "a folder for each class"
        entries = [table.classified(name, name.split("/")[depth]) for name in names]
        return Dataset(
            tuple(to_sample(e, e.name, folder.files[e.name], account) for e in entries), account
        )
    account.images = len(names)
    # By path, so that no id changes when the folder gains an image.
    samples = (Sample(name, name, ImageFile(folder.files[name]), None, None) for name in names)
    return Dataset(tuple(samples), account)


def _from_one_file(
    export: Export,
    folder: ImageFolder,
    split: str | None,
    account: Account,
    whole: bool,
    *,
    need_photos: bool,
) -> Dataset:
    """Open a dataset whose labels are all in one COCO, CVAT or CSV file."""
    [path] = export.files
    account.label_files = 1
    if export.format == formats.COCO:
        entries, classes = coco.read(path, account)
    else:
        entries, classes = _READERS[export.format](path, account), {}
    if splits_in_file := {entry.split for entry in entries if entry.split}:
        chosen = choose_split(splits_in_file, split, account)
        for entry in (entry for entry in entries if entry.split != chosen and entry.boxes):
            account.leave_out("box", OTHER_SPLIT, entry.name, len(entry.boxes))
        entries = [entry for entry in entries if entry.split == chosen]
    elif account.split is None:
        named_split = file_split(path.stem) or path_split([path.absolute().parent.name])
        choose_split([named_split] if named_split else [], split, account)
    # Splits may reuse file names, so the other splits' folders are ignored, unless an entry would
    # lose its image that way.
    of_split = ImageFolder(
        folder.root, (p for n, p in folder.files.items() if in_split(n, account.split))
    )
    if len(of_split.files) < len(folder.files) and all(
        of_split.find(e.name)[1] or not folder.find(e.name)[1] for e in entries
    ):
        for name in sorted(folder.files.keys() - of_split.files.keys()):
            account.leave_out("image", OTHER_SPLIT, name)
        of_split.unreadable, folder = folder.unreadable, of_split
    dataset = _from_entries(entries, folder, account, whole=whole, need_photos=need_photos)
    return replace(dataset, classes=classes)


def _from_entries(
    entries: list[Entry],
    folder: ImageFolder,
    account: Account,
    *,
    whole: bool,
    need_photos: bool = True,
) -> Dataset:
    """Build a dataset from entries that name their images.

    An entry whose image file is missing is kept, and fails when a run reaches it. If `whole` is
    false, the user asked for a single image, and such entries are dropped.
    """
    _record_folder(account, folder)
    has_photos = bool(folder.files) or not entries
    paired = pair_entries(entries, folder, account) if has_photos else [None] * len(entries)
    samples = []
    for entry, name in zip(entries, paired, strict=True):
        if not (name or whole):
            continue
        known_as = name if name and entry.id is None else entry.name
        path = folder.files.get(name or "")
        sample = to_sample(entry, known_as, path, account, need_photo=need_photos)
        samples.append(sample)
        if sample.source is None:
            account.leave_out("image", "that the labels name but the folder lacks", entry.name)
        elif path is None:
            account.adjust(
                "image", "with no photo, and so with no pictures on the page", entry.name
            )
    for name in sorted(folder.files.keys() - paired):
        account.leave_out("image", "that the labels don't name", name)
    return Dataset(tuple(samples), account)


def _from_label_files(
    export: Export, folder: ImageFolder, split: str | None, account: Account, whole: bool
) -> Dataset:
    """Open a dataset that has one label file for each image: YOLO, Pascal VOC or LabelMe."""
    _record_folder(account, folder)
    names = images_of_split(folder, export.splits, split, account)
    root, files = (export.root, export.files) if export.files else yolo_labels_near(folder, export)
    files = labels_of_split(files, root, names, folder, account)
    stated = dict.fromkeys(files, "")
    if export.names is None:
        # These files are read again after pairing, so that only paired files' boxes are counted.
        read = _IMAGE_READERS[export.format]
        attempts = {path: _try_reading(read, path, account) for path in files}
        stated = {path: entry.name for path, entry in attempts.items() if entry}
    # If the user gave a single image, the other images' label files are not reported as unpaired.
    pairs = pair_label_files(stated, root, folder, account if whole else Account())
    pairs = _chosen_pairs(pairs, names, account)
    if not stated and files:
        check_mostly_read(account)
    if whole or not pairs:
        check_paired(names, pairs, account, backgrounds=export.names is not None)
    used = list(dict.fromkeys(pairs.values()))
    account.label_files = len(used)
    numbers: dict[str, int] = {}
    if export.names:
        entries, numbers = yolo.read(used, export.names, account)
    else:
        entries = {path: read(path, account) for path in used}
    samples = []
    for name in names:
        if name not in pairs and not export.names:
            account.leave_out("image", "with no label file", name)
            continue
        if name not in pairs:
            account.adjust("image", "with no label file, and so with no object", name)
        entry = replace(entries[pairs[name]] if name in pairs else Entry(name), id=folder.ids[name])
        samples.append(to_sample(entry, name, folder.files[name], account))
    classes = read_names(export.names) if export.names else ()
    return Dataset(tuple(samples), account, numbers, dict(enumerate(classes)))


def _try_reading(
    read: Callable[[Path, Account], Entry], path: Path, account: Account
) -> Entry | None:
    """Read a label file without counting its boxes. If that fails, record why and return None."""
    try:
        return read(path, Account())
    except InputError as error:
        account.leave_out("label file", UNREADABLE, str(error).rstrip("."))
        return None


def _chosen_pairs(pairs: dict[str, Path], names: list[str], account: Account) -> dict[str, Path]:
    """Keep the pairs of the chosen images, and count the other label files as left out."""
    chosen = {name: pairs[name] for name in names if name in pairs}
    for path in sorted(set(pairs.values()) - set(chosen.values())):
        account.leave_out("label file", OTHER_SPLIT, path)
    return chosen


def typed_dataset(image: Path | None, truth: TargetsLike, labels: Sequence[str]) -> Dataset:
    """Return a dataset of one image file, with the ground-truth boxes given by --truth."""
    if image is None or image.is_dir():
        raise InputError("--truth describes one image. Give --images a file, or use --annotations.")
    size = size_of(read_image(image, "auto"))
    targets = as_targets(truth, size, labels)
    boxes = [TrueBox(t.xyxy, labels[find_label(t.label, labels)], False) for t in targets]
    account = Account(format=TYPED_BOXES, source="--truth", folder=str(image.parent))
    entry = Entry(image.name, boxes, ImageFolder.at(image).ids[image.name], size)
    return Dataset((to_sample(entry, image.name, image, account),), account)


def image_seed(seed: int, image: ImageId) -> int:
    """Return a seed for one image that does not depend on other images, workers or their order."""
    return int.from_bytes(hashlib.sha256(f"{seed} {image!r}".encode()).digest()[:4])


def choose_samples(dataset: Dataset, ids: str, limit: int | None, seed: int) -> list[Sample]:
    """Draw up to `limit` images at random, from those whose id fits `ids`: all, even or odd.

    The draw is seeded, and a larger limit keeps all the images of a smaller one.
    """
    samples = list(dataset.samples)
    if ids != "all":
        if not all(isinstance(sample.id, int) for sample in samples):
            raise InputError(f"--ids {ids} needs annotations whose image ids are numbers.")
        samples = [sample for sample in samples if int(sample.id) % 2 == (ids == "odd")]
        if not samples:
            raise InputError(f"The dataset has no image with an {ids} id. Leave out --ids.")
    return sorted(samples, key=lambda sample: (image_seed(seed, sample.id), str(sample.id)))[:limit]
