"""Sobol attribution (Fel et al. 2021): total indices of cells that are dimmed by degrees."""

import numpy as np

from detexplain.core.explanation import Attribution
from detexplain.core.partition import grid_partition
from detexplain.masking.probe import Probe
from detexplain.methods.options import Options


def least_budget(cells: int) -> int:
    return 2 * (cells + 2)


class Design:
    """Quasi-random matrices A and B, then A with each column in turn taken from B."""

    def __init__(self, cells: int, budget: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc  # slow to import, and no other method needs it

        self._rows = budget // (cells + 2)
        self.passes = self._rows * (cells + 2)
        points = qmc.Sobol(2 * cells, rng=rng).random_base2((self._rows - 1).bit_length())
        self._a, self._b = np.split(points[: self._rows].astype(np.float32), 2, axis=1)

    def __call__(self, index: int) -> np.ndarray:
        """How much of each cell is shown in one pass, from 0 to 1."""
        block, row = divmod(index, self._rows)
        levels = (self._b if block == 1 else self._a)[row].copy()
        if block >= 2:
            levels[block - 2] = self._b[row, block - 2]
        return levels

    def total_indices(self, scores: np.ndarray) -> np.ndarray:
        """Jansen's estimator."""
        blocks = scores.astype(float).reshape(-1, self._rows)
        change = ((blocks[2:] - blocks[0]) ** 2).mean(axis=1) / 2
        return change / (blocks[:2].var(ddof=1) or 1)


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    partition = grid_partition(probe.frame.size, options.grid)
    design = Design(partition.cells, options.budget, options.rng())
    readings = probe.run(lambda index: partition.paint(design(index)), design.passes)
    results = []
    for factors in readings.swapaxes(0, 1):
        values = design.total_indices(factors.prod(axis=1))
        results.append(
            Attribution(
                heat=values.reshape(options.grid, options.grid),
                passes=design.passes,
                unit="total Sobol index",
                partition=partition.labels,
                cell_values=values,
                factors=factors,
            )
        )
    return results
