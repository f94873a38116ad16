"""A sweep's work on one image: make every method's maps, and measure each with every metric."""

from dataclasses import dataclass, replace

from detexplain.adapters.detector import Detector
from detexplain.data.load import image_seed
from detexplain.explanation.explanation import Explanation
from detexplain.methods.explain import best_detections, explain_targets
from detexplain.methods.options import Options
from detexplain.methods.resolve import find_method
from detexplain.metrics.curves import step_fractions
from detexplain.metrics.evaluate import CURVES, MetricEvaluator
from detexplain.probe.probe import Probe
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.studies.sweep.columns import COLUMNS
from detexplain.studies.sweep.payload import Result, SweepPayload


@dataclass(frozen=True)
class SweepJob:
    """The job that explains an image's best detections with each method, and scores the maps."""

    model: Detector
    methods: dict[str, Options]
    columns: tuple[str, ...]
    threshold: float
    classes: list[str]
    top: int
    fill: str | None
    steps: int | None
    seed: int

    def is_done(self, record: Record[SweepPayload]) -> bool:
        payload = record.payload
        return not payload.targets or all(
            method in payload.results and not payload.lacking(method, self.columns)
            for method in self.methods
        )

    def extend(self, record: Record[SweepPayload], image: LoadedImage) -> Record[SweepPayload]:
        """Return the record with the maps and metrics that it lacks."""
        model, payload = self.model, record.payload
        targets = list(payload.targets) or best_detections(
            model, image.detect, self.top, self.threshold, self.classes
        )
        if not targets:
            return record
        fractions = step_fractions(self.steps)
        seed = image_seed(self.seed, record.image)
        evaluators = {
            fill: MetricEvaluator(Probe(image, targets, fill), fractions, seed)
            for fill in {COLUMNS[column][1] for column in self.columns}
        }
        results, maps = dict(payload.results), dict(record.maps)
        for method, options in self.methods.items():
            if method not in maps:
                if options.revision != find_method(options.method).revision:
                    continue  # an earlier revision can't be run, so only its stored maps count
                seeded = replace(options, seed=image_seed(options.seed, record.image))
                explanations, total = explain_targets(
                    image,
                    targets,
                    seeded,
                    self.fill,
                    progress=False,
                    threshold=self.threshold,
                )
                maps[method] = explanations
                results[method] = Result(
                    passes=[explanation.passes for explanation in explanations],
                    total_passes=total,
                    seconds=explanations[0].seconds,
                )
            for column in payload.lacking(method, self.columns):
                results[method] = _measured(results[method], column, maps[method], evaluators)
        return replace(
            record, payload=SweepPayload(targets=tuple(targets), results=results), maps=maps
        )


def _measured(
    result: Result, column: str, maps: list[Explanation], evaluators: dict[str, MetricEvaluator]
) -> Result:
    """Return the result with one more metric column, and its curves if the metric has any."""
    metric, fill = COLUMNS[column]
    measured = [
        evaluators[fill].measure(index, explanation.heat, [metric])
        for index, explanation in enumerate(maps)
    ]
    curves = result.curves
    if metric in CURVES:
        curves = curves | {
            column: [getattr(evaluation, f"{metric}_curve").tolist() for evaluation in measured]
        }
    metrics = result.metrics | {column: [getattr(measures, metric) for measures in measured]}
    return result.model_copy(update={"metrics": metrics, "curves": curves})
