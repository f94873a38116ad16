"""The data that a comparison stores for each image, beside the detection tables "A" and "B"."""

from pydantic import BaseModel

from detexplain.core.boxes import Corners
from detexplain.runs.record import Payload

FALSE_ALARM = "false alarm"
_WRONG_BOXES = {"class": "wrong class", "localization": "bad box", "duplicate": "duplicate"}


class BoxChange(BaseModel):
    """An object that only one model finds, or a wrong box that only one model makes."""

    kind: str  # "lost" or "gained" for an object; "new" or "gone" for a wrong box
    label: str
    xyxy: Corners
    truth: int | None  # the object's index among the true boxes; None for a wrong box
    confidences: tuple[float, float]  # A's and B's, or 0 where one has no such box
    marginal: bool  # whether the confidence changed only a little, and just crossed the threshold
    type: str | None = None  # the error's type, in the model that makes it; None in older runs
    instead: str | None = None  # what that model made of an object that it didn't find

    @property
    def name(self) -> str:
        """Return the change's name in tables and filters, such as "object lost"."""
        if self.truth is not None:
            return f"object {self.kind}"
        return f"{_WRONG_BOXES.get(self.type or '', FALSE_ALARM)}, {self.kind}"

    @property
    def key(self) -> str:
        """Return the key under which a record stores the maps of this object."""
        return f"truth-{self.truth}"


class ComparePayload(Payload):
    """One image's changed boxes, and the slices of its objects."""

    slices: list[list[str]] = []  # the slices that each true box is in
    changes: list[BoxChange] = []
