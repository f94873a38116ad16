"""Reading the class names of a model or a dataset from a file or a list."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from detexplain.core.errors import InputError, notify
from detexplain.core.labels import COCO_LABELS
from detexplain.core.name_lists import parse_names
from detexplain.io.files import PathLike, read_text
from detexplain.io.validation import read_yaml

Names = PathLike | Sequence[str] | Mapping[int, str]
_UNKNOWN_COUNT = 1000  # the number of classes to assume if the model's output does not show it


def read_names(path: PathLike) -> tuple[str, ...]:
    """Read class names from a text file, a YOLO data.yaml or a TensorFlow label map.

    A text file has one name on each line. A label map's ids count from 1.
    """
    text, suffix = read_text(path, "names file"), Path(path).suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _yaml_names(path)
    if suffix == ".pbtxt":
        return _label_map_names(path, text)
    lines = [line.strip() for line in text.rstrip().split("\n")]
    if lines[0].lower().endswith((".jpg", ".jpeg", ".png")):
        raise InputError(f"{path} lists images, not class names. Give the names file instead.")
    if "" in lines:
        raise InputError(
            f"Line {lines.index('') + 1} of the names file {path} is blank. "
            "Give one class name a line, in the model's order."
        )
    # Teachable Machine starts each line with its class number, which is not part of the name.
    numbers, _, names = zip(*(line.partition(" ") for line in lines), strict=True)
    counts_up = numbers == tuple(map(str, range(len(lines))))
    numbered = counts_up and len(set(names) - {""}) == len(lines)
    return tuple(map(str.strip, names)) if numbered else tuple(lines)


def _yaml_names(path: PathLike) -> tuple[str, ...]:
    """Read the names in a YOLO data.yaml, or generate them if it gives only the count `nc`."""
    content = read_yaml(path, "names file")
    names = content.get("names")
    count = str(content.get("nc"))
    if names is None and count.isdecimal() and len(count) < 6:
        names = [f"class_{index}" for index in range(int(count))]  # as Ultralytics names them
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f"{path} needs names: a list, or a table numbered from 0 without gaps.")
    return tuple(names)


def _label_map_names(path: PathLike, text: str) -> tuple[str, ...]:
    """Read the names in a TensorFlow label map, from id 1. A missing id is named by its number."""
    names = {}
    for item in re.split(r"\bitem\s*:?\s*{", text)[1:]:
        fields = {
            key: value for key, _, value in re.findall(r"""(\w+)\s*:\s*(["'])(.*?)\2""", item)
        }
        if number := re.search(r"\bid\s*:\s*(\d{1,5})\b", item):
            names[int(number[1])] = fields.get("display_name") or fields.get("name")
    if not max(names, default=0):
        raise InputError(f"{path} has no item with an id. Give the model's label map.")
    return tuple(names.get(number) or str(number) for number in range(1, max(names) + 1))


def resolve_labels(names: Names | None, count: int | None) -> tuple[str, ...]:
    """Return the class names of a model with `count` classes, from `names` or by default.

    `count` is None if the model outputs only each box's top class, which does not show how many
    classes there are.
    """
    if names is None:
        if count == len(COCO_LABELS):
            notify("No class names found, so COCO's 80 are assumed. Give others with --names.")
            return COCO_LABELS
        return tuple(map(str, range(count or _UNKNOWN_COUNT)))
    if isinstance(names, str | os.PathLike) and "," in str(names) and not os.path.exists(names):  # noqa: PTH110
        names = parse_names(str(names))
    if isinstance(names, str | os.PathLike):
        labels = read_names(names)
        source = f"The names file {os.fspath(names)}"
    else:
        if isinstance(names, Mapping):  # as Ultralytics and transformers keep them
            by_number = {str(number): name for number, name in names.items()}
            last = max((int(n) for n in by_number if n.isdecimal() and len(n) < 6), default=0)
            names = [by_number.get(str(number), str(number)) for number in range(last + 1)]
        labels = tuple(map(str, names))
        source = "The list of names"
    if not labels or count not in (None, len(labels)):
        raise InputError(
            f"{source} has {len(labels)} names, but the model has {count} classes. "
            "Give the model's own names with --names."
        )
    return labels
