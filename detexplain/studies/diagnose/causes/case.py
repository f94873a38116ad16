"""Adding the cause to an explained error, with pictures from before and after the fix."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import Corners, as_corners
from detexplain.core.frame import shrink, size_of
from detexplain.core.partition import Partition
from detexplain.explanation.explanation import Explanation
from detexplain.io.packing import pack_photo
from detexplain.perturb.edits import Edit, moved_boxes
from detexplain.perturb.patches import in_fractions, in_pixels
from detexplain.studies.diagnose.causes import regions
from detexplain.studies.diagnose.causes.finder import CauseFinder
from detexplain.studies.diagnose.causes.intervention import Intervention
from detexplain.studies.diagnose.causes.remedies import as_remedy, hidden_patches
from detexplain.studies.diagnose.payload import BestBox, Case
from detexplain.viz.outlines import PREDICTED, REGION, TRUE, Colour, outlined

_PICTURE_SIDE = 720


def cell_effects(explanation: Explanation) -> np.ndarray:
    """Return how much showing each cell adds to the score.

    A least-squares fit over all masks separates each cell's effect from that of the other cells.
    """
    if explanation.hidden.parts_before:  # its stored masks are one batch of several
        return (
            100 * Partition(explanation.partition).totals(explanation.heat) / explanation.heat.size
        )
    masks, scores = np.asarray(explanation.masks), np.asarray(explanation.scores, float)
    effects = np.linalg.lstsq(masks - masks.mean(axis=0), scores - scores.mean())[0]
    return np.where(np.abs(effects) > 1e-6, effects, 0)


def blamed_cells(case: Case, explanation: Explanation) -> list[Corners]:
    """Return the cells that push toward the error, strongest first, in fractions of the image."""
    # A true box is harmed by cells that lower its score, and a wrong box is caused by cells that
    # raise its score.
    blame = cell_effects(explanation) * (-1 if case.maps[0] == "true box" else 1)
    partition = Partition(explanation.partition)
    order = np.argsort(-blame, kind="stable").tolist()
    return [as_corners(partition.bounds(cell, (1, 1))) for cell in order if blame[cell] > 0]


def with_cause(
    case: Case, explanation: Explanation, intervention: Intervention
) -> tuple[Case, dict[str, bytes]]:
    """Search for a case's cause, and return the completed case and its pictures by name."""
    cause = CauseFinder(intervention).find(blamed_cells(case, explanation))
    fix, error, size = cause.fix, intervention.error, intervention.size
    hidden = hidden_patches(fix) if fix and fix.cause == "region" else []
    boxes = [(in_fractions(error.truth.xyxy, size), TRUE)] if error.truth else []
    boxes += [(patch.xyxy, REGION) for patch in hidden]
    mistake = in_fractions(error.predicted.xyxy, size) if error.predicted else None
    pictures = {"before": _picture(intervention, (), boxes, mistake)[0]}
    after, after_boxes = None, dict[str, Corners]()
    if fix and cause.fixed_copy:
        [seen] = intervention.observe([(fix, cause.fixed_copy)])
        is_shown = seen.confidence > intervention.threshold
        after = BestBox(label=seen.label if is_shown else None, confidence=seen.confidence)
        edits = (*fix.edits, cause.fixed_copy)
        found = seen.xyxy if is_shown else None
        pictures["after"], after_boxes = _picture(intervention, edits, boxes, found)
    x0, y0, x1, y1 = intervention.image.frame.to_window(np.array(error.targets[-1].xyxy)).tolist()
    fields = {
        "cause": cause.name,
        "also": cause.also,
        "remedy": fix and as_remedy(fix, size),
        "region": regions.describe(intervention, hidden) if hidden else None,
        "evidence": cause.evidence,
        "after": after,
        "after_boxes": after_boxes,
        "model_pixels": (x1 - x0, y1 - y0),
        "passes": intervention.passes,
    }
    return case.model_copy(update=fields), pictures


def _picture(
    intervention: Intervention,
    edits: Sequence[Edit],
    boxes: Sequence[tuple[Corners, Colour]],
    detected: Corners | None,
) -> tuple[bytes, dict[str, Corners]]:
    """Return the edited image as a JPEG with its boxes drawn, and those boxes in its pixels.

    `boxes` move with the edits, while `detected` is already a box of the edited picture.
    """
    photo = shrink(intervention.experiment.picture(edits), _PICTURE_SIDE)
    places = moved_boxes(np.reshape([xyxy for xyxy, _ in boxes], (-1, 4)), intervention.size, edits)
    moved = list(zip(places, (colour for _, colour in boxes), strict=True))
    moved += [(np.array(detected), PREDICTED)] if detected else []
    drawn = [(np.array(in_pixels(xyxy, size_of(photo))), colour) for xyxy, colour in moved]
    named = {}
    for name, wanted in (("true", TRUE), ("predicted", PREDICTED), ("region", REGION)):
        if same_colour := [xyxy for xyxy, colour in drawn if colour == wanted]:
            named[name] = as_corners([*np.min(same_colour, 0)[:2], *np.max(same_colour, 0)[2:]])
    return pack_photo(outlined(photo, drawn, _PICTURE_SIDE, 2), quality=80), named
