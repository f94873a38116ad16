"""Adjustments of a whole picture's light, colour and detail. Each takes one strength."""

from collections.abc import Callable

import cv2
import numpy as np

from detexplain.core.frame import shrink, size_of
from detexplain.io.packing import pack_photo, unpack_photo

# Takes uint8 RGB, and returns values of any type on the 0-255 scale.
Adjustment = Callable[[np.ndarray, float], np.ndarray]


def _grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None].astype(np.float32)


def _blur(picture: np.ndarray, percent: float) -> np.ndarray:
    """Apply a Gaussian blur whose sigma is a percentage of the picture's longer side."""
    return cv2.GaussianBlur(picture, (0, 0), percent / 100 * max(picture.shape[:2]))


def _coarser(picture: np.ndarray, factor: float) -> np.ndarray:
    """Return the picture at its own size, but with the detail of one that is `factor` as large."""
    size = size_of(picture)
    return cv2.resize(shrink(picture, max(round(factor * max(size)), 8)), size)


def _noise(picture: np.ndarray, levels: float) -> np.ndarray:
    """Add Gaussian noise with a standard deviation of this many grey levels."""
    # Seeding from the pixels gives each picture its own repeatable noise.
    rng = np.random.default_rng(int(picture[::16, ::16].sum()))
    return picture + levels * rng.standard_normal(picture.shape, np.float32)


def radius(picture: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the centre, scaled to be 1 in the corners."""
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in picture.shape[:2])
    return np.sqrt((x**2 + y[:, None] ** 2) / 2)


def _gains(*powers: float) -> Adjustment:
    """Return an adjustment that multiplies R, G and B by the factor raised to these powers."""
    return lambda picture, factor: picture * np.power(factor, powers, dtype=np.float32)


ADJUSTMENTS: dict[str, Adjustment] = {
    # These take a factor, and a factor of 1 changes nothing.
    "brightness": _gains(1, 1, 1),
    "blue": _gains(-0.5, 0, 0.5),
    "green": _gains(-1 / 3, 2 / 3, -1 / 3),
    "contrast": lambda p, factor: (mean := p.mean(axis=(0, 1))) + factor * (p - mean),
    "saturation": lambda p, factor: (grey := _grey(p)) + factor * (p - grey),
    "corners": lambda p, factor: p * factor ** radius(p)[..., None] ** 2,
    "resolution": _coarser,
    # These take an amount, each in its own unit.
    "blur": _blur,
    "sharpen": lambda p, amount: cv2.addWeighted(p, 1 + amount, _blur(p, 0.4), -amount, 0),
    "noise": _noise,
    "denoise": lambda p, levels: cv2.bilateralFilter(p, 5, levels, 3),
    "jpeg": lambda p, quality: unpack_photo(pack_photo(p, round(quality))),
}
