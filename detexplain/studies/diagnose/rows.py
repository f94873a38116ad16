"""A diagnosis's summary, and the rows of its tables. Their fields are the keys of its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass

from detexplain.data.dataset import ImageId
from detexplain.evaluation.groups import GroupRecall
from detexplain.evaluation.overview import Overview
from detexplain.evaluation.thresholds import ThresholdCurve
from detexplain.io.archive import Json
from detexplain.runs.summary import VerdictSummary
from detexplain.studies.diagnose.gains import Gain
from detexplain.studies.diagnose.group_causes import GroupCause
from detexplain.studies.diagnose.label_faults import LabelFaults
from detexplain.studies.diagnose.labels import ReviewedLabel
from detexplain.studies.diagnose.payload import Case


@dataclass(frozen=True)
class Advice:
    """A change of settings that is worth making, in words and in figures."""

    text: str
    kind: str
    flags: Sequence[str]
    gain: float | None
    low: float | None
    high: float | None
    metric: str
    passes: int
    pixels: float
    images: int


@dataclass(frozen=True)
class Trouble:
    """The number of errors under one kind of finding, and the F1 that they cost."""

    kind: str
    errors: int
    f1_cost: float


@dataclass(frozen=True)
class SliceRow(GroupRecall):
    """The recall on one slice of the objects, such as the small or the dark ones."""

    name: str
    property: str
    meaning: str


@dataclass(frozen=True)
class ClassRow(GroupRecall):
    """The recall, precision and AP of one class."""

    label: str
    detections: int
    precision: float | None
    ap: float | None
    ap50: float | None
    precision_by_recall: list[float]
    best_threshold: float | None


@dataclass(frozen=True)
class Confusion:
    """How often one true class is called one other class."""

    truth: str
    predicted: str
    count: int


class ExplainedError(Case):
    """A case, with its image, its outcome in words and the paths of its pictures."""

    image: ImageId
    file: str
    key: str
    outcome: str
    in_sample: bool = False  # whether it counts toward the shares of causes
    pictures: dict[str, str]


@dataclass(frozen=True)
class CauseShare:
    """How many of a random sample of one type's errors have one cause."""

    type: str
    cause: str
    count: int
    sample: int
    errors: int
    share: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class MapChecks:
    """How often hiding a map's top cells ended errors of one type, against random cells."""

    type: str
    goal: str
    cases: int
    blamed: float
    random: float


@dataclass(frozen=True)
class ClassBlame:
    """Where the maps of one class's explained errors put their blame."""

    label: str
    cases: int
    outside: float | None
    objects: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class DiagnosisSummary(VerdictSummary):
    """Everything that a diagnosis reports, which is saved as summary.json."""

    advice: list[Advice]
    headline: str
    training: list[str]
    overview: Overview
    is_classifier: bool
    accuracy: float | None
    enough_data: bool
    ap_rules: str
    false_alarms_per_image: float
    sizes_in: str
    most_detections: int
    misses: dict[str, int]
    troubles: list[Trouble]
    label_faults: LabelFaults
    slices: list[SliceRow]
    per_class: list[ClassRow]
    threshold_curve: ThresholdCurve
    trials: list[Gain]
    group_causes: list[GroupCause]
    causes: list[CauseShare]
    label_review: list[ReviewedLabel]
    errors: dict[str, int]
    ignored_in_crowds: dict[str, int]
    errors_at_threshold: dict[str, int]
    ap50_cost: dict[str, float]
    confusions: list[Confusion]
    interventions: list[MapChecks]
    classes: list[ClassBlame]
    cases: list[ExplainedError]
    scene_notes: list[str]

    def as_json(self) -> Json:
        keys = super().as_json()
        del keys["overview"], keys["is_classifier"], keys["scene_notes"]
        if not self.is_classifier:
            del keys["accuracy"]
        return keys | self.overview.as_json()
