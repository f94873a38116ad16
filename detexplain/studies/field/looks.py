"""Measuring how a picture looks, in the same way for the field and for the training data."""

import cv2
import numpy as np

from detexplain.core.frame import shrink, size_of
from detexplain.data_checks.properties import measure

_SIDE = 224  # few datasets are stored smaller, so sharpness is compared at one resolution
_FLAT = 2  # a row or column whose grey levels differ by no more than this is plain
_LEAST_SIDE = 32
_THUMBNAIL = 64
_BANDS = 4  # from the top of a thumbnail to its bottom


def measure_look(pixels: np.ndarray) -> dict[str, float]:
    """Return the logarithm of each property of a picture: its light, colour, detail and shape."""
    width, height = size_of(pixels)
    shape = {"shape of frame": np.log(width / height), "resolution": np.log(max(width, height))}
    values = measure(shrink(_without_border(pixels), _SIDE), ()) | shape
    return {name: round(float(value), 4) for name, value in values.items()}


def _without_border(pixels: np.ndarray) -> np.ndarray:
    """Return a picture without a plain frame or bars, which say nothing of its light and colour."""
    step = max(min(size_of(pixels)) // _SIDE, 1)
    grey = cv2.cvtColor(np.ascontiguousarray(pixels[::step, ::step]), cv2.COLOR_RGB2GRAY)
    rows, columns = (np.flatnonzero(np.ptp(grey, axis) > _FLAT) * step for axis in (1, 0))
    if min(len(rows), len(columns)) < _LEAST_SIDE:
        return pixels
    return pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def uprightness(pixels: np.ndarray) -> np.ndarray:
    """Return features that tell up from down, for the picture and for its quarter turn clockwise.

    Light mostly falls from above, and the far part of a scene lies at the top. Each feature is the
    difference from the picture turned over, so turning it over negates the feature.
    """
    thumbnail = cv2.resize(pixels, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    turns = [
        _profile(np.ascontiguousarray(np.rot90(thumbnail, -quarters))) for quarters in range(4)
    ]
    return np.array([turns[0] - turns[2], turns[1] - turns[3]])


def _profile(thumbnail: np.ndarray) -> np.ndarray:
    """Return the colour, the detail and the shading of each horizontal band."""
    colours = thumbnail.astype(np.float32) / 255
    grey, maps = colours.mean(axis=2), [colours]
    for sigma in (0.5, 1.5, 4):
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
        slope = cv2.Sobel(smooth, -1, 0, 1)
        slope /= slope.std() + 1e-3
        maps += [np.abs(slope), np.clip(slope, -3, 3) ** 3]
    bands = (cv2.resize(values, (1, _BANDS), interpolation=cv2.INTER_AREA) for values in maps)
    return np.concatenate([band.ravel() for band in bands])
