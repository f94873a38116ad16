"""A sweep's summary and its parts. Their fields are the keys of its JSON."""

from dataclasses import dataclass, field

from detexplain.io.archive import Json
from detexplain.methods.options import Options
from detexplain.runs.summary import StudySummary, as_json
from detexplain.stats.bootstrap import BoxMean


@dataclass(frozen=True)
class MetricResult(BoxMean):
    """One method's mean on one metric."""

    undefined: int = 0  # boxes for which the metric has no value
    minus_box_prior: BoxMean | None = None
    by_size: dict[str, BoxMean] = field(default_factory=dict)
    curve: list[float] | None = None


@dataclass(frozen=True)
class MethodCost:
    """How many images and boxes a method explained, and the passes and time that it took."""

    images: int
    boxes: int
    passes: float | None  # the mean number of forward passes that one map is computed from
    passes_per_image: float | None
    passes_per_box: float | None
    seconds_per_image: float | None


@dataclass(frozen=True)
class MethodResult:
    """One method's options, cost and mean metrics."""

    options: Options
    cost: MethodCost
    metrics: dict[str, MetricResult]

    def as_json(self) -> Json:
        metrics = as_json(self.metrics)
        for entry in (entry for entry in metrics.values() if entry["curve"] is None):
            del entry["curve"]
        return dict(as_json(self.options) | as_json(self.cost) | metrics)


@dataclass(frozen=True)
class Winner:
    """The best method on one metric, against its closest rival."""

    metric: str
    best: str
    second: str
    difference: BoxMean
    p_value: float
    beyond_chance: bool = False


@dataclass(frozen=True, kw_only=True)
class SweepSummary(StudySummary):
    """Everything that a sweep reports, which is saved as summary.json."""

    boxes: int
    detector: dict[str, float] | None  # its AP and AP50, or a classifier's accuracy
    metrics: list[str]
    fractions: list[float]
    methods: dict[str, MethodResult]
    winners: list[Winner]

    def as_json(self) -> Json:
        return super().as_json() | {"methods": {n: m.as_json() for n, m in self.methods.items()}}
