"""COCO annotation files, with the liberties that labelling tools take."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, FiniteFloat, ValidationError

from detexplain.core.errors import InputError
from detexplain.data.dataset import Dataset, ImageId, Sample, TrueBox, fit_boxes, report_repairs
from detexplain.data.folder import ImageFolder
from detexplain.io.files import read_text
from detexplain.io.images import upright_size

MAX_BYTES = 1 << 30
_UNUSED = ("segmentation", "keypoints")


def _identifier(value: Any) -> Any:
    """7, 7.0, "7" and "007" are one id."""
    if isinstance(value, str) and value.strip().removesuffix(".0").isdecimal() and len(value) < 40:
        return int(value.strip().removesuffix(".0"))
    return value


Id = Annotated[int | str, BeforeValidator(_identifier)]


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Entry):
    id: Id
    file_name: str
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None


class _Annotation(_Entry):
    image_id: Id
    category_id: Id
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = None


class _Category(_Entry):
    id: Id
    name: str


class _File(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(path: Path, folder: ImageFolder) -> Dataset:
    file = _parse(path)
    names = _by_id(path, "categories", [(entry.id, entry.name) for entry in file.categories])
    images = _by_id(path, "images", [(entry.id, entry) for entry in file.images])
    if 0 < max((max(entry.bbox) for entry in file.annotations), default=0) <= 1:
        raise InputError(f"{path}: every bbox is within 0-1. COCO's are in pixels: convert them.")
    boxes: dict[ImageId, list[TrueBox]] = defaultdict(list)
    repairs: Counter[str] = Counter()
    for index, entry in enumerate(file.annotations):
        if entry.category_id not in names:
            raise InputError(
                f"{path}: annotations[{index}] has category_id {entry.category_id!r}, which is "
                "not in categories. Add it there."
            )
        if entry.image_id not in images:
            repairs["skipped, since their image is not listed"] += 1
        x, y, width, height = entry.bbox
        box = TrueBox((x, y, x + width, y + height), names[entry.category_id], bool(entry.iscrowd))
        boxes[entry.image_id].append(box)

    samples, owners = [], dict[Path, str]()
    for image in images.values():
        found = folder.find(image.file_name)
        if found and owners.setdefault(found, image.file_name) != image.file_name:
            raise InputError(
                f"{path}: both {owners[found]!r} and {image.file_name!r} would be {found}. Give "
                "--images the folder that holds them both."
            )
        stated = round(image.width or 0), round(image.height or 0)
        size = stated if min(stated) > 0 else upright_size(found) if found else None
        truth = fit_boxes(boxes[image.id], size, repairs)
        samples.append(Sample(image.id, image.file_name, found, size, truth))
    report_repairs(repairs, path)
    return Dataset(tuple(samples))


def _parse(path: Path) -> _File:
    text = read_text(path, "annotation file", MAX_BYTES)
    try:
        # Outlines are most of a file, so they are dropped as they are read.
        content = json.loads(text, object_hook=_without_outlines)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Export it again.") from error
    if not isinstance(content, dict):
        raise InputError(
            f"{path} is not a COCO annotation file, which is an object with images, annotations "
            "and categories. A list is usually a file of results."
        )
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"][:4])
        found = "" if first["type"] == "missing" else f" (found {first['input']!r:.40})"
        raise InputError(
            f"{path}: {where[1:]}: {first['msg']}{found}. Give a COCO detection file, such as "
            "instances_val2017.json."
        ) from error


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    for key in _UNUSED:
        entry.pop(key, None)
    return entry


def _by_id(path: Path, what: str, entries: list[tuple[ImageId, Any]]) -> dict[ImageId, Any]:
    found: dict[ImageId, Any] = {}
    for key, value in entries:
        if found.setdefault(key, value) != value:
            raise InputError(f"{path}: two {what} have the id {key!r}. Give each its own.")
    return found
