"""Adding its cause to a case, with the pictures before and after."""

import numpy as np

from detexplain.core.boxes import Corners, as_corners
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.explanation.explanation import Explanation
from detexplain.io.packing import pack_photo
from detexplain.perturb.views import Edit, Jitter, transform_boxes
from detexplain.studies.diagnose.causes import regions
from detexplain.studies.diagnose.causes.bench import Bench
from detexplain.studies.diagnose.causes.finder import CauseFinder
from detexplain.studies.diagnose.payload import Case, Said
from detexplain.viz.outlines import PREDICTED, REGION, TRUE, outlined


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
    case: Case, explanation: Explanation, bench: Bench, frame: Frame
) -> tuple[Case, dict[str, bytes]]:
    """The case, and its pictures by name."""
    finding = CauseFinder(bench).find(blamed_cells(case, explanation))
    remedy, mistake, region, after = finding.remedy, bench.mistake, None, None
    if remedy and remedy.cause == "region":
        region = regions.describe(bench, remedy.edit.hidden)

    def picture(edit: Edit, jitter: Jitter, said: Corners | None, said_in_input: bool) -> bytes:
        view, matrix = bench.viewer.render(edit, jitter)
        boxes = [(mistake.truth.xyxy, TRUE)] if mistake.truth else []
        if region:
            boxes += [(patch.xyxy, REGION) for patch in remedy.edit.hidden] if remedy else []
        if said and not said_in_input:
            boxes.append((said, PREDICTED))
        moved = [(transform_boxes(matrix, np.array([xyxy]))[0], style) for xyxy, style in boxes]
        if said and said_in_input:
            moved.append((bench.model.prepare(view).to_image(np.array(said)), PREDICTED))
        return pack_photo(outlined(view, moved), quality=80)

    predicted = mistake.predicted.xyxy if mistake.predicted else None
    pictures = {"before": picture(Edit(), Jitter(), predicted, said_in_input=False)}
    if remedy and finding.fixed_view:
        verdict = bench.verdict(remedy, finding.fixed_view)
        said = verdict.confidence > bench.threshold
        after = Said(label=verdict.label if said else None, confidence=verdict.confidence)
        pictures["after"] = picture(
            remedy.edit, finding.fixed_view, verdict.xyxy if said else None, said_in_input=True
        )
    x0, y0, x1, y1 = frame.to_window(np.array(mistake.targets[-1].xyxy)).tolist()
    found = {
        "cause": finding.cause,
        "also": finding.also,
        "remedy": remedy,
        "region": region,
        "evidence": finding.evidence,
        "after": after,
        "model_pixels": (x1 - x0, y1 - y0),
        "passes": case.passes + bench.passes,
    }
    return case.model_copy(update=found), pictures
