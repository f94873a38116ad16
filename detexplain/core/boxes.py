"""Geometry of boxes, given as rows of (x0, y0, x1, y1)."""

import numpy as np
from numpy.typing import ArrayLike

Corners = tuple[float, float, float, float]
SIZES = ("small", "medium", "large")
SIZE_LIMITS = (32, 96)  # of the root of a box's area, as in COCO
MATCH_IOU = 0.5  # at which two boxes count as the same box


def corners(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    half = sizes / 2
    return np.concatenate([centres - half, centres + half], axis=-1)


def area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that each box of `a` shares with each of `b`, of shape (len(a), len(b))."""
    a, b = a.T[:, :, None], np.ascontiguousarray(b.T)[:, None]
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    return sides[0] * sides[1]


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = overlap(a, b)
    return shared / np.maximum(area(a)[:, None] + area(b) - shared, 1e-12)


def suppress(
    xyxy: np.ndarray, classes: np.ndarray, threshold: float, limit: int, exempt: int = 0
) -> np.ndarray:
    """Greedy per-class NMS over boxes sorted best first. Returns the indices of those it keeps.

    It stops at `limit` of them, but not within the first `exempt` boxes.
    """
    kept: list[int] = []
    left = np.arange(len(xyxy))
    while len(left) and (len(kept) < limit or left[0] < exempt):
        best, left = left[0], left[1:]
        kept.append(best)
        same = np.flatnonzero(classes[left] == classes[best])
        left = np.delete(left, same[iou(xyxy[best, None], xyxy[left[same]])[0] > threshold])
    return np.array(kept, dtype=np.intp)


def grown(xyxy: ArrayLike, margin: float) -> np.ndarray:
    """With `margin` of each side's length added all round."""
    box = np.asarray(xyxy, float)
    extra = margin * (box[..., 2:] - box[..., :2])
    return np.concatenate([box[..., :2] - extra, box[..., 2:] + extra], axis=-1)


def clipped(xyxy: ArrayLike, size: tuple[int, int]) -> np.ndarray:
    return np.clip(np.asarray(xyxy, float), 0, np.tile(size, 2))


def coverage(xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The share of each pixel that one box covers, of shape (height, width)."""
    x, y = np.arange(size[0]), np.arange(size[1])
    across = np.clip(np.minimum(x + 1, xyxy[2]) - np.maximum(x, xyxy[0]), 0, 1)
    down = np.clip(np.minimum(y + 1, xyxy[3]) - np.maximum(y, xyxy[1]), 0, 1)
    return np.outer(down, across)


def as_corners(xyxy: ArrayLike) -> Corners:
    x0, y0, x1, y1 = np.asarray(xyxy, float).tolist()
    return x0, y0, x1, y1


def size_name(side: float) -> str:
    return SIZES[np.searchsorted(SIZE_LIMITS, side, "right")]
