"""Kernel SHAP (Lundberg and Lee 2017), with paired sampling and the sum constraint kept exactly."""

import math
from itertools import combinations

import numpy as np

from detexplain.core.explanation import Attribution
from detexplain.core.partition import grid_partition
from detexplain.masking.probe import Probe
from detexplain.masking.superpixels import superpixels
from detexplain.methods.options import Options

_CHUNK = 2048  # rows turned into floats at a time


def default_grid(budget: int) -> int:
    """Finer cells only where there are passes enough to tell them apart."""
    return 10 if budget >= 1000 else 7


def least_budget(cells: int) -> int:
    """None, all, and each cell alone and left out, which makes the regression solvable."""
    return 2 * cells + 2


def coalitions(cells: int, budget: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Masks and regression weights. The first two masks are the empty and the full one.

    Sizes are listed in full, smallest first, while that costs no more than sampling them would,
    so a budget of 2^cells gives the exact values. Each mask comes with its complement.
    """
    sizes = np.arange(1, cells // 2 + 1)
    # The Shapley kernel's weight on all pairs of a size. At cells / 2, a pair holds two of it.
    mass = np.where(2 * sizes == cells, 0.5, 1) / (sizes * (cells - sizes))
    blocks, weights = [], []
    pairs = (budget - 2) // 2
    while len(sizes):
        size = int(sizes[0])
        count = math.comb(cells, size) // (2 if 2 * size == cells else 1)
        if size > 1 and count > pairs * mass[0] / mass.sum() + 1e-6:
            break
        block = np.zeros((count, cells), bool)
        for row, members in zip(block, combinations(range(cells), size), strict=False):
            row[list(members)] = True
        blocks.append(block)
        weights.append(np.full(count, mass[0] / count))
        sizes, mass, pairs = sizes[1:], mass[1:], pairs - count
    if len(sizes) and pairs:
        block = np.arange(cells) < rng.choice(sizes, pairs, p=mass / mass.sum())[:, None]
        blocks.append(rng.permuted(block, axis=1, out=block))
        weights.append(np.full(pairs, mass.sum() / pairs))
    ends = np.array([[False] * cells, [True] * cells])
    masks = np.concatenate([ends, *blocks, *(~block for block in blocks)])
    return masks, np.concatenate([np.zeros(2), *weights, *weights])


def shapley_values(masks: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Values of shape (cells, targets), from scores of shape (passes, targets)."""
    cells = masks.shape[1]
    gains = scores.astype(float) - scores[0]
    # Weighted least squares, with a Lagrange multiplier in the last row for the sum.
    system, right = np.zeros((cells + 1, cells + 1)), np.zeros((cells + 1, scores.shape[1]))
    system[-1, :-1] = system[:-1, -1] = 1
    right[-1] = gains[1]
    for start in range(0, len(masks), _CHUNK):
        rows = slice(start, start + _CHUNK)
        weighted = masks[rows].T * weights[rows]
        system[:-1, :-1] += weighted @ masks[rows]
        right[:-1] += weighted @ gains[rows]
    return np.linalg.solve(system, right)[:-1]


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    irregular = options.cells == "superpixels"
    if irregular:
        partition = superpixels(probe.frame.picture, options.grid**2)
    else:
        partition = grid_partition(probe.frame.size, options.grid)
    masks, weights = coalitions(partition.cells, options.budget, options.rng())
    factors = probe.run_cells(partition, masks)

    def heat(values: np.ndarray) -> np.ndarray:
        if irregular:
            return partition.paint((values / partition.areas).astype(np.float32))
        return values.reshape(options.grid, options.grid)

    return [
        Attribution(
            heat=heat(values),
            passes=len(masks),
            unit="Shapley value" + " a pixel" * irregular,
            partition=partition.labels,
            cell_values=values,
            masks=masks,
            factors=factors[:, target],
        )
        for target, values in enumerate(shapley_values(masks, weights, factors.prod(axis=2)).T)
    ]
