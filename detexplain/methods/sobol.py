"""Sobol attribution (Fel et al. 2021): the total Sobol indices of gradually dimmed cells."""

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.core.partition import grid_partition
from detexplain.explanation.parts import Attribution, Sampling
from detexplain.methods.options import Method, Options
from detexplain.methods.rounds import checkpoints, sample
from detexplain.perturb.masks import CellMasks
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores


def least_budget(cells: int) -> int:
    """Return the passes that two rows of the design take, which is the least accepted."""
    return 2 * (cells + 2)


class Design:
    """The masks of the Sobol estimator, which come from two quasi-random matrices A and B.

    Each row takes cells + 2 passes: the row of A, the row of B, and then the row of A with each
    cell in turn taken from B.
    """

    def __init__(self, cells: int, budget: int, rng: np.random.Generator) -> None:
        self.row_passes = cells + 2
        rows = budget // self.row_passes
        self.passes = rows * self.row_passes
        points = scipy.stats.qmc.Sobol(2 * cells, rng=rng).random_base2((rows - 1).bit_length())
        self._a, self._b = np.split(points[:rows].astype(np.float32), 2, axis=1)

    def __call__(self, index: int) -> np.ndarray:
        """Return how much of each cell is shown in one pass, from 0 to 1."""
        row, step = divmod(index, self.row_passes)
        levels = (self._b if step == 1 else self._a)[row].copy()
        if step >= 2:
            levels[step - 2] = self._b[row, step - 2]
        return levels

    def total_indices(self, scores: np.ndarray) -> np.ndarray:
        """Return each cell's total Sobol index, by Jansen's estimator."""
        steps = scores.astype(float).reshape(-1, self.row_passes).T
        change = ((steps[2:] - steps[0]) ** 2).mean(axis=1) / 2
        return change / (steps[:2].var(ddof=1) or 1)


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    """Return each target's total Sobol indices on a regular grid."""
    partition = grid_partition(probe.frame.size, options.grid)
    design = Design(partition.cells, options.budget, options.rng())

    def estimate(target: int, measured: Scores) -> Attribution:
        values = design.total_indices(measured.scores)
        return Attribution(
            heat=values.reshape(options.grid, options.grid),
            passes=len(measured.scores),
            unit="total Sobol index",
            sampling=Sampling(partition=partition.labels, cell_values=values),
        )

    counts = checkpoints(options, design.row_passes, 4 * design.row_passes)
    return sample(probe, options, CellMasks(partition, design), counts, estimate)


SOBOL = Method(attribute=attribute, budget=32 * (49 + 2), grid=7, least_budget=least_budget)
