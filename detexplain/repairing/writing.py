"""Writing a new dataset's images and labels, in a folder that appears only once it is whole."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from detexplain.core.errors import InputError
from detexplain.data import formats
from detexplain.data.load import image_seed
from detexplain.io.images import upright_size
from detexplain.repairing.changes import PhotoEditor
from detexplain.repairing.coco_writer import write_coco_labels
from detexplain.repairing.source import TRAIN, DatasetPhoto, SourceData
from detexplain.repairing.yolo_writer import write_yolo_labels
from detexplain.system.progress import progress_bar
from detexplain.system.threads import usable_cores

_QUALITY = 95
_WRITTEN = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_CHUNK = 64


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `path`, which takes that name if the block succeeds."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.mkdir(parents=True)
        yield partial
        partial.rename(path)
    except OSError as error:
        raise InputError(
            f"Can't write {path}: {error.strerror or error}. Choose an --out that you can write "
            "in, with room for a copy of the dataset."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def is_coco(source: SourceData) -> bool:
    return source.format in (formats.COCO, "LVIS")


def name_photos(source: SourceData, is_edited: bool) -> int:
    """Give each photo a name that no other in its split has. Return how many had to change.

    Names differ even without their suffix and case, since label files and some disks ignore those.
    """
    taken, renamed = set(), 0
    for photo in sorted(source.photos, key=lambda photo: photo.split != photo.old_split):
        sample = photo.sample
        name = PurePosixPath(sample.path.name if sample.path else sample.name)
        listed = PurePosixPath(sample.name.replace("\\", "/"))
        is_plain = not listed.is_absolute() and ".." not in listed.parts and ":" not in sample.name
        if is_coco(source) and photo.old_split and is_plain and listed.name == name.name:
            name = listed
        if source.has_class_folders:
            name = PurePosixPath(photo.truth[0].label, name)
        is_rewritten = is_edited and photo.split == TRAIN and name.suffix.lower() not in _WRITTEN
        if is_rewritten or _would_be_turned(photo, source):
            name = name.with_suffix(".png")
        first, number = name, 1
        while (photo.split, str(name.with_suffix("")).casefold()) in taken:
            number += 1
            name = first.with_stem(f"{first.stem}-{number}")
        taken.add((photo.split, str(name.with_suffix("")).casefold()))
        photo.name = str(name)
        renamed += number > 1
    return renamed


def _would_be_turned(photo: DatasetPhoto, source: SourceData) -> bool:
    """Return whether a photo's boxes were drawn without its EXIF rotation, and become YOLO's.

    YOLO's labels hold no image size that would show this, so such a photo is written losslessly
    without its rotation.
    """
    sample = photo.sample
    is_converted = not (is_coco(source) or source.names_file or source.has_class_folders)
    if not (is_converted and sample.path and sample.size) or sample.size[0] == sample.size[1]:
        return False
    return upright_size(sample.path) == sample.size[::-1]


def image_folder(source: SourceData, split: str) -> str:
    """Return the folder of a split's images, within the new dataset."""
    if source.has_class_folders:
        return split
    return f"images/{split}" if is_coco(source) else f"{split}/images"


def edited_pixels(photo: DatasetPhoto, editors: Sequence[PhotoEditor], seed: int) -> np.ndarray:
    """Return a photo's pixels as the new dataset has them. Only training photos are edited."""
    pixels = photo.pixels()
    rng = np.random.default_rng(image_seed(seed, photo.name))
    for editor in editors if photo.split == TRAIN else ():
        pixels = editor(photo, pixels, rng)
    return pixels


def save_photo(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, quality=_QUALITY)


def write_dataset(
    source: SourceData, editors: Sequence[PhotoEditor], seed: int, folder: Path, progress: bool
) -> None:
    """Write every image, and then the labels. An image that is not edited is copied as it is."""

    def write(photo: DatasetPhoto) -> None:
        path = folder / image_folder(source, photo.split) / photo.name
        is_copied = not (editors and photo.split == TRAIN) and not _would_be_turned(photo, source)
        if photo.sample.path and is_copied:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo.sample.path, path)
        else:
            save_photo(edited_pixels(photo, editors, seed), path)

    photos = source.photos
    with (
        progress_bar("write", len(photos), "images", progress) as advance,
        ThreadPoolExecutor(usable_cores()) as pool,
    ):
        for start in range(0, len(photos), _CHUNK):  # so that Ctrl-C need not wait for them all
            advance(len(list(pool.map(write, photos[start : start + _CHUNK]))))
    if is_coco(source):
        write_coco_labels(source, folder)
    elif not source.has_class_folders:
        write_yolo_labels(source, folder)
