"""Adding its cause to a case, with the pictures before and after."""

import numpy as np

from detexplain.core.boxes import Corners, as_corners
from detexplain.core.partition import Partition
from detexplain.explanation.explanation import Explanation
from detexplain.io.packing import pack_photo
from detexplain.perturb.views import Edit, Jitter, transform_boxes
from detexplain.studies.diagnose.causes import regions
from detexplain.studies.diagnose.causes.finder import CauseFinder
from detexplain.studies.diagnose.causes.intervention import Intervention
from detexplain.studies.diagnose.payload import BestBox, Case
from detexplain.viz.outlines import PREDICTED, REGION, TRUE, outlined

_SIDE = 720


def cell_effects(explanation: Explanation) -> np.ndarray:
    """What showing each cell adds to the score. Least squares takes out the other cells' part."""
    masks, scores = np.asarray(explanation.masks), np.asarray(explanation.scores, float)
    effects = np.linalg.lstsq(masks - masks.mean(axis=0), scores - scores.mean())[0]
    return np.where(np.abs(effects) > 1e-6, effects, 0)


def blamed_cells(case: Case, explanation: Explanation) -> list[Corners]:
    """The cells that push toward the error, strongest first."""
    # The map of a true box blames what lowers it, and that of a mistaken box what raises it.
    blame = cell_effects(explanation) * (-1 if case.maps[0] == "true box" else 1)
    partition, order = Partition(explanation.partition), np.argsort(-blame, kind="stable").tolist()
    return [
        as_corners(partition.bounds(cell, explanation.image_size))
        for cell in order
        if blame[cell] > 0
    ]


def with_cause(
    case: Case, explanation: Explanation, intervention: Intervention
) -> tuple[Case, dict[str, bytes]]:
    """The case, and its pictures by name."""
    cause = CauseFinder(intervention).find(blamed_cells(case, explanation))
    remedy, error, region, after = cause.remedy, intervention.error, None, None
    if remedy and remedy.cause == "region":
        region = regions.describe(intervention, remedy.edit.hidden)

    drawn: dict[str, Corners] = {}

    def picture(edit: Edit, jitter: Jitter, detected: Corners | None, in_input: bool) -> bytes:
        view, matrix = intervention.viewer.render(edit, jitter)
        boxes = [(error.truth.xyxy, TRUE)] if error.truth else []
        if region:
            boxes += [(patch.xyxy, REGION) for patch in remedy.edit.hidden] if remedy else []
        if detected and not in_input:
            boxes.append((detected, PREDICTED))
        moved = [(transform_boxes(matrix, np.array([xyxy]))[0], style) for xyxy, style in boxes]
        if detected and in_input:
            moved.append((intervention.model.prepare(view).to_image(np.array(detected)), PREDICTED))
        photo = outlined(view, moved, _SIDE, 2)
        names, scale = {TRUE: "true", PREDICTED: "predicted"}, len(photo) / len(view)
        drawn.clear()
        drawn.update({names[c]: as_corners(scale * xyxy) for xyxy, c in moved if c in names})
        if hidden := [scale * xyxy for xyxy, colour in moved if colour == REGION]:
            drawn["region"] = as_corners([*np.min(hidden, 0)[:2], *np.max(hidden, 0)[2:]])
        return pack_photo(photo, quality=80)

    predicted = error.predicted.xyxy if error.predicted else None
    pictures = {"before": picture(Edit(), Jitter(), predicted, in_input=False)}
    if remedy and cause.fixed_view:
        [seen] = intervention.view([(remedy, cause.fixed_view)])
        shown = seen.confidence > intervention.threshold
        after = BestBox(label=seen.label if shown else None, confidence=seen.confidence)
        pictures["after"] = picture(
            remedy.edit, cause.fixed_view, seen.xyxy if shown else None, in_input=True
        )
    x0, y0, x1, y1 = intervention.probe.frame.to_window(np.array(error.targets[-1].xyxy)).tolist()
    fields = {
        "cause": cause.name,
        "also": cause.also,
        "remedy": remedy,
        "region": region,
        "evidence": cause.evidence,
        "after": after,
        "after_boxes": drawn if after else {},
        "model_pixels": (x1 - x0, y1 - y0),
        # The map makes a pass with no mask, and so does the look at why a box is missed.
        "passes": intervention.passes + 1 + (case.missed is not None),
    }
    return case.model_copy(update=fields), pictures
