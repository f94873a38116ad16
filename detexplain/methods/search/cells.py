"""Builds one box's cells at three sizes: coarse cells, quarters, and quarters of quarters."""

from dataclasses import dataclass

import numpy as np

from detexplain.core.frame import Frame
from detexplain.core.partition import Partition, partition_of
from detexplain.methods import focus
from detexplain.methods.options import Options
from detexplain.perturb.box_cells import box_partition


@dataclass(frozen=True, eq=False)
class CellTree:
    """The nested cells of one box. `coarse`, `quarter` and `on_box` run over the finest cells."""

    finest: Partition
    coarse: np.ndarray  # the index of the coarse cell that contains each finest cell
    quarter: np.ndarray  # the index of the quarter that contains it
    on_box: np.ndarray
    closeness: np.ndarray  # each pixel's closeness to the box's centre


def cell_tree(frame: Frame, xyxy: np.ndarray, options: Options) -> CellTree:
    """Build the cells of one box. Only the cells on the box are quartered a second time."""
    coarse = box_partition(frame, xyxy[None], options.grid, options.cells, rings=True)
    on_box = focus.own_cells(xyxy, coarse)
    quarters, coarse_of = _quarters(coarse, np.ones(coarse.cells, bool))
    finest, quarter_of = _quarters(quarters, on_box[coarse_of])
    parents = coarse_of[quarter_of]
    return CellTree(finest, parents, quarter_of, on_box[parents], focus.closeness(xyxy, coarse))


def _quarters(cells: Partition, chosen: np.ndarray) -> tuple[Partition, np.ndarray]:
    """Cut the chosen cells in four at their centres. Return the parts and each one's parent."""
    labels = 4 * cells.labels.astype(np.int32)
    cut = chosen[cells.labels]
    rows, columns = np.mgrid[: len(labels), : labels.shape[1]]
    for step, position in ((2, rows), (1, columns)):
        centres = cells.totals(position) / cells.areas
        labels[cut & (position > centres[cells.labels])] += step
    return partition_of(labels), np.flatnonzero(np.bincount(labels.ravel())) // 4
