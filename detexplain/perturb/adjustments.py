"""Changes to a whole picture's light, colour and detail, each with one strength."""

from collections.abc import Callable

import cv2
import numpy as np

from detexplain.io.packing import pack_photo, unpack_photo

Adjustment = Callable[[np.ndarray, float], np.ndarray]  # from uint8 RGB, to any values in 0-255


def _grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None].astype(np.float32)


def _blur(picture: np.ndarray, percent: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), percent / 100 * max(picture.shape[:2]))


def _noise(picture: np.ndarray, levels: float) -> np.ndarray:
    rng = np.random.default_rng(int(picture[::16, ::16].sum()))  # each picture's is its own
    return picture + levels * rng.standard_normal(picture.shape, np.float32)


def radius(picture: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the centre: 1 in the corners."""
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in picture.shape[:2])
    return np.sqrt((x**2 + y[:, None] ** 2) / 2)


def _gains(*powers: float) -> Adjustment:
    return lambda picture, factor: picture * np.power(factor, powers, dtype=np.float32)


ADJUSTMENTS: dict[str, Adjustment] = {
    # These take a factor, at which 1 changes nothing.
    "brightness": _gains(1, 1, 1),
    "blue": _gains(-0.5, 0, 0.5),
    "green": _gains(-1 / 3, 2 / 3, -1 / 3),
    "contrast": lambda p, factor: (mean := p.mean(axis=(0, 1))) + factor * (p - mean),
    "saturation": lambda p, factor: (grey := _grey(p)) + factor * (p - grey),
    "corners": lambda p, factor: p * factor ** radius(p)[..., None] ** 2,
    # And these an amount.
    "blur": _blur,
    "sharpen": lambda p, amount: cv2.addWeighted(p, 1 + amount, _blur(p, 0.4), -amount, 0),
    "noise": _noise,
    "denoise": lambda p, levels: cv2.bilateralFilter(p, 5, levels, 3),
    "jpeg": lambda p, quality: unpack_photo(pack_photo(p, round(quality))),
}
