"""What a diagnosis stores of one image."""

from typing import Literal, Self

from pydantic import BaseModel

from detexplain.core.boxes import Corners
from detexplain.core.frame import Size
from detexplain.perturb.views import Edit
from detexplain.runs.record import Payload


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


class Remedy(BaseModel):
    """An edit, with the cause that it shows if it fixes an error."""

    cause: str
    text: str
    edit: Edit
    nms_iou: float | None = None


class Trial(BaseModel):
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
    # Cases of version 1 were chosen by weight, and have no cause until the run is extended.
    chosen: Literal["weight", "random", "confusion"] = "weight"
    cause: str | None = None
    also: list[str] = []
    remedy: Remedy | None = None
    region: NamedRegion | None = None
    evidence: list[Trial] = []
    after: Said | None = None  # in the picture of the remedy
    model_pixels: tuple[float, float] | None = None  # the box's sides, as the model gets it
    passes: int = 0  # beside the map's


class ObjectFacts(BaseModel):
    """One true box, in the model's input."""

    width: float
    height: float
    at_edge: bool
    brightness: float  # the mean grey level
    contrast: float  # its standard deviation
    sharpness: float  # that of its Laplacian, over the contrast
    confidence: float  # the best in its class of any proposal on it, before NMS


class Matches(BaseModel):
    """One image's detections, best first, as AP50 sees them. Those in crowds are left out."""

    confidence: list[float]
    classes: list[int]
    truth: list[int]  # the index of the true box that each finds, or -1


class DiagnosisPayload(Payload):
    objects: list[ObjectFacts] | None = None  # for each true box; None in version 1
    image_size: Size | None = None
    trials: dict[str, Matches] = {}  # by the flags of the change
    cases: dict[str, Case] = {}  # by the error's key

    def merged(self, newer: Self) -> Self:
        final = {key: case for key, case in self.cases.items() if case.cause}
        both = {"trials": newer.trials | self.trials, "cases": self.cases | newer.cases | final}
        return (self if newer.objects is None else newer).model_copy(update=both)
