"""What a diagnosis stores of one image."""

from typing import Literal, Self

from pydantic import BaseModel

from detexplain.core.boxes import Corners
from detexplain.core.frame import Size
from detexplain.evaluation.errors import find_errors
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.misses import best_confidences, miss_status
from detexplain.evaluation.slices import Appearance, Traits, traits_of
from detexplain.io.archive import Json
from detexplain.runs.record import Payload, Record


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


class BestBox(BaseModel):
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
    before: BestBox
    after: BestBox
    tries: int
    random_successes: int
    random_rounds: int


class Remedy(BaseModel):
    """An edit, with the cause that it shows if it fixes an error."""

    cause: str
    text: str
    edit: Json  # its zoom, quarter turns, levels, gamma, hidden rectangles and their fill
    nms_iou: float | None = None


class EditTest(BaseModel):
    """One edit on some views of the image."""

    stage: str  # "control", "screen", "search" or "confirm"
    cause: str
    edit: str
    views: int
    fixed: int
    p_value: float | None  # against the control
    confirmed: bool


class NamedRegion(BaseModel):
    xyxy: Corners  # around all its patches
    area: float  # their share of the image
    object: str | None  # the annotated one that it lies on
    on_itself: bool  # that is the error's own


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
    chosen: str  # "random"; "confusion" as an example of a confused pair; "class" by --classes;
    # "asked" on a live page
    cause: str | None = None
    also: list[str] = []
    remedy: Remedy | None = None
    region: NamedRegion | None = None
    evidence: list[EditTest] = []
    after: BestBox | None = None  # in the picture of the remedy
    after_boxes: dict[str, Corners] = {}  # "true", "predicted" and "region", in its pixels
    model_pixels: tuple[float, float] | None = None  # the box's sides, as the model gets it
    passes: int = 0  # beside the map's


class DiagnosisPayload(Payload):
    surveyed: bool = False
    # These two run over the true boxes.
    looks: list[Appearance] | None = None
    best_confidences: list[float] | None = None  # in its class, of any proposal on it
    input_size: Size | None = None  # of the image, as the model gets it
    cases: dict[str, Case] = {}  # by the error's key
    # Only version 3 wrote these: whether an error is fixed with no edit, and then with each edit.
    group_answers: dict[str, list[bool]] = {}

    def merged(self, newer: Self) -> Self:
        final = {key: case for key, case in self.cases.items() if case.cause}
        cases = self.cases | newer.cases | final
        both = {"cases": cases, "group_answers": self.group_answers | newer.group_answers}
        return (newer if newer.surveyed else self).model_copy(update=both)


def traits(record: Record[DiagnosisPayload]) -> list[Traits]:
    return traits_of(record.truth or (), record.size, record.payload.looks)


def miss_statuses(
    record: Record[DiagnosisPayload], image: ScoredImage, threshold: float
) -> dict[int, str]:
    """For each true box that is not found, by its index: how near the model came."""
    best = record.payload.best_confidences or best_confidences(image, None)
    return {
        error.unfound: miss_status(error, best[error.unfound], threshold)
        for error in find_errors(image.above(threshold), with_ignored=True)
        if error.unfound is not None
    }
