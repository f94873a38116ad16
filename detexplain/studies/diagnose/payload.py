"""What a diagnosis stores of one image."""

from typing import Literal, Self

from pydantic import BaseModel

from detexplain.runs.record import Payload

Corners = tuple[float, float, float, float]


class TrueObject(BaseModel):
    label: str
    xyxy: Corners


class Prediction(BaseModel):
    label: str
    confidence: float
    xyxy: Corners


class Miss(BaseModel):
    """The state of a missed box among the proposals before NMS."""

    status: str
    confidence: float
    factors: dict[str, float]
    weakest: str | None


class BlamedObject(BaseModel):
    label: str
    share: float


class Said(BaseModel):
    """The best box at an error's place."""

    label: str | None
    confidence: float


class InterventionResult(BaseModel):
    """What hiding the map's top cells did in one pass, and how often random regions did it."""

    goal: Literal["fix", "remove"]
    fixed: bool
    removed: bool
    cells: list[int]
    area: float
    before: Said
    after: Said
    tries: int
    random_successes: int
    random_rounds: int


class Case(BaseModel):
    """One explained error. Its fields are the keys that users get."""

    type: str
    predicted: Prediction | None
    truth: TrueObject | None
    question: str
    maps: list[str]  # their titles
    missed: Miss | None
    outside: float | None  # the share of the map's blame that lies outside the box
    objects: list[BlamedObject]
    intervention: InterventionResult
    warnings: list[str]


class DiagnosisPayload(Payload):
    cases: dict[str, Case] = {}  # by the error's key

    def merged(self, newer: Self) -> Self:
        return newer.model_copy(update={"cases": newer.cases | self.cases})
