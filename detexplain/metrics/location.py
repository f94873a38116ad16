"""Whether a map sits on its box. A map drawn from the box alone wins both by construction."""

import math

import numpy as np

from detexplain.core.boxes import coverage
from detexplain.core.frame import size_of


def pointing(heat: np.ndarray, xyxy: np.ndarray) -> float:
    """1 if the highest pixel is in the box, else 0. NaN for a flat map, which points nowhere."""
    if np.ptp(heat) == 0:
        return math.nan
    return float(coverage(xyxy, size_of(heat)).flat[heat.argmax()] > 0)


def energy(heat: np.ndarray, xyxy: np.ndarray) -> float:
    """The share of the map's positive values that lies in the box. NaN if it has none."""
    positive = np.maximum(heat, 0, dtype=float)
    if not positive.any():
        return math.nan
    return float((positive * coverage(xyxy, size_of(heat))).sum() / positive.sum())
