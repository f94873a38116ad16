"""Kernel SHAP (Lundberg and Lee 2017), with paired sampling and an exact sum constraint."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from detexplain.core.partition import grid_partition
from detexplain.explanation.parts import Attribution, Sampling
from detexplain.methods.options import Method, Options
from detexplain.methods.rounds import checkpoints, sample
from detexplain.perturb.masks import CellMasks
from detexplain.perturb.superpixels import superpixels
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores

_CHUNK = 2048  # masks that are converted to floats at a time, which bounds the memory


def default_grid(budget: int) -> int:
    """Return the default grid, which is finer only if the budget can tell its cells apart."""
    return 10 if budget >= 1000 else 7


def least_budget(cells: int) -> int:
    """Return the fewest passes that make the regression solvable.

    They are the empty mask, the full mask, and each cell both shown alone and left out.
    """
    return 2 * cells + 2


class Coalitions:
    """The masks that Kernel SHAP runs, and the regression that turns their scores into values.

    Each mask is followed by its complement, and the first pair is the empty and the full mask. All
    coalitions of a size are enumerated, smallest size first, while that costs no more than sampling
    them would within `listed_budget`. So a budget of 2^cells gives the exact values. The remaining
    sizes are sampled.
    """

    def __init__(
        self, cells: int, budget: int, listed_budget: int, rng: np.random.Generator
    ) -> None:
        sizes = np.arange(1, cells // 2 + 1)
        # This is the Shapley kernel's total weight on the pairs of each size. It is halved at cells
        # / 2, where a mask and its complement have the same size.
        mass = np.where(2 * sizes == cells, 0.5, 1) / (sizes * (cells - sizes))
        blocks, weights = [np.zeros((1, cells), bool)], [0.0]
        while len(sizes):
            size = int(sizes[0])
            count = math.comb(cells, size) // (2 if 2 * size == cells else 1)
            if (
                size > 1
                and count > (listed_budget // 2 - len(weights)) * mass[0] / mass.sum() + 1e-6
            ):
                break
            block = np.zeros((count, cells), bool)
            for row, members in zip(block, combinations(range(cells), size), strict=False):
                row[list(members)] = True
            blocks.append(block)
            weights += [mass[0] / count] * count
            sizes, mass = sizes[1:], mass[1:]
        if len(sizes):
            drawn = rng.choice(sizes, budget // 2 - len(weights), p=mass / mass.sum())
            block = np.arange(cells) < drawn[:, None]
            blocks.append(rng.permuted(block, axis=1, out=block))
        self.masks = np.concatenate(blocks).repeat(2, axis=0)
        self.masks[1::2] ^= True
        self._listed, self._sampled_mass = np.repeat(weights, 2), 2 * mass.sum()

    def shapley_values(self, scores: np.ndarray) -> np.ndarray:
        """Return each cell's Shapley value, from the scores of the first `len(scores)` masks."""
        cells = self.masks.shape[1]
        sampled = len(scores) - len(self._listed)
        weights = np.append(self._listed, np.full(sampled, self._sampled_mass / max(sampled, 1)))
        masks = self.masks[: len(scores)]
        gains = scores.astype(float) - scores[0]
        # Weighted least squares, with a Lagrange multiplier in the last row for the sum.
        system, right = np.zeros((cells + 1, cells + 1)), np.zeros(cells + 1)
        system[-1, :-1] = system[:-1, -1] = 1
        right[-1] = gains[1]
        for start in range(0, len(masks), _CHUNK):
            rows = slice(start, start + _CHUNK)
            weighted = masks[rows].T * weights[rows]
            system[:-1, :-1] += weighted @ masks[rows]
            right[:-1] += weighted @ gains[rows]
        return np.linalg.solve(system, right)[:-1]


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    """Return each target's Shapley values as a map over superpixels or grid cells."""
    irregular = options.cells == "superpixels"
    if irregular:
        partition = superpixels(probe.frame.picture, options.grid**2)
    else:
        partition = grid_partition(probe.frame.size, options.grid)
    counts = checkpoints(options, 2, 2 * least_budget(partition.cells))
    design = Coalitions(partition.cells, options.budget, counts[0], options.rng())
    counts = sorted({min(count, len(design.masks)) for count in counts})

    def estimate(target: int, measured: Scores) -> Attribution:
        values = design.shapley_values(measured.scores)
        if irregular:
            heat = partition.paint((values / partition.areas).astype(np.float32))
        else:
            heat = values.reshape(options.grid, options.grid)
        return Attribution(
            heat=heat,
            passes=len(measured.scores),
            unit="Shapley value per pixel" if irregular else "Shapley value",
            sampling=Sampling(
                partition=partition.labels,
                cell_values=values,
                masks=design.masks[: len(measured.scores)],
            ),
        )

    # Once all coalitions are listed, the values are exact and there is nothing to wait for.
    options = replace(options, auto=options.auto and counts[-1] < 2**partition.cells)
    return sample(probe, options, CellMasks(partition, design.masks.__getitem__), counts, estimate)


KERNEL_SHAP = Method(
    attribute=attribute,
    budget=5000,
    grid=default_grid,
    least_budget=least_budget,
    cells=("superpixels", "grid"),
    signed=True,
)
