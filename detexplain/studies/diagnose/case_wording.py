"""Describing one error and its cause in words."""

import numpy as np

from detexplain.core.boxes import iou
from detexplain.evaluation.errors import Error
from detexplain.studies.diagnose.causes.intervention import NEAR_TIE
from detexplain.studies.diagnose.payload import Case, EditTest
from detexplain.viz.wording import percent

TYPE_NAMES = {
    "class": "wrong class",
    "localization": "bad box",
    "both": "wrong class and bad box",
    "duplicate": "duplicate",
    "background": "false alarm",
    "missed": "missed",
}


# For each cause: what its confirmed edit shows, and what to do if many errors share the cause.
_CAUSES = {
    "small": (
        "It is too small for the model",
        "use a larger input size, or train with smaller objects",
    ),
    "scale": ("It depends on the scale", "train with scale augmentation"),
    "large": ("It is too large for the model", "train with more close-ups"),
    "light": ("It depends on the lighting", "train with brightness and contrast augmentation"),
    "turned": ("It depends on the orientation", "train with rotation augmentation"),
    "context": ("It depends on its surroundings", "train with more varied backgrounds"),
    "nms": ("NMS is the cause", "change --nms-iou"),
    "region": ("One region is the cause", "train with scenes like this one"),
}


def title(case: Case) -> str:
    """Return a short title for a case, such as "truck called car 0.81"."""
    predicted, truth = case.predicted, case.truth
    if not predicted:
        return f"{truth and truth.label}, not found"
    said = f"{predicted.label} {predicted.confidence:.2f}"
    if truth and case.type in ("class", "both"):
        return (
            f"{truth.label} {'also called' if case.intervention.goal == 'remove' else 'called'} "
            f"{said}"
        )
    return said


def outcome(case: Case) -> str:
    """Describe the confirmed cause, its evidence and the action, or else what little is known."""
    return " ".join(filter(None, cause_and_action(case)))


def cause_and_action(case: Case) -> tuple[str, str]:
    """Return what is known of a case's cause, and the action if one was confirmed."""
    action = f"If that is common, {_CAUSES[case.cause][1]}." if case.remedy and case.cause else ""
    return _cause(case), action


def _cause(case: Case) -> str:
    """Describe a case's cause with its evidence, or say why no cause was confirmed."""
    if case.cause is None:
        return "No cause has been sought for this error. Run diagnose again on this folder."
    control = case.evidence[0]
    verb = "removes the extra box" if case.intervention.goal == "remove" else "fixes it"
    if case.cause == "borderline" and control.fixed < 3 / 8 * control.views:
        return f"A close call: its confidence is within {NEAR_TIE} of the threshold."
    if case.cause == "borderline":
        return f"A close call: with no edit at all, the error is gone in {_copies_fixed(control)}."
    if case.remedy is None:
        return f"No edit {verb} repeatably. {_known_facts(case)}".strip()
    proof = next(t for t in reversed(case.evidence) if t.confirmed and t.edit == case.remedy.text)
    lead = _CAUSES[case.cause][0]
    edit = case.remedy.text
    if region := case.region:
        place = ""
        if region.on_itself:
            place = " on the object itself"
        elif region.object:
            place = f" on the {region.object}"
        edit = f"hiding {percent(region.area)}{place}"
    text = (
        f"{lead}: {edit} {verb} in {_copies_fixed(proof)}, "
        f"against {control.fixed} of {control.views} with no edit."
    )
    if case.also:
        text += " Blurring what the zoom leaves out works too, so context may be the cause instead."
    return text


def _copies_fixed(test: EditTest) -> str:
    return f"{test.fixed} of {test.views} slightly shifted copies"


def _known_facts(case: Case) -> str:
    """Describe what is known about an error that no edit fixed."""
    if case.truth is None:
        return "It may be a look-alike, or an object that has no label."
    text = "The model gets the object at {:.0f}x{:.0f} pixels.".format(*case.model_pixels or (0, 0))
    if case.missed:
        text += (
            f" It was {case.missed.status}: its best confidence is {case.missed.confidence:.2f}."
        )
    return text


def described(error: Error) -> tuple[str, str]:
    """Return a title for an error, and a sentence with the quantity that is wrong."""
    predicted, truth = error.predicted, error.truth
    if not predicted or error.ignored:
        return f"{truth and truth.label}, not found", "No box over the threshold matches it."
    said = f"{predicted.label} {predicted.confidence:.2f}"
    if not truth:
        return f"{said}, false alarm", "Nothing is labelled there."
    overlap = iou(np.array([predicted.xyxy]), np.array([truth.xyxy]))[0, 0]
    fit = f"IoU {np.floor(100 * overlap) / 100:.2f}"  # rounded down, or 0.497 would read as 0.50
    if error.kind == "localization":
        return f"{said}, {fit}", f"A bad box: it has {fit} with the label, and needs 0.5."
    if error.kind == "duplicate":
        return f"{said}, duplicate", "A better box has found this object already."
    if error.kind == "both":
        return f"{said}, false alarm", f"It only touches a {truth.label}, with {fit}."
    return f"{truth.label} called {said}", f"The class is wrong, on a box with {fit}."
