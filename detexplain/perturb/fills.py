"""What hidden pixels are replaced with, in pixel space and before any normalisation."""

from collections.abc import Callable

import cv2
import numpy as np


def _blur(picture: np.ndarray) -> np.ndarray:
    # Scaled to the picture, so that it hides as much at any input size.
    return cv2.GaussianBlur(picture, (0, 0), 0.05 * max(picture.shape[:2]))


FILLS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "black": np.zeros_like,
    "grey": lambda picture: np.full_like(picture, 128),
    "blur": _blur,
}
