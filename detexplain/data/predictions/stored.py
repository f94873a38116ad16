"""The raw content of a file of predictions, before its numbers are interpreted."""

from dataclasses import dataclass, field
from typing import Final, NamedTuple

import numpy as np

from detexplain.core.detections import MAX_CONFIDENCE
from detexplain.data.dataset import ImageId

PREDICTION: Final = "prediction"
WHAT_TO_GIVE = (
    "Give COCO results JSON, or a folder of YOLO text as save_txt=True save_conf=True writes it."
)
CENTRE_AND_SIZE = "centre and size"
CORNER_AND_SIZE = "top-left corner and size"
CORNERS = "two corners"
BOX_FORMS = (CENTRE_AND_SIZE, CORNER_AND_SIZE, CORNERS)
LARGEST_FRACTION = 2  # a box may cross the image's edge, but not by the image's size


class ImageKey(NamedTuple):
    """How a prediction names its image. At least one of the two is given."""

    file: str | None
    id: ImageId | None

    def __str__(self) -> str:
        return self.file or str(self.id)


@dataclass(frozen=True, eq=False)
class ColumnReading:
    """One way to read every row's numbers as a box and a confidence."""

    description: str
    xyxy: np.ndarray  # (rows, 4), with NaN where a row can't be read this way
    confidence: np.ndarray
    in_fractions: bool = False  # whether the boxes are in fractions of the image instead of pixels

    @property
    def valid(self) -> np.ndarray:
        """Return, for each row, whether this reading gives a possible box and confidence."""
        largest = LARGEST_FRACTION if self.in_fractions else np.inf
        is_confidence = (self.confidence >= 0) & (self.confidence <= MAX_CONFIDENCE)
        return is_confidence & (np.abs(self.xyxy) < largest).all(axis=1)


@dataclass
class StoredPredictions:
    """The rows of a file or folder of predictions. Each list has one item for each row."""

    is_text: bool
    images: list[ImageKey] = field(default_factory=list)
    class_numbers: list[ImageId | None] = field(default_factory=list)
    class_names: list[str | None] = field(default_factory=list)  # where the file gives them
    places: list[str] = field(default_factory=list)  # each row's location, for messages
    readings: list[ColumnReading] = field(default_factory=list)  # the usual one comes first
    is_classifier: bool = False

    def __len__(self) -> int:
        return len(self.images)

    def add(self, image: ImageKey, number: ImageId | None, name: str | None, place: str) -> None:
        """Append one row's image, class and location. Its numbers belong in `readings`."""
        self.images.append(image)
        self.class_numbers.append(number)
        self.class_names.append(name)
        self.places.append(place)


def to_corners(boxes: np.ndarray, form: str) -> np.ndarray:
    """Turn rows of four numbers, in one of `BOX_FORMS`, into corners."""
    first, second = boxes[:, :2], boxes[:, 2:]
    if form == CENTRE_AND_SIZE:
        return np.hstack([first - second / 2, first + second / 2])
    return np.hstack([first, first + second]) if form == CORNER_AND_SIZE else boxes
