"""Files of predictions: COCO's results JSON, or a folder of YOLO text with confidences."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Final

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from detexplain.core.boxes import Corners
from detexplain.core.detections import MAX_CONFIDENCE
from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.dataset import ImageId
from detexplain.data.folder import walk
from detexplain.data.readers.coco import MAX_BYTES, Id, first_fault
from detexplain.data.readers.common import UNREADABLE, box_around, number, read_json
from detexplain.data.yolo_index import NAMES_FILES
from detexplain.io.files import read_text

PREDICTION: Final = "prediction"
_MOST_UNREAD = 0.25
_HOW = "Give COCO results JSON, or a folder of YOLO text as save_txt=True save_conf=True writes it."


@dataclass(frozen=True)
class Prediction:
    image: ImageId  # an id, or a file's name
    number: ImageId  # of its class
    xyxy: Corners
    confidence: float
    place: str  # in the file, for messages
    name: str | None = None  # of its class, where the file gives one
    in_fractions: bool = False


class _Result(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    image_id: Id
    file_name: str | None = None
    category_id: Id
    category_name: str | None = None
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    score: Annotated[FiniteFloat, Field(ge=0, le=MAX_CONFIDENCE)]


def read_predictions(path: Path, account: Account) -> list[Prediction]:
    if not path.exists():
        raise InputError(f"The predictions {path} don't exist. Check --predictions.")
    if path.suffix.lower() == ".txt":
        raise InputError(f"{path} is one image's. Give --predictions its folder.")
    predictions = list((_yolo_rows if path.is_dir() else _coco_results)(path, account))
    for tally in account.left_out:
        unread = (tally.what, tally.reason) == (PREDICTION, UNREADABLE)
        if unread and tally.count > _MOST_UNREAD * (tally.count + len(predictions)):
            raise InputError(
                f"Too little of {path} can be read to trust any figure: {tally} {_HOW}"
            )
    return predictions


def _coco_results(path: Path, account: Account) -> Iterator[Prediction]:
    content: Any = read_json(path, MAX_BYTES, ("segmentation", "keypoints"))
    if not isinstance(content, list):
        raise InputError(f"{path} is not a list of image_id, category_id, bbox and score. {_HOW}")
    largest = 0.0
    for index, entry in enumerate(content):
        place = f"{path.name}[{index}]"
        try:
            result = _Result.model_validate(entry)
        except ValidationError as error:
            account.leave_out(PREDICTION, UNREADABLE, place + first_fault(error))
            continue
        x, y, width, height = result.bbox
        largest = max(largest, *result.bbox)
        yield Prediction(
            result.file_name or result.image_id,
            result.category_id,
            (x, y, x + width, y + height),
            result.score,
            place,
            result.category_name,
        )
    if 0 < largest <= 1:
        raise InputError(f"{path}: every bbox is within 0-1. COCO's are in pixels: convert them.")


def _yolo_rows(folder: Path, account: Account) -> Iterator[Prediction]:
    root = folder / "labels" if (folder / "labels").is_dir() else folder
    files = [p for p in walk(root) if p.suffix.lower() == ".txt" and p.name not in NAMES_FILES]
    if not files:
        raise InputError(f"{folder} holds no .txt file. {_HOW}")
    for path in files:
        image = path.relative_to(root).with_suffix("").as_posix()
        for line, text in enumerate(read_text(path, "predictions file").split("\n"), 1):
            if words := text.partition("#")[0].split():
                place = f"{path}, line {line}"
                try:
                    yield _yolo_row(words, image, place)
                except ValueError:
                    account.leave_out(
                        PREDICTION,
                        UNREADABLE,
                        f"{place}: expected a class number, then centre x, centre y, width, height "
                        f"and confidence from 0 to 1; found {text.strip()[:60]!r}",
                    )


def _yolo_row(words: list[str], image: str, place: str) -> Prediction:
    """A box or an outline, and then a confidence. Raises ValueError."""
    index, *values, confidence = map(number, words)
    if len(values) == 4:
        x, y, width, height = values
        xyxy = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        xyxy = box_around(zip(values[::2], values[1::2], strict=True), "").xyxy
    # A box may cross the image's edge, but not by the image's size.
    if len(values) < 4 or index % 1 or not 0 <= confidence <= MAX_CONFIDENCE or max(values) > 2:
        raise ValueError(place)
    return Prediction(image, int(index), xyxy, confidence, place, in_fractions=True)
