"""Draws boxes on a thumbnail of a photo."""

from collections.abc import Iterable

import cv2
import numpy as np

from detexplain.core.boxes import clipped
from detexplain.core.frame import shrink

Colour = tuple[int, int, int]
# Okabe and Ito's yellow, green and pink, as on the report's page.
PREDICTED: Colour = (240, 228, 66)
TRUE: Colour = (0, 200, 150)
REGION: Colour = (204, 121, 167)


def outlined(
    pixels: np.ndarray,
    boxes: Iterable[tuple[np.ndarray, Colour]],
    longest: int = 480,
    width: int = 1,
) -> np.ndarray:
    """Return the photo shrunk to at most `longest` pixels a side, with the boxes drawn on it."""
    photo = shrink(pixels, longest)
    scale = len(photo) / len(pixels)
    limit = (photo.shape[1] - 1, photo.shape[0] - 1)
    for xyxy, colour in boxes:
        x0, y0, x1, y1 = np.rint(clipped(scale * xyxy, limit)).astype(int).tolist()
        # A black rim keeps the box visible on any background.
        cv2.rectangle(photo, (x0 - 1, y0 - 1), (x1 + 1, y1 + 1), (0, 0, 0), width)
        cv2.rectangle(photo, (x0, y0), (x1, y1), colour, width)
    return photo
