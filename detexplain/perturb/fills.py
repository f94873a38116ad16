"""Fills, which replace hidden pixels. They apply in pixel space, before any normalisation."""

from collections.abc import Callable

import cv2
import numpy as np

from detexplain.core.frame import shrink, size_of


def _blur(picture: np.ndarray) -> np.ndarray:
    # The blur scales with the picture, so that it hides as much at any input size.
    return cv2.GaussianBlur(picture, (0, 0), 0.05 * max(picture.shape[:2]))


def _mean(picture: np.ndarray) -> np.ndarray:
    return np.full_like(picture, picture.mean(axis=(0, 1)).round())


def _gradient(picture: np.ndarray) -> np.ndarray:
    """Return a smooth colour ramp of the picture's size, which ignores its content."""
    red, green = np.meshgrid(*(np.linspace(64, 192, side).round() for side in picture.shape[1::-1]))
    return np.stack([red, green, 256 - red], axis=-1).astype(np.uint8)


FILLS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "black": np.zeros_like,
    "grey": lambda picture: np.full_like(picture, 128),
    "blur": _blur,
    "mean": _mean,
    "gradient": _gradient,
}
# No map is made with "mean" or "gradient", so the metrics always have a fill that a map has not
# seen.
MAP_FILLS = ("black", "grey", "blur")


def large_fill(name: str, picture: np.ndarray) -> np.ndarray:
    """Return a fill for a full-size photo.

    Every fill is smooth, so it is computed on a small copy, where a blur is far cheaper.
    """
    return cv2.resize(FILLS[name](shrink(picture, 80)), size_of(picture))
