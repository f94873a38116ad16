"""Estimates HSIC, the dependence between mask bits and a score, in closed form.

HSIC is the Hilbert-Schmidt independence criterion, as used by Novello, Fel and Vigouroux (NeurIPS
2022). K is the kernel matrix of the mask bits m, L is that of the scores, and H is the centring
matrix. With signs z = 2m - 1, the kernel of a set of cells expands into products v of their signs,
so every index is a sum of terms v'HLHv. The score is a scalar, so L = FF' for a banded F, and no
passes x passes matrix is ever built.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from detexplain.core.errors import InputError, check_count
from detexplain.system.threads import one_blas_thread

MAX_GROUP = 8  # the kernel's diagonal grows as 1.5^cells, and past this it swamps the rest

# The Gaussian kernel is an integral over t of two bumps, at a - t and b - t. The trapezoid rule
# with this step, and bumps cut at this reach (both in bandwidths), gives it to 1e-13.
_STEP = 0.4
_REACH = 5.5
_BLOCK = 1024  # the most passes in one matrix product
_NODES = 64  # the most columns of F in one matrix product


def choose_bandwidth(scores: np.ndarray) -> tuple[float, bool]:
    """Return the bandwidth of the kernel on the scores, and whether it is their median.

    The paper uses the median. The standard deviation replaces it where the median is under 1% of
    that deviation.
    """
    median, spread = abs(float(np.median(scores))), float(np.std(scores, dtype=float))
    return (median, True) if median >= 0.01 * spread else (spread, False)


class Dependence:
    """Computes the HSIC indices of a vector of scores. Time and memory are linear in the passes."""

    def __init__(self, masks: ArrayLike, scores: ArrayLike, bandwidth: float | None = None) -> None:
        masks, scores = _checked(masks, scores)
        if bandwidth is None:
            bandwidth = choose_bandwidth(scores)[0]
        elif np.ptp(scores) > 0 and not np.ptp(scores) * 1e-9 < bandwidth < np.inf:
            raise InputError(f"bandwidth must be positive, on the scores' scale, not {bandwidth}.")
        order = np.argsort(scores, kind="stable")
        self.passes, self.cells = masks.shape
        self._signs = masks[order].astype(np.int8) * np.int8(2) - np.int8(1)
        self._positions, self._nodes = np.zeros(self.passes), np.empty(0)
        if np.ptp(scores) > 0:
            self._positions = (scores[order] - scores.min()) / bandwidth
            reach = int(np.ceil(_REACH / _STEP))
            occupied = np.unique(np.rint(self._positions / _STEP))
            self._nodes = np.unique(occupied[:, None] + np.arange(-reach, reach + 1)) * _STEP

    @property
    def variance(self) -> float:
        """The variance of a cell's sign, which is 1 if cells are shown half of the time."""
        varying = self._signs[:, np.ptp(self._signs, axis=0) > 0]
        return float(1 - varying.mean() ** 2) if varying.size else 0.0

    def main_effects(self) -> np.ndarray:
        """Return each cell's HSIC index, tr(KHLH) / (passes - 1)^2."""
        return self._energy(self._signs) / 2

    def interactions(self, *, centred: bool = False) -> np.ndarray:
        """Return HSIC_ij - HSIC_i - HSIC_j for all pairs, as a symmetric matrix, 0 for i = j.

        `centred` is for cells that are not hidden in half the passes. The product of two signs
        would then carry each one's own effect, unless the signs are centred first.
        """
        signs = self._signs.astype(float)
        if centred:
            signs = (signs - signs.mean(axis=0)) / (self.variance or 1) ** 0.25
        mean = signs.T @ signs / self.passes
        total = np.zeros_like(mean)
        for rows, column in self._factor():
            total += ((signs[rows].T * column) @ signs[rows] - column.sum() * mean) ** 2
        np.fill_diagonal(total, 0)
        return total / (4 * (self.passes - 1) ** 2)

    def group(self, cells: Sequence[int]) -> float:
        """Return the HSIC index of a few cells taken together."""
        cells = sorted({check_count("A cell's index", cell, 0, self.cells - 1) for cell in cells})
        if not 1 <= len(cells) <= MAX_GROUP:
            raise InputError(
                f"A group holds 1 to {MAX_GROUP} cells, not {len(cells)}: the index of a larger "
                "one is mostly bias. Use a coarser grid."
            )
        subsets = [s for size in range(len(cells)) for s in combinations(cells, size + 1)]
        products = np.stack([self._signs[:, s].prod(axis=1, dtype=np.int8) for s in subsets], 1)
        return float(self._energy(products) @ [0.5 ** len(subset) for subset in subsets])

    def centred_factor(self) -> Iterator[np.ndarray]:
        """Yield the centred factor HF, one block of rows at a time."""
        means = np.array([column.sum() / self.passes for _, column in self._factor()])
        for start in range(0, self.passes, _BLOCK):
            yield _bump(self._positions[start : start + _BLOCK, None] - self._nodes) - means

    def _energy(self, signs: np.ndarray) -> np.ndarray:
        """Return v'HLHv / (passes - 1)^2 for each column v of `signs`."""
        mean = signs.mean(axis=0)
        total = np.zeros_like(mean)
        for first in range(0, len(self._nodes), _NODES):
            nodes = self._nodes[first : first + _NODES]
            start, stop = np.searchsorted(self._positions, [nodes[0] - _REACH, nodes[-1] + _REACH])
            sums = np.zeros((len(nodes), len(mean)))
            for block in range(start, stop, _BLOCK):
                rows = slice(block, min(block + _BLOCK, stop))
                sums += _bump(self._positions[rows] - nodes[:, None]) @ (signs[rows] - mean)
            total += np.einsum("nc,nc->c", sums, sums)
        return total / (self.passes - 1) ** 2

    def _factor(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each column of F as the slice of sorted passes where it isn't 0, and its values."""
        starts = np.searchsorted(self._positions, self._nodes - _REACH)
        stops = np.searchsorted(self._positions, self._nodes + _REACH)
        for node, start, stop in zip(self._nodes, starts, stops, strict=True):
            yield slice(start, stop), _bump(self._positions[start:stop] - node)


def _bump(offsets: np.ndarray) -> np.ndarray:
    """Return the entries of F for scores at these offsets from a node, in bandwidths."""
    # The exponent is capped well past the reach, because denormal numbers slow every later product.
    return np.sqrt(_STEP * np.sqrt(2 / np.pi)) * np.exp(-np.minimum(offsets**2, 100))


def hsic(masks: ArrayLike, scores: ArrayLike, *, bandwidth: float | None = None) -> np.ndarray:
    """Return each cell's HSIC index, tr(KHLH) / (passes - 1)^2.

    Time and memory are linear in the passes.

    Args:
        masks: (passes, cells), with 1 where the cell was shown and 0 where it was hidden.
        scores: (passes,), the model's score under each mask.
        bandwidth: The width of the Gaussian kernel on the scores. By default it is their median,
            or their standard deviation where the median is under 1% of that.

    Returns:
        (cells,) indices. A larger one means that the score depends more on that cell.

    Examples:
        >>> masks = np.random.default_rng(0).integers(0, 2, (200, 4))
        >>> int(dx.hsic(masks, scores=0.2 + 0.5 * masks[:, 2]).argmax())
        2
    """
    with one_blas_thread():
        return Dependence(masks, scores, bandwidth).main_effects()


def _checked(masks: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks and scores as arrays, after checking their shapes and values."""
    masks, scores = np.asarray(masks), np.asarray(scores, dtype=float)
    if masks.ndim != 2 or scores.shape != masks.shape[:1] or len(scores) < 2:
        raise InputError(
            "Expected masks of shape (passes, cells) and scores of shape (passes,), with at "
            f"least 2 passes; found {masks.shape} and {scores.shape}."
        )
    if masks.dtype != bool and not ((masks == 0) | (masks == 1)).all():
        raise InputError("Masks must hold only 0 (hidden) and 1 (shown). Threshold them first.")
    if not np.isfinite(scores).all():
        raise InputError("The scores hold NaN or infinity. Check the model's output.")
    return masks, scores
