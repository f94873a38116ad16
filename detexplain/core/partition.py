"""Partitions: label images that assign each pixel of an image to a cell."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from detexplain.core.errors import InputError
from detexplain.core.frame import Size, size_of


@dataclass(frozen=True, eq=False)
class Partition:
    """A division of an image into cells.

    `labels` has shape (height, width) at the model's resolution, and holds each pixel's cell
    number, from 0 to `cells` - 1.
    """

    labels: np.ndarray

    @cached_property
    def areas(self) -> np.ndarray:
        """Return the number of pixels in each cell."""
        return np.bincount(self.labels.ravel())

    @property
    def cells(self) -> int:
        return len(self.areas)

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that differ from the row above, and each row's index among them."""
        new = np.append(True, (self.labels[1:] != self.labels[:-1]).any(axis=1))
        return self.labels[new], np.cumsum(new) - 1

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return an image in which each pixel has its cell's value. Booleans become uint8."""
        values = values.view(np.uint8) if values.dtype == bool else values
        # Rectangular cells make few distinct rows, and copying a row is faster than looking it up.
        labels, rows = self._rows
        if labels.dtype != np.uint8:
            return values.take(labels).take(rows, axis=0)
        table = np.zeros(256, values.dtype)
        table[: len(values)] = values
        return cv2.LUT(labels, table).take(rows, axis=0)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of a per-pixel map over each cell."""
        return np.bincount(self.labels.ravel(), values.ravel())

    def bounds(self, cell: int, image_size: Size) -> tuple[float, ...]:
        """Return a cell's bounding box in the original image's pixels."""
        x, y, width, height = cv2.boundingRect((self.labels == cell).view(np.uint8))
        scale = np.tile(np.divide(image_size, size_of(self.labels)), 2)
        return tuple((scale * [x, y, x + width, y + height]).tolist())


def partition_of(labels: np.ndarray) -> Partition:
    """Build a partition from any label image, renumbered without gaps in the smallest dtype."""
    numbers = np.cumsum(np.bincount(labels.ravel()) > 0) - 1
    return Partition(numbers.astype(np.min_scalar_type(numbers[-1]))[labels])


def grid_partition(size: Size, grid: int, down: int | None = None) -> Partition:
    """Return a grid of `grid` columns and `down` rows (default: `grid`), numbered row by row."""
    counts = grid, down or grid
    if counts[0] > size[0] or counts[1] > size[1]:
        raise InputError(
            f"A grid of {grid} is finer than the {size[0]}x{size[1]} pixels that the model sees "
            "of this image. Use a smaller --grid, or crop the image."
        )
    columns, rows = (
        ((np.arange(side) + 0.5) * n / side).astype(int)
        for side, n in zip(size, counts, strict=True)
    )
    return partition_of(rows[:, None] * grid + columns)
