"""A sweep's work on one image: every method's maps, and every metric of them."""

from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Target
from detexplain.data.load import image_seed
from detexplain.explanation.explanation import Explanation
from detexplain.methods.explain import best_detections, explain_targets
from detexplain.methods.options import Options
from detexplain.metrics.curves import step_fractions
from detexplain.metrics.evaluate import CURVES, MetricEvaluator
from detexplain.probe.probe import Probe
from detexplain.runs.record import Record, Result
from detexplain.runs.settings import COLUMNS


@dataclass(frozen=True)
class SweepJob:
    model: Detector
    methods: dict[str, Options]
    columns: tuple[str, ...]
    threshold: float
    classes: list[str]
    top: int
    fill: str
    steps: int | None
    seed: int

    def is_done(self, record: Record) -> bool:
        if record.error or not record.targets:
            return not record.error
        return all(
            m in record.results and not record.lacking(m, self.columns) for m in self.methods
        )

    def extend(self, record: Record, pixels: np.ndarray) -> Record:
        targets = list(record.targets) or self._targets(record, pixels)
        if not targets:
            return record
        frame, fills = self.model.prepare(pixels), {COLUMNS[column][1] for column in self.columns}
        fractions, seed = step_fractions(self.steps), image_seed(self.seed, record.image)
        evaluators = {
            f: MetricEvaluator(Probe(self.model, frame, targets, f), fractions, seed) for f in fills
        }
        results, maps = dict(record.results), dict(record.maps)
        for method, options in self.methods.items():
            if method not in maps:
                own = replace(options, seed=image_seed(options.seed, record.image))
                found, total = explain_targets(
                    self.model, pixels, targets, own, self.fill, False, self.threshold
                )
                maps[method] = found
                results[method] = Result([one.passes for one in found], total, found[0].seconds)
            for column in record.lacking(method, self.columns):
                results[method] = _measured(results[method], column, maps[method], evaluators)
        return replace(record, targets=tuple(targets), results=results, maps=maps)

    def _targets(self, record: Record, pixels: np.ndarray) -> list[Target]:
        # The record's detections have no class vectors, but they can spare a second pass.
        if np.asarray(record.detections)[:, 4].max(initial=0.005) <= self.threshold:
            return []
        return best_detections(self.model, pixels, self.top, self.threshold, self.classes)


def _measured(
    result: Result, column: str, maps: list[Explanation], evaluators: dict[str, MetricEvaluator]
) -> Result:
    metric, fill = COLUMNS[column]
    found = [evaluators[fill].measure(index, one.heat, [metric]) for index, one in enumerate(maps)]
    curves = result.curves
    if metric in CURVES:
        curves = curves | {column: [getattr(one, f"{metric}_curve").tolist() for one in found]}
    metrics = result.metrics | {column: [getattr(one, metric) for one in found]}
    return replace(result, metrics=metrics, curves=curves)
