"""`hsic-focus`: HSIC on cells that are scaled to the boxes. All boxes share one set of passes."""

from dataclasses import replace

import numpy as np

from detexplain.core.frame import size_of
from detexplain.core.partition import Partition
from detexplain.explanation.explanation import Explanation
from detexplain.explanation.parts import SIGNED_UNIT, Attribution, CellStatistics
from detexplain.methods.hsic import sample_cells
from detexplain.methods.options import Method, Options
from detexplain.perturb.box_cells import box_distance, box_partition, box_window
from detexplain.probe.probe import Probe
from detexplain.probe.score import FACTORS

_UNIT = "√HSIC per pixel"
# A cell's measurement and the prior weigh the same where its index is this many times the
# estimator's bias. At 2, the prior shapes so much of the map that a model with random weights
# starts to give a similar one.
_SHRINKAGE = 0.5
_CENTRE_BIAS = 0.02  # this slight pull toward the box's centre only orders the pixels inside a cell


def closeness(xyxy: np.ndarray, partition: Partition) -> np.ndarray:
    """Return each pixel's closeness to the centre of the box.

    It is 1 at the centre and 1/2 at the middle of the box's sides, and falls slowly beyond them.
    """
    return 1 / (1 + box_distance(xyxy, size_of(partition.labels)))


def own_cells(xyxy: np.ndarray, partition: Partition) -> np.ndarray:
    """Return which cells have most of their area on the box or its margin."""
    inside = partition.labels[box_window(xyxy, size_of(partition.labels))]
    return np.bincount(inside.ravel(), minlength=partition.cells) > partition.areas / 2


def draw(
    partition: Partition, xyxy: np.ndarray, evidence: CellStatistics, signed: bool
) -> np.ndarray:
    """Return the map of one box: the root of each cell's HSIC index, per pixel of the cell.

    Cells off the box count only if they are significant. Otherwise the small cells of other boxes
    would magnify noise. Cells that the passes can't tell apart are ordered by a prior, their
    closeness to the box. A signed map is meant to be viewed and not ranked, so it has no such
    prior, and it shows a large cell at full strength.
    """
    on_box = own_cells(xyxy, partition)
    significant = evidence.significant
    strength = np.sqrt(np.maximum(evidence.indices - evidence.null.bias, 0))
    strength *= significant | (on_box & (signed | (evidence.effects >= 0)))
    typical_area = partition.labels[box_window(xyxy, size_of(partition.labels))].size / 30
    density = strength / np.maximum(partition.areas, typical_area * np.where(significant, 0.3, 1))
    weight = (
        (on_box | significant)
        * evidence.indices
        / (evidence.indices + _SHRINKAGE * evidence.null.bias + 1e-30)
    )
    if signed:
        return partition.paint((np.sign(evidence.effects) * weight * strength).astype(np.float32))

    close = closeness(xyxy, partition)
    near = partition.totals(close**2)
    level = strength[on_box].sum() / (near[on_box].sum() or 1)
    prior = level * near / partition.areas * np.where(on_box, 1, 0.5)
    heat = partition.paint((weight * density + (1 - weight) * prior).astype(np.float32))
    return (heat * (1 + _CENTRE_BIAS * close)).astype(np.float32)


def _bandwidth(scores: np.ndarray) -> float:
    return float(scores.std(dtype=float))


def attribute(probe: Probe, options: Options, *, rings: bool = False) -> list[Attribution]:
    """Return each target's map. `rings` adds medium-sized cells around each box."""
    boxes = probe.boxes
    partition = box_partition(probe.frame, boxes, options.grid, options.cells, rings=rings)

    def heat(target: int, evidence: CellStatistics) -> np.ndarray:
        return draw(partition, boxes[target], evidence, bool(probe.targets[target].versus))

    attributions = sample_cells(probe, options, partition, _bandwidth, heat, _UNIT)
    return [
        replace(attribution, unit=SIGNED_UNIT) if target.versus else attribution
        for attribution, target in zip(attributions, probe.targets, strict=True)
    ]


def signed_map(explanation: Explanation, factor: str | None = None) -> Explanation:
    """Redraw an `hsic-focus` result as a signed map, without running the model.

    The map explains the whole score, or only the `factor` that is named from `FACTORS`.
    """
    partition, masks = Partition(explanation.partition), explanation.masks
    scores = explanation.scores
    if factor is not None:
        scores = explanation.factors[:, FACTORS.index(factor)]
    evidence = CellStatistics(masks, scores, _bandwidth(scores))
    scale = np.tile(np.divide(size_of(partition.labels), explanation.image_size), 2)
    heat = draw(partition, scale * explanation.target.xyxy, evidence, signed=True)
    sampling = replace(
        explanation.sampling,
        scores=scores,
        cell_values=evidence.indices,
        bandwidth=evidence.bandwidth,
    )
    return replace(explanation, heat=heat, unit=SIGNED_UNIT, sampling=sampling)


FOCUS = Method(
    revision=2,
    tells_labels_apart=True,
    attribute=attribute,
    budget=256,
    grid=5,
    cells=("grid", "superpixels"),
    interactions=True,
    signed=True,
)
