"""Choosing the question that fits each type of error, and answering it with signed maps."""

from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.boxes import iou
from detexplain.core.detections import Detections, Target
from detexplain.evaluation.errors import Error
from detexplain.evaluation.matching import AP_THRESHOLD
from detexplain.explanation.explanation import Explanation
from detexplain.methods.explain import explain_targets
from detexplain.methods.focus import signed_map
from detexplain.methods.options import Options
from detexplain.methods.parts.method import PARTS
from detexplain.methods.resolve import resolve_options
from detexplain.probe.image import ModelImage
from detexplain.probe.probe import Probe
from detexplain.probe.score import FACTORS
from detexplain.studies.diagnose.payload import Miss

_FACTOR_NAMES = dict(zip(FACTORS, ("IoU", "class", "objectness"), strict=True))


@dataclass(frozen=True)
class Answer:
    """The question about one error, and the maps that answer it."""

    question: str
    maps: dict[str, Explanation]  # by title; the first map shows what is to blame
    blame_sign: int  # the sign of the values in the first map that push toward the error


def answer(
    image: ModelImage,
    detections: Detections,
    error: Error,
    options: Options,
    fill: str,
    extra: bool,
) -> Answer:
    """Return the question that fits an error, with the signed maps that answer it.

    `extra` says that the wrong box comes in addition to a right one, and not in its place.
    """

    def explained(*targets: Target) -> list[Explanation]:
        maps = explain_targets(image, list(targets), options, fill, progress=False)[0]
        return [signed_map(explanation) for explanation in maps]

    predicted = error.predicted and _as_detected(error.predicted, detections)
    true = error.truth and Target(error.truth.xyxy, error.truth.label)
    if (
        predicted
        and true
        and error.kind in ("class", "both")
        and image.model.class_term != "one-hot"
    ):
        target = replace(predicted, versus=true.label)
        [signed], _ = explain_targets(
            image, [target], why_not_options(options), None, progress=False
        )
        title = f"{predicted.label} (red) against {true.label} (blue)"
        return Answer(f"Why {predicted.label} and not {true.label}?", {title: signed}, 1)
    if predicted and true and error.kind == "localization":
        predicted_map, true_map = explained(predicted, true)
        if extra:
            maps = {"predicted box": predicted_map, "true box": true_map}
            return Answer(f"What triggers this second {predicted.label}?", maps, 1)
        maps = {"true box": true_map, "predicted box": predicted_map} | _factor_maps(true_map)
        return Answer("What pulls the box away from the true one?", maps, -1)
    if predicted:
        [signed] = explained(predicted)
        return Answer(f"What triggers this {predicted.label}?", {predicted.label: signed}, 1)
    assert true is not None
    [signed] = explained(true)
    return Answer(
        f"What holds this {true.label} down?", {"true box": signed} | _factor_maps(signed), -1
    )


def why_not_options(options: Options) -> Options:
    """Return the options for a wrong class's map of parts, within the diagnosis's own budget."""
    budget = int(np.clip(options.budget, PARTS.least_budget(0), PARTS.budget))
    return resolve_options("hsic-parts", budget=budget, seed=options.seed)


def why_missed(probe: Probe, detections: Detections, threshold: float) -> Miss:
    """Return how near the proposals before NMS came to a true box, the probe's only target."""
    confidence, factors = float(probe.unmasked.confidence[0]), probe.unmasked.factors[0]
    if confidence > threshold:
        [target] = probe.targets
        same = detections[[label == target.label for label in detections.labels]]
        survived = iou(np.array([target.xyxy]), same.xyxy).max(initial=0) > factors[0] - 1e-3
        status = "matched to a neighbouring true box" if survived else "suppressed by NMS"
    else:
        status = "under the threshold" if confidence > AP_THRESHOLD else "never proposed"
    return Miss(
        status=status,
        confidence=confidence,
        factors=dict(zip(FACTORS, factors.tolist(), strict=True)),
        weakest=_FACTOR_NAMES[FACTORS[factors.argmin()]] if factors.any() else None,
    )


def _factor_maps(explanation: Explanation) -> dict[str, Explanation]:
    """Return a map for each factor of the true box's score: IoU, class and objectness."""
    return {
        f"true box: {name}": signed_map(explanation, factor)
        for factor, name in _FACTOR_NAMES.items()
    }


def _as_detected(target: Target, detections: Detections) -> Target:
    """Return the fresh detection that matches a stored one, or the stored one if none does.

    The fresh detection has its vector of class scores, which records do not keep.
    """
    overlaps = iou(np.array([target.xyxy]), detections.xyxy)[0] * [
        name == target.label for name in detections.labels
    ]
    return detections[int(overlaps.argmax())] if overlaps.max(initial=0) > 0.99 else target
