"""Rectangles to hide, given in fractions of the picture so that they fit it at any size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from detexplain.core.boxes import Corners, as_corners, clipped
from detexplain.core.frame import Size, size_of

WHOLE: Corners = (0.0, 0.0, 1.0, 1.0)
_DIGITS = 4


@dataclass(frozen=True)
class Patch:
    """A rectangle to hide, without the part of it that lies in `spared`."""

    xyxy: Corners
    spared: Corners | None = None


def within_picture(xyxy: ArrayLike) -> Corners:
    """Clip a rectangle to the picture, and round it so that equal rectangles compare equal."""
    return as_corners(clipped(xyxy, (1, 1)).round(_DIGITS))


def in_fractions(xyxy: ArrayLike, size: Size) -> Corners:
    """Convert a box from the pixels of a picture of this size to fractions of that picture."""
    return as_corners(np.divide(xyxy, np.tile(size, 2)).round(_DIGITS + 2))


def in_pixels(xyxy: ArrayLike, size: Size) -> Corners:
    """Convert a box from fractions of a picture of this size to its pixels."""
    return as_corners(np.multiply(xyxy, np.tile(size, 2)))


def hidden_mask(patches: Sequence[Patch], size: Size) -> np.ndarray:
    """Return which pixels of a picture of this size the patches cover."""
    mask = np.zeros(size[::-1], bool)

    def window(xyxy: Corners) -> tuple[slice, slice]:
        x0, y0, x1, y1 = clipped(np.rint(in_pixels(xyxy, size)), size).astype(int)
        return slice(y0, y1), slice(x0, x1)

    for patch in patches:
        covered = np.zeros_like(mask)
        covered[window(patch.xyxy)] = True
        if patch.spared:
            covered[window(patch.spared)] = False
        mask |= covered
    return mask


def cut_out(picture: np.ndarray, xyxy: Sequence[float]) -> np.ndarray:
    """Return a view of the pixels under a rectangle. It holds at least one pixel."""
    size = size_of(picture)
    x0, y0, x1, y1 = clipped(np.rint(in_pixels(xyxy, size)), size).astype(int)
    x0, y0 = min(x0, size[0] - 1), min(y0, size[1] - 1)
    return picture[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
