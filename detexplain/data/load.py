"""Opening a dataset, and choosing images from it."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.core.frame import size_of
from detexplain.core.labels import find_label
from detexplain.core.targets import TargetsLike, as_targets
from detexplain.data.classes import read_class_folders, read_label_table
from detexplain.data.coco import read_coco
from detexplain.data.dataset import Dataset, ImageId, Sample, TrueBox, fit_boxes
from detexplain.data.folder import ImageFolder
from detexplain.data.yolo import read_yolo
from detexplain.io.images import read_image


def load_dataset(images: Path, annotations: Path | None, classifier: bool = False) -> Dataset:
    """Without annotations, a classifier takes its labels from a folder for each class, if any."""
    folder = ImageFolder(images)
    if annotations is None:
        if classifier and all("/" in name for name in folder.files):
            return read_class_folders(folder)
        # By path, so that no id changes when the folder gains an image.
        return Dataset(tuple(Sample(n, n, path, None, None) for n, path in folder.files.items()))
    suffix = annotations.suffix.lower()
    if annotations.is_dir() or suffix in (".yaml", ".yml", ".names", ".txt"):
        return read_yolo(annotations, folder)
    dataset = (read_label_table if suffix in (".csv", ".tsv") else read_coco)(annotations, folder)
    if not any(sample.path for sample in dataset.samples):
        example = f", such as {dataset.samples[0].name!r}," if dataset.samples else ""
        raise InputError(f"No image of {annotations}{example} is under {images}. Check --images.")
    return dataset if images.is_dir() else Dataset(tuple(s for s in dataset.samples if s.path))


def typed_dataset(image: Path, truth: TargetsLike, labels: Sequence[str]) -> Dataset:
    """One image file, with true boxes that the user gives."""
    if image.is_dir():
        raise InputError("--truth describes one image. Give --images a file, or use --annotations.")
    size = size_of(read_image(image))
    targets = as_targets(truth, size, labels)
    boxes = [TrueBox(t.xyxy, labels[find_label(t.label, labels)], False) for t in targets]
    return Dataset(
        (
            Sample(
                ImageFolder(image).ids()[0],
                image.name,
                image,
                size,
                fit_boxes(boxes, size, Counter()),
            ),
        )
    )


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
