"""Reading COCO's results JSON, in each form that pycocotools takes or Ultralytics writes."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from detexplain.core.detections import MAX_CONFIDENCE
from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.predictions.stored import (
    BOX_FORMS,
    CORNER_AND_SIZE,
    PREDICTION,
    WHAT_TO_GIVE,
    ColumnReading,
    ImageKey,
    StoredPredictions,
    to_corners,
)
from detexplain.data.readers.coco import MAX_BYTES, Id, first_fault
from detexplain.data.readers.common import UNREADABLE, read_json

_Box = tuple[float, float, float, float]  # a top-left corner and a size


class _Lenient(BaseModel):
    """The base of the schemas below, which accepts numbers as text and strips whitespace."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Result(_Lenient):
    image_id: Id
    file_name: str | None = None
    category_id: Id
    category_name: str | None = None
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    score: Annotated[FiniteFloat, Field(ge=0, le=MAX_CONFIDENCE)]


class _ImageName(_Lenient):
    id: Id
    file_name: str | None = None


class _CategoryName(_Lenient):
    id: Id
    name: str | None = None


class _WholeFile(_Lenient):
    """Predictions that are saved like labels, with their own images and categories."""

    annotations: list[Any]
    images: list[_ImageName] = []
    categories: list[_CategoryName] = []


def read(path: Path, account: Account) -> StoredPredictions:
    """Read a list of results, or a whole COCO file whose annotations have scores."""
    content = read_json(path, MAX_BYTES, (), _with_bbox)
    try:
        whole = _WholeFile.model_validate(
            {"annotations": content} if isinstance(content, list) else content
        )
    except ValidationError as error:
        raise InputError(
            f"{path} is not a list of image_id, category_id, bbox and score. {WHAT_TO_GIVE}"
        ) from error
    files = {image.id: image.file_name for image in whole.images}
    names = {category.id: category.name for category in whole.categories}
    stored = StoredPredictions(is_text=False)
    rows = []
    for index, entry in enumerate(whole.annotations):
        place = f"{path.name}[{index}]"
        try:
            result = _Result.model_validate(entry)
        except ValidationError as error:
            account.leave_out(PREDICTION, UNREADABLE, place + first_fault(error))
            continue
        image = ImageKey(result.file_name or files.get(result.image_id), result.image_id)
        name = result.category_name or names.get(result.category_id)
        stored.add(image, result.category_id, name, place)
        rows.append((*result.bbox, result.score))
    table = np.reshape(rows, (-1, 5))
    boxes, scores = table[:, :4], table[:, 4]
    if 0 < boxes.max(initial=0) <= 1:
        raise InputError(f"{path}: every bbox is within 0-1. COCO's are in pixels: convert them.")
    for form in dict.fromkeys((CORNER_AND_SIZE, *BOX_FORMS)):
        stored.readings.append(ColumnReading(f"a bbox of {form}", to_corners(boxes, form), scores))
    stored.readings.append(
        ColumnReading("a bbox of y0, x0, y1, x1", boxes[:, [1, 0, 3, 2]], scores)
    )
    return stored


def _with_bbox(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop a result's bulky polygon, mask or keypoints, and derive a missing bbox from them."""
    shapes = {key: entry.pop(key, None) for key in ("poly", "segmentation", "keypoints")}
    if entry.get("bbox") or not any(shapes.values()):
        return entry
    try:
        if shapes["poly"]:  # Ultralytics' oriented boxes
            box = _box_around(np.reshape(shapes["poly"], (-1, 2)))
        elif isinstance(shapes["segmentation"], dict):
            box = _box_of_mask(shapes["segmentation"]["counts"], shapes["segmentation"]["size"][0])
        elif shapes["segmentation"]:
            box = _box_around(np.concatenate(shapes["segmentation"]).reshape(-1, 2))
        else:
            box = _box_around(np.reshape(shapes["keypoints"], (-1, 3))[:, :2])
    except (TypeError, ValueError, LookupError, ArithmeticError):
        return entry  # the caller then counts it as a result with no bbox
    return entry | {"bbox": box}


def _box_around(points: np.ndarray) -> _Box:
    x, y = points.min(axis=0).tolist()
    width, height = np.ptp(points, axis=0).tolist()
    return x, y, width, height


def _box_of_mask(counts: str | list[int], height: int) -> _Box:
    """Return the box around a mask in COCO's run-length form, whose runs go down the columns."""
    runs = _decoded_runs(counts) if isinstance(counts, str) else counts
    ends = np.cumsum(runs)
    filled = np.array(runs[1::2]) > 0
    firsts, lasts = ends[0::2][: len(filled)][filled], ends[1::2][filled] - 1
    if not filled.any():
        return 0, 0, 0, 0
    left, right = int(firsts.min()) // height, int(lasts.max()) // height
    top, bottom = int((firsts % height).min()), int((lasts % height).max())
    if (firsts // height < lasts // height).any():  # a run that wraps touches both edges
        top, bottom = 0, height - 1
    return left, top, right - left + 1, bottom - top + 1


def _decoded_runs(text: str) -> list[int]:
    """Decode COCO's compressed run lengths.

    Each is a signed number in groups of five bits, lowest first. From the fourth run on, the
    number is the difference from the run two places before.
    """
    runs: list[int] = []
    value = bits = 0
    for character in text:
        code = ord(character) - ord("0")
        value += (code % 32) << bits
        bits += 5
        if code < 32:  # the number's last group
            value -= (code >= 16) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
