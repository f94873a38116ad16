"""Reading COCO and LVIS files, including the deviations that labelling tools introduce."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
)

from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.dataset import Entry, ImageId, Origin, TrueBox
from detexplain.data.formats import AS_CSV
from detexplain.data.readers.common import NO_CLASS, UNREADABLE, read_json, stated_size, turned

MAX_BYTES = 1 << 30


def normalised_id(value: Any) -> Any:
    """Normalise an id, so that 7, 7.0, "7" and "007" are all the same id."""
    if isinstance(value, str) and value.strip().removesuffix(".0").isdecimal() and len(value) < 40:
        return int(value.strip().removesuffix(".0"))
    return value


Id = Annotated[int | str, BeforeValidator(normalised_id)]


class _Entry(BaseModel):
    """The base of the schemas below, which accepts numbers as text and strips whitespace."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Entry):
    id: Id
    file_name: str = Field(validation_alias=AliasChoices("file_name", "coco_url"))
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None
    not_exhaustive_category_ids: list[Id] | None = None  # this field and the next are LVIS's
    neg_category_ids: list[Id] = []


class _Annotation(_Entry):
    image_id: Id
    category_id: Id | None = None
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool | None = None
    rotation: FiniteFloat | None = Field(None, validation_alias=AliasPath("attributes", "rotation"))


class _Category(_Entry):
    id: Id
    name: str


class _File(_Entry):
    images: list[_Image]
    annotations: list[Any]  # validated one by one, so that a bad box does not fail the file
    categories: list[_Category]


def read(path: Path, account: Account) -> tuple[list[Entry], dict[ImageId, str]]:
    """Return an entry for each image, and the class names by id, sorted if the ids are numbers."""
    file = _parse(path)
    names = _by_id(path, "categories", [(entry.id, entry.name) for entry in file.categories])
    images = _by_id(path, "images", [(entry.id, entry) for entry in file.images])
    entries = {
        key: Entry(
            image.file_name, id=key, size=stated_size(image.width, image.height), label_file=path
        )
        for key, image in images.items()
    }
    largest = 0.0
    for index, raw in enumerate(file.annotations):
        where = f"annotations[{index}]"
        try:
            annotation = _Annotation.model_validate(raw)
        except ValidationError as error:
            account.leave_out("box", UNREADABLE, where + first_fault(error))
            continue
        if annotation.category_id not in names:
            account.leave_out(
                "box",
                NO_CLASS,
                f"{where}, whose category_id {annotation.category_id!r} is not in categories",
            )
        elif annotation.image_id not in entries:
            account.leave_out("box", "whose image is not listed", where)
        else:
            x, y, width, height = annotation.bbox
            largest = max(largest, *annotation.bbox)
            box = TrueBox(
                (x, y, x + width, y + height),
                names[annotation.category_id],
                bool(annotation.iscrowd),
            )
            entries[annotation.image_id].boxes.append(turned(box, annotation.rotation))
            entries[annotation.image_id].origins.append(Origin(index, raw.get("id")))
    if 0 < largest <= 1:
        raise InputError(f"{path}: every bbox is within 0-1. COCO's are in pixels: convert them.")
    if any(image.not_exhaustive_category_ids is not None for image in file.images):
        account.format = "LVIS"
        _mark_what_was_not_sought(entries, images, names)
    numbered = all(isinstance(key, int) for key in names)
    return list(entries.values()), dict(sorted(names.items())) if numbered else names


def _mark_what_was_not_sought(
    entries: dict[ImageId, Entry], images: dict[ImageId, _Image], names: dict[ImageId, str]
) -> None:
    """Record which classes LVIS's labellers looked for, or labelled only partly, in each image.

    LVIS counts a false positive only for a class that was looked for in that image.
    """
    federated = any(image.neg_category_ids for image in images.values())
    for key, image in images.items():
        entry = entries[key]
        incomplete = image.not_exhaustive_category_ids or ()
        entry.incomplete = tuple(names[category] for category in incomplete if category in names)
        if federated:
            absent = (names[category] for category in image.neg_category_ids if category in names)
            entry.checked = frozenset([*absent, *(box.label for box in entry.boxes)])


def _parse(path: Path) -> _File:
    """Read a COCO file and validate its structure, except for the individual annotations."""
    content = read_json(path, MAX_BYTES, ("segmentation", "keypoints"))
    if not isinstance(content, dict):
        raise InputError(
            f"{path} is not a COCO annotation file, which is an object with images, annotations "
            f"and categories, and is in no other format that is read. {AS_CSV}"
        )
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        raise InputError(
            f"{path}: {first_fault(error)[1:]}. Give a COCO detection file, such as "
            f"instances_val2017.json. If it is in another format: {AS_CSV}"
        ) from error


def first_fault(error: ValidationError) -> str:
    """Describe the first validation error as its JSON path, its message and the value found."""
    first = error.errors()[0]
    where = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"][:4])
    instead = "" if first["type"] == "missing" else f" (found {first['input']!r:.40})"
    return f"{where}: {first['msg']}{instead}"


def _by_id(path: Path, what: str, entries: list[tuple[ImageId, Any]]) -> dict[ImageId, Any]:
    """Return (id, value) pairs as a dict, or raise InputError if different values share an id."""
    by_key: dict[ImageId, Any] = {}
    for key, value in entries:
        if by_key.setdefault(key, value) != value:
            raise InputError(f"{path}: two {what} have the id {key!r}. Give each its own.")
    return by_key
