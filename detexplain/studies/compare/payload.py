"""What a comparison stores of one image, beside its tables of detections, "A" and "B"."""

from pydantic import BaseModel

from detexplain.core.boxes import Corners
from detexplain.runs.record import Payload

FALSE_ALARM = "false alarm"
_WRONG_BOXES = {"class": "wrong class", "localization": "bad box", "duplicate": "duplicate"}


class BoxChange(BaseModel):
    kind: str  # "lost" or "gained" for an object; "new" or "gone" for a wrong box
    label: str
    xyxy: Corners
    truth: int | None  # the object's index
    confidences: tuple[float, float]  # A's and B's, or 0 where one has no such box
    marginal: bool  # it only crossed the threshold
    type: str | None = None  # of the error, in the model that makes it; older runs have none
    instead: str | None = None  # what that model made of an object that it didn't find

    @property
    def name(self) -> str:
        if self.truth is not None:
            return f"object {self.kind}"
        return f"{_WRONG_BOXES.get(self.type or '', FALSE_ALARM)}, {self.kind}"

    @property
    def key(self) -> str:
        return f"truth-{self.truth}"


class ComparePayload(Payload):
    slices: list[list[str]] = []  # of each true box
    changes: list[BoxChange] = []
