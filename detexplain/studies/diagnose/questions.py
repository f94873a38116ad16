"""For each type of error, the question that fits it, answered with signed maps."""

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
from detexplain.probe.image import ModelImage
from detexplain.probe.probe import Probe
from detexplain.probe.score import FACTORS
from detexplain.studies.diagnose.payload import Miss

_FACTOR_NAMES = dict(zip(FACTORS, ("IoU", "class", "objectness"), strict=True))


@dataclass(frozen=True)
class Answer:
    question: str
    maps: dict[str, Explanation]  # by title; the first holds the blame
    blame_sign: int  # of the values, in that map, that push toward the error


def answer(
    image: ModelImage,
    detections: Detections,
    error: Error,
    options: Options,
    fill: str,
    extra: bool,
) -> Answer:
    """`extra` says that the box is a spare one, and not one in place of the truth."""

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
        [signed] = explained(replace(predicted, versus=true.label))
        title = f"{predicted.label} (red) against {true.label} (blue)"
        return Answer(f"Why {predicted.label} and not {true.label}?", {title: signed}, 1)
    if predicted and true and error.kind == "localization":
        ours, right = explained(predicted, true)
        if extra:
            maps = {"predicted box": ours, "true box": right}
            return Answer(f"What triggers this second {predicted.label}?", maps, 1)
        maps = {"true box": right, "predicted box": ours} | _factor_maps(right)
        return Answer("What pulls the box away from the true one?", maps, -1)
    if predicted:
        [signed] = explained(predicted)
        return Answer(f"What triggers this {predicted.label}?", {predicted.label: signed}, 1)
    assert true is not None
    [signed] = explained(true)
    return Answer(
        f"What holds this {true.label} down?", {"true box": signed} | _factor_maps(signed), -1
    )


def why_missed(probe: Probe, detections: Detections, threshold: float) -> Miss:
    """The state of a true box, the probe's only target, among the proposals before NMS."""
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
    return {
        f"true box: {name}": signed_map(explanation, factor)
        for factor, name in _FACTOR_NAMES.items()
    }


def _as_detected(target: Target, detections: Detections) -> Target:
    """The same detection with its class vector, which records don't keep."""
    overlaps = iou(np.array([target.xyxy]), detections.xyxy)[0] * [
        name == target.label for name in detections.labels
    ]
    return detections[int(overlaps.argmax())] if overlaps.max(initial=0) > 0.99 else target
