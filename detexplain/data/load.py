"""Opening a dataset, and choosing images from it."""

import hashlib
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data.coco import read_coco
from detexplain.data.dataset import Dataset, ImageId, Sample
from detexplain.data.folder import ImageFolder


def load_dataset(images: Path, annotations: Path | None) -> Dataset:
    """Without annotations, every image under the folder, with its path there as its id."""
    folder = ImageFolder(images)
    if annotations is None:
        return Dataset(tuple(Sample(n, n, path, None, None) for n, path in folder.files.items()))
    dataset = read_coco(annotations, folder)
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
