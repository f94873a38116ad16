"""The data that a diagnosis stores for each image."""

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
    """A labelled object, with its box in the image's pixels."""

    label: str
    xyxy: Corners


class Prediction(BaseModel):
    """A detection, with its box in the image's pixels."""

    label: str
    confidence: float
    xyxy: Corners


class Miss(BaseModel):
    """How near the model came to a missed object, judged from its proposals before NMS."""

    status: str
    confidence: float
    factors: dict[str, float]
    weakest: str | None


class BlamedObject(BaseModel):
    """A class of other labelled objects, with the share of a map's blame that falls on them."""

    label: str
    share: float


class BestBox(BaseModel):
    """The best box at an error's place."""

    label: str | None
    confidence: float


class InterventionResult(BaseModel):
    """Whether hiding the map's top cells ended the error, and how often random regions did."""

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
    """An edit that fixes an error, with the cause that it points to."""

    cause: str
    text: str
    edit: Json  # its zoom, quarter turns, levels, gamma, hidden rectangles and their fill
    nms_iou: float | None = None


class EditTest(BaseModel):
    """The result of one edit on `views` slightly shifted copies of the image."""

    stage: str  # "control", "screen", "search" or "confirm"
    cause: str
    edit: str
    views: int
    fixed: int
    p_value: float | None  # against the control
    confirmed: bool


class NamedRegion(BaseModel):
    """A region whose removal fixes an error, with the labelled object that it lies on."""

    xyxy: Corners  # the rectangle around all of the region's patches
    area: float  # the share of the image that the patches cover
    object: str | None  # the class of the labelled object that the region lies on
    on_itself: bool  # whether that object is the error's own true object


class Case(BaseModel):
    """One explained error. Its fields are the JSON keys that users get."""

    type: str
    predicted: Prediction | None
    truth: TrueObject | None
    question: str
    maps: list[str]  # the titles of the error's maps
    missed: Miss | None
    outside: float | None  # the share of the map's blame that lies outside the box
    objects: list[BlamedObject]
    intervention: InterventionResult
    warnings: list[str]
    # Why the error was chosen: "random"; "confusion", as an example of a confused pair of classes;
    # "class", by --classes; or "asked", on a live page.
    chosen: str
    cause: str | None = None
    also: list[str] = []
    remedy: Remedy | None = None
    region: NamedRegion | None = None
    evidence: list[EditTest] = []
    after: BestBox | None = None  # the best box in the picture after the remedy
    after_boxes: dict[str, Corners] = {}  # "true", "predicted" and "region" in that picture
    model_pixels: tuple[float, float] | None = None  # the box's sides, as the model gets it
    passes: int = 0  # forward passes, not counting those of the maps


class DiagnosisPayload(Payload):
    """One image's survey results and explained errors."""

    surveyed: bool = False
    # These two lists have an entry for each true box.
    looks: list[Appearance] | None = None
    best_confidences: list[float] | None = None  # the best of any proposal of its class on the box
    input_size: Size | None = None  # the image's size as the model gets it
    cases: dict[str, Case] = {}  # by the error's key
    # Only version 3 runs have these: whether an error is fixed with no edit, then with each edit.
    group_answers: dict[str, list[bool]] = {}

    def merged(self, newer: Self) -> Self:
        """Combine this payload with a newer one. A case that already has a cause is kept."""
        final = {key: case for key, case in self.cases.items() if case.cause}
        cases = self.cases | newer.cases | final
        both = {"cases": cases, "group_answers": self.group_answers | newer.group_answers}
        return (newer if newer.surveyed else self).model_copy(update=both)


def traits(record: Record[DiagnosisPayload]) -> list[Traits]:
    """Return the traits of each of a record's true boxes, such as the slices that it is in."""
    return traits_of(record.truth or (), record.size, record.payload.looks)


def miss_statuses(
    record: Record[DiagnosisPayload], image: ScoredImage, threshold: float
) -> dict[int, str]:
    """Return how near the model came to each true box that it did not find, by the box's index."""
    best = record.payload.best_confidences or best_confidences(image, None)
    return {
        error.unfound: miss_status(error, best[error.unfound], threshold)
        for error in find_errors(image.above(threshold), with_ignored=True)
        if error.unfound is not None
    }
