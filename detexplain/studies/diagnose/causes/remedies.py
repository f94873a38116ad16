"""The edits that may fix an error, each named for the cause that it would show."""

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, clipped, grown
from detexplain.core.frame import size_of
from detexplain.evaluation.slices import BRIGHT, DARK, FLAT
from detexplain.perturb.views import Edit, Patch, Viewer
from detexplain.studies.diagnose.causes.intervention import Intervention
from detexplain.studies.diagnose.payload import Remedy

MARGIN = 0.12  # of a box's sides, left sharp around it
DECOYS = 8  # at two passes each
_ZOOMS = (1.6, 2.5, 4, 6)
_MOST_OF_VIEW = 0.9  # that a zoomed box may take
_SHRINKS = (0.75, 0.5)
_SMALL = 64  # pixels a side, as the model gets it
_LARGE = 0.25  # of the image's side
_NMS_STEP = 0.25


def remedies(intervention: Intervention) -> list[Remedy]:
    viewer, box = intervention.viewer, np.array(intervention.box)
    share = float(((box[2:] - box[:2]) / viewer.image_size).max())
    pixels = np.sqrt(area(intervention.probe.frame.to_window(box)))
    is_small = intervention.goal == "fix" and pixels < _SMALL
    edits = [
        Remedy(
            cause="small" if is_small else "scale",
            text=f"zooming in {zoom:g}x",
            edit=Edit(zoom=zoom),
        )
        for zoom in _ZOOMS
        if zoom * share <= _MOST_OF_VIEW
    ]
    if share < 1 / (1 + 2 * MARGIN) or not intervention.model.is_classifier:
        edits.append(context(viewer, as_corners(grown(box, MARGIN))))
    # These could simply erase a false alarm, which proves nothing.
    if intervention.error.truth is not None:
        edits += _light(viewer)
        edits += [
            Remedy(
                cause="turned", text=f"turning the image by {90 * turns}°", edit=Edit(turns=turns)
            )
            for turns in (1, 2, 3)
        ]
        if share > _LARGE:
            edits += [
                Remedy(
                    cause="large", text=f"shrinking the image to {zoom:.0%}", edit=Edit(zoom=zoom)
                )
                for zoom in _SHRINKS
            ]
        edits += _nms(intervention)
    return edits


def context(viewer: Viewer, spared: Corners) -> Remedy:
    everything = Patch((0, 0, *viewer.image_size), spared)
    return Remedy(
        cause="context", text="blurring its surroundings", edit=Edit(hidden=(everything,))
    )


def draws_any_box(intervention: Intervention) -> bool:
    """Whether blurring around a wrong box makes the model find it, which gives the answer away."""
    for decoy in intervention.decoys(DECOYS):
        blurred = context(decoy.viewer, as_corners(grown(np.array(decoy.box), MARGIN)))
        if decoy.goal == "fix" and decoy.run([blurred], 1)[0].fixed.any():
            return True
    return False


def _light(viewer: Viewer) -> list[Remedy]:
    size = size_of(viewer.source)
    box = clipped(np.tile(np.divide(size, viewer.image_size), 2) * viewer.box, size)
    x0, y0, x1, y1 = np.append(np.floor(box[:2]), np.ceil(box[2:])).astype(int)
    values = viewer.source[y0:y1, x0:x1]
    if not values.size or (DARK <= values.mean() <= BRIGHT and values.std() >= FLAT):
        return []
    low, high = np.percentile(values, [1, 99]).tolist()
    whole = np.percentile(viewer.source[::4, ::4], [0.5, 99.5]).tolist()
    gamma = float(np.clip(np.log(0.45) / np.log(np.clip(values.mean() / 255, 0.01, 0.95)), 0.25, 3))
    edits = {
        "stretching the box's levels": Edit(levels=(low, max(high, low + 1))),
        f"a gamma of {gamma:.2f}": Edit(gamma=gamma),
    }
    if 0 < whole[1] - whole[0] < 128:
        edits["stretching the image's levels"] = Edit(levels=(whole[0], whole[1]))
    return [Remedy(cause="light", text=text, edit=edit) for text, edit in edits.items()]


def _nms(intervention: Intervention) -> list[Remedy]:
    """Stricter for an extra box, and laxer for an object that may have been suppressed."""
    now = intervention.model.effective_nms_iou
    if intervention.model.is_classifier or (intervention.goal == "fix" and now == 1):
        return []
    step = _NMS_STEP if intervention.goal == "fix" else -_NMS_STEP
    value = round(float(np.clip(min(now, 0.7) + step, 0.1, 0.95)), 2)
    return [Remedy(cause="nms", text=f"NMS at {value:g}", edit=Edit(), nms_iou=value)]
