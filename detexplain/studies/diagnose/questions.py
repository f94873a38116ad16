"""Choosing the question that fits each type of error, and answering it with signed maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detexplain.core.boxes import as_typed, iou
from detexplain.core.detections import Detections, Target
from detexplain.evaluation.errors import Error
from detexplain.evaluation.matching import AP_THRESHOLD
from detexplain.explanation.explanation import Explanation
from detexplain.methods.explain import explain_signed, explain_targets
from detexplain.methods.focus import signed_map
from detexplain.methods.options import Options
from detexplain.methods.parts.method import PARTS
from detexplain.methods.resolve import resolve_options
from detexplain.methods.signed import SIGNED_METHOD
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
    error: Error,
    options: Options,
    fill: str,
    threshold: float,
    extra: bool,
) -> Answer:
    """Return the question that fits an error, with the signed maps that answer it.

    `extra` says that the wrong box comes in addition to a right one, and not in its place. The
    boxes are rounded as in a command, so that the command on the error's card gives the same map.
    """

    def explained(*targets: Target) -> list[Explanation]:
        return explain_signed(
            image, list(targets), options, fill, progress=False, threshold=threshold
        )[0]

    predicted = error.predicted and Target(as_typed(error.predicted.xyxy), error.predicted.label)
    true = error.truth and Target(as_typed(error.truth.xyxy), error.truth.label)
    has_class_scores = image.model.class_term != "one-hot"
    if predicted and true and error.kind in ("class", "both") and has_class_scores:
        target = replace(predicted, versus=true.label)
        [signed], _ = explain_targets(
            image, [target], why_not_options(options), None, progress=False, threshold=threshold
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


def map_options(settings: Mapping[str, Any]) -> Options:
    """Return the options of a diagnosis's signed maps, from its stored settings."""
    is_auto = settings.get("auto")
    return resolve_options(
        SIGNED_METHOD,
        budget="auto" if is_auto else settings.get("budget"),
        cap=settings["budget"] if is_auto else None,
        grid=settings.get("grid"),
        seed=settings.get("seed", 0),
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
