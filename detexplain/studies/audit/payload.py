"""What an audit stores of one image."""

from typing import Self

from pydantic import BaseModel

from detexplain.core.boxes import Corners
from detexplain.methods.cues import Cue
from detexplain.runs.record import Payload


class Sighting(BaseModel):
    """What the model says at one object's place, in one pass."""

    label: str | None  # of the best box there, over the threshold
    confidence: float
    in_view: bool = True  # False if the edit moved the object out of the picture


class AuditPayload(Payload):
    """Each outcome is kept under a digest of all that was asked, so new labels outdate none."""

    follows_labels = False

    sightings: dict[str, list[Sighting]] = {}
    cues: dict[str, Cue | None] = {}
    properties: dict[str, float] = {}
    measured_around: list[Corners] | None = None  # the boxes that those leave out

    def merged(self, newer: Self) -> Self:
        both = {"sightings": self.sightings | newer.sightings, "cues": self.cues | newer.cues}
        return newer.model_copy(update=both)
