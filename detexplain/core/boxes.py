"""Geometry of boxes, given as rows of (x0, y0, x1, y1)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from detexplain.core.backend import NUMPY, Backend, Tensor

Corners = tuple[float, float, float, float]
SIZES = ("small", "medium", "large")
SIZE_LIMITS = (32, 96)  # COCO's limits on the square root of a box's area, in pixels
MATCH_IOU = 0.5  # the IoU from which two boxes count as the same box


def corners(centres: Tensor, sizes: Tensor, xp: Backend = NUMPY) -> Tensor:
    """Convert box centres and sizes to (x0, y0, x1, y1)."""
    half = sizes / 2
    return xp.concatenate([centres - half, centres + half], axis=-1)


def enclosing(oriented: Tensor, xp: Backend = NUMPY) -> Tensor:
    """Return the axis-aligned box around each oriented box (cx, cy, width, height, radians)."""
    sizes, angles = oriented[..., 2:4], oriented[..., 4:]
    sizes = sizes * xp.abs(xp.cos(angles)) + xp.flip(sizes, -1) * xp.abs(xp.sin(angles))
    return corners(oriented[..., :2], sizes, xp)


def area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def overlap(a: Tensor, b: Tensor, xp: Backend = NUMPY) -> Tensor:
    """Return the intersection area of each pair of boxes, with shape (..., len(a), len(b))."""
    a, b = a[..., :, None, :], b[..., None, :, :]
    width, height = (
        xp.maximum(xp.minimum(a[..., i + 2], b[..., i + 2]) - xp.maximum(a[..., i], b[..., i]), 0)
        for i in (0, 1)
    )
    return width * height


def iou(a: Tensor, b: Tensor, xp: Backend = NUMPY) -> Tensor:
    """Return the IoU of each pair of boxes, with shape (..., len(a), len(b))."""
    shared = overlap(a, b, xp)
    return shared / xp.maximum(area(a)[..., :, None] + area(b)[..., None, :] - shared, 1e-12)


def grown(xyxy: ArrayLike, margin: float) -> np.ndarray:
    """Return the boxes with `margin` times their width and height added on each side."""
    box = np.asarray(xyxy, float)
    extra = margin * (box[..., 2:] - box[..., :2])
    return np.concatenate([box[..., :2] - extra, box[..., 2:] + extra], axis=-1)


def clipped(xyxy: ArrayLike, size: tuple[int, int]) -> np.ndarray:
    """Return the boxes clipped to an image of size (width, height)."""
    return np.clip(np.asarray(xyxy, float), 0, np.tile(size, 2))


def coverage(xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the fraction of each pixel that one box covers, with shape (height, width)."""
    x, y = np.arange(size[0]), np.arange(size[1])
    across = np.clip(np.minimum(x + 1, xyxy[2]) - np.maximum(x, xyxy[0]), 0, 1)
    down = np.clip(np.minimum(y + 1, xyxy[3]) - np.maximum(y, xyxy[1]), 0, 1)
    return np.outer(down, across)


def as_corners(xyxy: ArrayLike) -> Corners:
    """Return one box as a tuple of four Python floats."""
    x0, y0, x1, y1 = np.asarray(xyxy, float).tolist()
    return x0, y0, x1, y1


def size_name(side: float) -> str:
    """Return COCO's size category for a box, given the square root of its area."""
    return SIZES[np.searchsorted(SIZE_LIMITS, side, "right")]


def as_typed(xyxy: Sequence[float]) -> Corners:
    """Return a box rounded to the two decimals that a printed command has."""
    return as_corners([round(float(value), 2) for value in xyxy])
