"""Reading whether a forward pass still makes an error, from the outcomes at the error's boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from detexplain.core.boxes import Corners
from detexplain.core.frame import Size
from detexplain.evaluation.errors import Error
from detexplain.experiment.outcome import Outcome, Place, place_among

# "remove" is for a box that is merely extra: a false alarm, or a second box on an object that is
# already found. Erasing an object is never called a fix.
Goal = Literal["fix", "remove"]

_RIVAL_WEIGHT = 0.7  # below 1, so that an edit which erases both classes gains nothing


def error_places(error: Error, size: Size) -> tuple[Place, ...]:
    """Return the place of the error's true box, then that of its wrong box, if it has each."""
    truth, places = error.image.truth, []
    if error.truth:
        places.append(place_among(error.truth.xyxy, size, truth, error.truth_index))
    if error.predicted:
        places.append(place_among(error.predicted.xyxy, size, truth))
    return tuple(places)


def nearness_to_fixed(outcome: Outcome, label: str) -> float:
    """Return a class's weighted lead over its best rival class or the threshold.

    The value changes smoothly even while the class is behind, so it can rank edits that all fail.
    """
    rival = max(outcome.best_other_support(label), outcome.threshold)
    return outcome.support(label) - _RIVAL_WEIGHT * rival


@dataclass(frozen=True)
class Observation:
    """What the model says at one error's boxes. A confidence is 0 where there is no box."""

    label: str | None  # the class of the best box there
    confidence: float
    xyxy: Corners | None  # in fractions of the edited picture
    true_confidence: float  # of the true class, on the true box
    wrong_confidence: float  # of the mistaken class, on the mistaken box
    right: bool  # whether the true class wins on the true box
    still_wrong: bool  # whether the mistaken box is still detected
    nearness: float  # see `nearness_to_fixed`


def observe(error: Error, outcomes: Sequence[Outcome]) -> Observation:
    """Combine the outcomes at the places from `error_places` into one observation."""
    truth, predicted = error.truth, error.predicted
    on_truth, on_mistake = outcomes[0], outcomes[-1]
    right = truth is not None and on_truth.wins(truth.label)
    wrong = on_mistake.confidence(predicted.label) if predicted else 0.0
    label, confidence = next(iter(on_truth.confidences.items()), (None, 0.0))
    xyxy = on_truth.xyxy
    if predicted and not right and (truth is None or wrong > confidence):
        label, confidence, xyxy = predicted.label if wrong else None, wrong, on_mistake.xyxy
    return Observation(
        label=label,
        confidence=confidence,
        xyxy=xyxy,
        true_confidence=on_truth.confidence(truth.label) if truth else 0.0,
        wrong_confidence=wrong,
        right=right,
        still_wrong=predicted is not None and on_mistake.detected(predicted.label),
        nearness=nearness_to_fixed(on_truth, truth.label) if truth else 0.0,
    )
