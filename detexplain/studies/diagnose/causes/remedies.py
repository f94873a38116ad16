"""The edits that may fix an error, each named for the cause that its success would point to."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, grown, iou
from detexplain.core.frame import Size
from detexplain.evaluation.slices import BRIGHT, DARK, FLAT
from detexplain.experiment.outcome import Place
from detexplain.experiment.trials import Trial
from detexplain.perturb.edits import Hide, Levels, Turn, zoom
from detexplain.perturb.patches import WHOLE, Patch, cut_out, in_fractions, in_pixels
from detexplain.studies.diagnose.causes.intervention import Intervention, PossibleFix
from detexplain.studies.diagnose.payload import Remedy

DECOYS = 8  # the number of random boxes that `draws_any_box` tries, at one pass each
MOST_OF_VIEW = 0.9  # the share of the picture's side that a zoomed box may take
_MARGIN = 0.12  # the border that stays sharp around a box, as a share of its sides
_ZOOMS = (1.6, 2.5, 4, 6)
_SHRINKS = (0.75, 0.5)
_SMALL = 64  # a box is small under this side length, in pixels of the model's input
_LARGE = 0.25  # a box is large over this share of the image's side
_NMS_STEP = 0.25
_OFF_THE_OBJECT = 0.3  # a decoy must have less than this IoU with every object of the class
_UNCHANGED = {"zoom": 1.0, "turns": 0, "levels": (0, 255), "gamma": 1.0, "hidden": ()}


def possible_fixes(intervention: Intervention) -> list[PossibleFix]:
    """Return the edits of the whole image that could fix this error."""
    box = intervention.box
    share = float(np.subtract(box[2:], box[:2]).max())
    side_for_model = np.sqrt(area(np.array(in_pixels(box, intervention.image.frame.size))))
    cause = "small" if intervention.goal == "fix" and side_for_model < _SMALL else "scale"
    fixes = [
        _zoomed(cause, f"zooming in {factor:g}x", box, factor)
        for factor in _ZOOMS
        if factor * share <= MOST_OF_VIEW
    ]
    if share < 1 / (1 + 2 * _MARGIN) or not intervention.model.is_classifier:
        fixes.append(blurred_around(as_corners(grown(box, _MARGIN))))
    if intervention.error.truth is None:
        return fixes  # the other edits could simply erase a false alarm, which proves nothing
    fixes += _lighting_fixes(intervention.experiment.unedited, box)
    for turns in (1, 2, 3):
        text = f"turning the image by {90 * turns}°"
        fixes.append(PossibleFix("turned", text, (Turn(turns),), settings={"turns": turns}))
    if share > _LARGE:
        fixes += [_zoomed("large", f"shrinking the image to {f:.0%}", box, f) for f in _SHRINKS]
    return fixes + _nms_fixes(intervention)


def _zoomed(cause: str, text: str, box: Corners, factor: float) -> PossibleFix:
    return PossibleFix(cause, text, (zoom(box, factor),), settings={"zoom": factor})


def blurred_around(spared: Corners, text: str = "blurring its surroundings") -> PossibleFix:
    """Return the edit that blurs all but one rectangle."""
    return PossibleFix("context", text, (Hide((Patch(WHOLE, spared),), "blur"),))


def hidden_patches(fix: PossibleFix) -> Sequence[Patch]:
    """Return the rectangles that a fix hides."""
    return [patch for edit in fix.edits if isinstance(edit, Hide) for patch in edit.patches]


def as_remedy(fix: PossibleFix, size: Size) -> Remedy:
    """Return a confirmed fix as a case stores it, with its rectangles in the image's pixels."""
    hidden = [
        {
            "xyxy": in_pixels(patch.xyxy, size),
            "spared": patch.spared and in_pixels(patch.spared, size),
        }
        for patch in hidden_patches(fix)
    ]
    fill = next((edit.fill for edit in fix.edits if isinstance(edit, Hide)), "blur")
    edit = _UNCHANGED | fix.settings | {"hidden": hidden, "fill": fill}
    return Remedy(cause=fix.cause, text=fix.text, edit=edit, nms_iou=fix.nms_iou)


def draws_any_box(intervention: Intervention) -> bool:
    """Return whether blurring around a random box makes the model detect the class there too.

    Such a blur gives the answer away, so its success says nothing about the object's surroundings.
    """
    error, size = intervention.error, intervention.size
    assert error.truth is not None
    label, box = error.truth.label, in_fractions(error.truth.xyxy, size)
    sides = np.minimum(np.subtract(box[2:], box[:2]), 0.6)
    starts = intervention.rng.random((10 * DECOYS, 2)) * (1 - sides)
    decoys = np.hstack([starts, starts + sides])
    real = np.array([in_fractions(b.xyxy, size) for b in error.image.truth if b.label == label])
    decoys = decoys[iou(decoys, real).max(axis=1) < _OFF_THE_OBJECT][:DECOYS]
    places = [Place(as_corners(decoy)) for decoy in decoys]
    trials = [
        Trial(blurred_around(as_corners(grown(place.xyxy, _MARGIN))).edits, (place,))
        for place, before in zip(places, intervention.unedited(places), strict=True)
        if not before.wins(label)
    ]
    return any(after.wins(label) for [after] in intervention.experiment.run(trials))


def _lighting_fixes(picture: np.ndarray, box: Corners) -> list[PossibleFix]:
    """Return lighting corrections, if the box is dark, bright or low in contrast."""
    values = cut_out(picture, box)
    if DARK <= values.mean() <= BRIGHT and values.std() >= FLAT:
        return []
    low, high = np.percentile(values, [1, 99]).tolist()
    black, white = np.percentile(picture[::4, ::4], [0.5, 99.5]).tolist()
    gamma = float(np.clip(np.log(0.45) / np.log(np.clip(values.mean() / 255, 0.01, 0.95)), 0.25, 3))
    edits = {
        "stretching the box's levels": Levels(low, max(high, low + 1)),
        f"a gamma of {gamma:.2f}": Levels(gamma=gamma),
    }
    if 0 < white - black < 128:
        edits["stretching the image's levels"] = Levels(black, white)
    return [
        PossibleFix(
            "light",
            text,
            (edit,),
            settings={"levels": (edit.black, edit.white), "gamma": edit.gamma},
        )
        for text, edit in edits.items()
    ]


def _nms_fixes(intervention: Intervention) -> list[PossibleFix]:
    """Return a stricter NMS for an extra box, or a laxer one for an object it may suppress."""
    current = intervention.model.effective_nms_iou
    if intervention.model.is_classifier or (intervention.goal == "fix" and current == 1):
        return []
    step = _NMS_STEP if intervention.goal == "fix" else -_NMS_STEP
    value = round(float(np.clip(min(current, 0.7) + step, 0.1, 0.95)), 2)
    return [PossibleFix("nms", f"NMS at {value:g}", nms_iou=value)]
