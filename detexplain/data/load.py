"""Opening a dataset, and choosing images from it."""

import hashlib
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data.classes import read_class_folders, read_label_table
from detexplain.data.coco import read_coco
from detexplain.data.dataset import Dataset, ImageId, Sample
from detexplain.data.folder import ImageFolder
from detexplain.data.yolo import read_yolo


def load_dataset(images: Path, annotations: Path | None, classifier: bool = False) -> Dataset:
    """Without annotations, a classifier takes its labels from a folder for each class, if any."""
    folder = ImageFolder(images)
    if annotations is None:
        if classifier and all("/" in name for name in folder.files):
            return read_class_folders(folder)
        files = zip(folder.ids(), folder.files.items(), strict=True)
        return Dataset(tuple(Sample(image, *file, None, None) for image, file in files))
    suffix = annotations.suffix.lower()
    if annotations.is_dir() or suffix in (".yaml", ".yml", ".names", ".txt"):
        return read_yolo(annotations, folder)
    dataset = (read_label_table if suffix in (".csv", ".tsv") else read_coco)(annotations, folder)
    if not any(sample.path for sample in dataset.samples):
        example = f", such as {dataset.samples[0].name!r}," if dataset.samples else ""
        raise InputError(f"No image of {annotations}{example} is under {images}. Check --images.")
    return dataset


def image_seed(seed: int, image: ImageId) -> int:
    """A seed for one image that depends on no other image, worker or order."""
    return int.from_bytes(hashlib.sha256(f"{seed} {image!r}".encode()).digest()[:4])


def choose_samples(dataset: Dataset, ids: str, limit: int | None, seed: int) -> list[Sample]:
    """A seeded draw, in which a larger limit keeps the images of a smaller one."""
    samples = list(dataset.samples)
    if ids != "all":
        if not all(isinstance(sample.id, int) for sample in samples):
            raise InputError(f"--ids {ids} needs annotations whose image ids are numbers.")
        samples = [sample for sample in samples if int(sample.id) % 2 == (ids == "odd")]
        if not samples:
            raise InputError(f"The dataset has no image with an {ids} id. Leave out --ids.")
    return sorted(samples, key=lambda sample: (image_seed(seed, sample.id), str(sample.id)))[:limit]
