"""What a comparison stores of one image, beside its tables of detections, "A" and "B"."""

from pydantic import BaseModel

from detexplain.core.boxes import Corners
from detexplain.runs.record import Payload


class BoxChange(BaseModel):
    kind: str  # "lost" or "gained" for an object; "new" or "gone" for a false alarm
    label: str
    xyxy: Corners
    truth: int | None  # the object's index
    confidences: tuple[float, float]  # A's and B's, or 0 where one has no such box
    marginal: bool  # it only crossed the threshold

    @property
    def key(self) -> str:
        return f"truth-{self.truth}"


class ComparePayload(Payload):
    slices: list[list[str]] = []  # of each true box
    changes: list[BoxChange] = []
