"""Streams of masks. Each mask is a short code, which the host or a device enlarges to pixels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from detexplain.core.backend import Backend, Tensor
from detexplain.core.frame import Size
from detexplain.core.partition import Partition
from detexplain.io.images import resize_map

# Makes the pass's mask over the frame's window: bool or uint8 (0 hides), or float32 in 0-1.
# It is called from several threads, in any order.
MaskAt = Callable[[int], np.ndarray]


class Masks(ABC):
    """A `MaskAt` that a device can make too."""

    tables: tuple[np.ndarray, ...]  # what all codes share, which a device is sent once

    @abstractmethod
    def __call__(self, index: int) -> np.ndarray: ...

    @abstractmethod
    def code(self, index: int) -> np.ndarray:
        """All that a device is sent for one pass."""

    @abstractmethod
    def enlarge(self, xp: Backend, codes: Tensor, *tables: Tensor) -> Tensor:
        """A batch of masks, of shape (passes, height, width)."""


class CellMasks(Masks):
    """`levels` gives one pass's value for each cell: bits, or float32 in 0-1."""

    def __init__(self, partition: Partition, levels: Callable[[int], np.ndarray]) -> None:
        self._partition, self._levels = partition, levels
        self.tables = (partition.labels,)

    def __call__(self, index: int) -> np.ndarray:
        return self._partition.paint(self._levels(index))

    def code(self, index: int) -> np.ndarray:
        return self._levels(index)

    def enlarge(self, xp: Backend, codes: Tensor, *tables: Tensor) -> Tensor:
        return xp.take(xp.cast(codes, "float32"), tables[0], axis=1)


class RankMasks(Masks):
    """Pass i shows only the `counts[i]` pixels of lowest rank, or else all but those."""

    def __init__(self, ranks: np.ndarray, counts: np.ndarray, *, show: bool) -> None:
        self._comparison = "less" if show else "greater_equal"
        # TensorFlow compares int32 on the host, and floats are exact up to the largest input size.
        self._counts, self.tables = counts.astype(np.float32), (ranks.astype(np.float32),)

    def __call__(self, index: int) -> np.ndarray:
        return getattr(np, self._comparison)(self.tables[0], self._counts[index])

    def code(self, index: int) -> np.ndarray:
        return self._counts[index]

    def enlarge(self, xp: Backend, codes: Tensor, *tables: Tensor) -> Tensor:
        return getattr(xp, self._comparison)(tables[0][None], codes[:, None, None])


class SoftMasks(Masks):
    """Coarse random bits, enlarged bilinearly by one cell too many and cropped at random."""

    def __init__(self, size: Size, grid: int, count: int, rng: np.random.Generator) -> None:
        self._size = size
        steps = [math.ceil(side / grid) for side in size]
        self._bits = rng.integers(0, 2, (count, grid, grid), dtype=bool)
        self._offsets = rng.integers(0, steps, (count, 2))
        # Bilinear enlargement along one axis, as a matrix of (pixels, cells).
        self._across, self._down = (resize_map(np.eye(grid), (grid, (grid + 1) * n)) for n in steps)
        self.tables = self._across, self._down

    def __call__(self, index: int) -> np.ndarray:
        x, y = self._offsets[index]
        return self._down[y : y + self._size[1]] @ (self._bits[index] @ self._columns(x))

    def code(self, index: int) -> np.ndarray:
        return np.append(self._offsets[index], self._bits[index]).astype(np.int32)

    def enlarge(self, xp: Backend, codes: Tensor, *tables: Tensor) -> Tensor:
        across, down = (
            xp.take(table, codes[:, axis, None] + xp.arange(side, dtype="int32"), axis=0)
            for axis, (table, side) in enumerate(zip(tables, self._size, strict=True))
        )
        bits = xp.reshape(xp.cast(codes[:, 2:], "float32"), (-1, *self._bits.shape[1:]))
        return xp.matmul(down, xp.matmul(bits, xp.swapaxes(across, 1, 2)))

    def weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        """The sum of weight x mask over the first masks. By linearity, none is made again."""
        steps = self._offsets.max(axis=0) + 1
        coarse = np.zeros((*steps, *self._bits.shape[1:]))
        for (x, y), bits, weight in zip(self._offsets, self._bits, weights, strict=False):
            coarse[x, y] += weight * bits
        rows = sum(coarse[x] @ self._columns(x) for x in range(steps[0]))
        total = np.zeros(self._size[::-1])
        for y, row in enumerate(np.asarray(rows)):
            total += self._down[y : y + self._size[1]] @ row
        return total

    def _columns(self, x: int) -> np.ndarray:
        return self._across[x : x + self._size[0]].T
