"""YOLO text labels: a file an image, and a line a box, in fractions of the image."""

from collections import Counter
from pathlib import Path

import numpy as np

from detexplain.core.boxes import corners
from detexplain.core.errors import InputError
from detexplain.data.dataset import Dataset, Sample, TrueBox, fit_boxes, report_repairs
from detexplain.data.folder import ImageFolder
from detexplain.io.files import read_text
from detexplain.io.images import upright_size
from detexplain.io.names import read_names

_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "*.names", "classes.txt")


def read_yolo(source: Path, folder: ImageFolder) -> Dataset:
    """`source` is the folder of labels, or a data.yaml or names file."""
    names_file = _names_near(source) if source.is_dir() else source
    names = read_names(names_file)
    pose = "kpt_shape" in read_text(names_file, "names file")  # a box, and then its keypoints
    samples, repairs, labelled = [], Counter[str](), 0
    for (name, path), image in zip(folder.files.items(), folder.ids(), strict=True):
        places = [source / name] if source.is_dir() else [_under_labels(path.absolute()), path]
        label_file = next((p for p in (p.with_suffix(".txt") for p in places) if p.is_file()), None)
        labelled += label_file is not None
        size = upright_size(path)
        boxes = _read_boxes(label_file, names, size, pose) if label_file and size else []
        samples.append(Sample(image, name, path, size, fit_boxes(boxes, size, repairs)))
    if not labelled:
        raise InputError(
            f"No image under {folder.root} has a label file of its name. Give --annotations the "
            "folder of .txt files."
        )
    report_repairs(repairs, source)
    return Dataset(tuple(samples))


def _names_near(labels: Path) -> Path:
    for place in (labels, *list(labels.absolute().parents)[:2]):
        found = sorted({path for pattern in _NAMES for path in place.glob(pattern)})
        if len(set(map(read_names, found))) > 1:
            raise InputError(
                f"{found[0]} and {found[-1].name} may each name the classes of {labels}. Give "
                "--annotations the right one."
            )
        if found:
            return found[0]
    raise InputError(
        f"Found no class names for {labels}. Put a data.yaml, classes.txt or .names file in it or "
        "beside it."
    )


def _under_labels(image: Path) -> Path:
    """The usual tree keeps labels where the last folder called images is."""
    parts = list(image.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _read_boxes(
    path: Path, names: tuple[str, ...], size: tuple[int, int], pose: bool
) -> list[TrueBox]:
    boxes = []
    for number, line in enumerate(read_text(path, "label file").split("\n"), 1):
        if not line.strip():
            continue
        try:
            label, *values = map(float, line.split()[: 5 if pose else None])
        except ValueError:
            label, values = 0, []
        outline = len(values) >= 6 and len(values) % 2 == 0
        if not (len(values) == 4 or outline) or not all(-0.5 <= value <= 1.5 for value in values):
            raise InputError(
                f"{path}, line {number}: expected a class, then centre x, centre y, width and "
                f"height from 0 to 1; found {line.strip()[:60]!r}."
            )
        if not (label.is_integer() and 0 <= label < len(names)):
            raise InputError(
                f"{path}, line {number}: class {label:g} is not among the {len(names)} names, "
                "which count from 0. Use the dataset's own names file."
            )
        points = np.reshape(values, (-1, 2)) * size
        xyxy = np.append(points.min(axis=0), points.max(axis=0)) if outline else corners(*points)
        boxes.append(TrueBox(tuple(xyxy.round(3).tolist()), names[int(label)], False))
    return boxes
