"""Series of masks. Each mask is a short code, which the host or a device enlarges to pixels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from detexplain.core.backend import Backend, Tensor
from detexplain.core.frame import Size
from detexplain.core.partition import Partition
from detexplain.io.images import resize_map

# Returns the mask of the pass with a given index. The mask covers the frame's window, and is bool
# or uint8 (0 hides), or float32 in 0-1. It is called from several threads, in any order.
MaskAt = Callable[[int], np.ndarray]


class Masks(ABC):
    """A `MaskAt` whose masks can also be built on a device, such as a GPU."""

    tables: tuple[np.ndarray, ...]  # arrays that all masks share, sent to a device only once

    @abstractmethod
    def __call__(self, index: int) -> np.ndarray: ...

    @abstractmethod
    def code(self, index: int) -> np.ndarray:
        """Return the small array that describes one pass's mask to a device."""

    @abstractmethod
    def enlarge(self, xp: Backend, codes: Tensor, *tables: Tensor) -> Tensor:
        """Turn a batch of codes into masks of shape (passes, height, width)."""


class CellMasks(Masks):
    """Masks over cells. `levels` returns one pass's value per cell: bits, or float32 in 0-1."""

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
    """Masks that show only the `counts[i]` pixels of lowest rank in pass i, or hide only those."""

    def __init__(self, ranks: np.ndarray, counts: np.ndarray, *, show: bool) -> None:
        self._comparison = "less" if show else "greater_equal"
        # Floats are used because TensorFlow compares int32 on the host. They are exact up to the
        # largest input size.
        self._counts = counts.astype(np.float32)
        self.tables = (ranks.astype(np.float32),)

    def __call__(self, index: int) -> np.ndarray:
        return getattr(np, self._comparison)(self.tables[0], self._counts[index])

    def code(self, index: int) -> np.ndarray:
        return self._counts[index]

    def enlarge(self, xp: Backend, codes: Tensor, *tables: Tensor) -> Tensor:
        return getattr(xp, self._comparison)(tables[0][None], codes[:, None, None])


class SoftMasks(Masks):
    """D-RISE's masks: coarse random bits, upsampled one cell too large and cropped at random."""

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
        """Return the sum of weight x mask over the first `len(weights)` masks.

        Upsampling is linear, so the sum is taken on the coarse bits and no mask is built again.
        """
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
        """Return the (cells, pixels) matrix that upsamples a row and crops it at offset `x`."""
        return self._across[x : x + self._size[0]].T
