"""Measures whether a map lies on its box, by the pointing game and by energy.

A map that is drawn from the box alone wins both by construction.
"""

import math

import numpy as np

from detexplain.core.boxes import coverage
from detexplain.core.frame import size_of


def pointing(heat: np.ndarray, xyxy: np.ndarray) -> float:
    """Return 1 if the map's highest pixel is in the box, and else 0. A flat map gives NaN."""
    if np.ptp(heat) == 0:
        return math.nan
    return float(coverage(xyxy, size_of(heat)).flat[heat.argmax()] > 0)


def energy(heat: np.ndarray, xyxy: np.ndarray) -> float:
    """Return the share of the map's positive values that lies in the box, or NaN if it has none."""
    positive = np.maximum(heat, 0, dtype=float)
    if not positive.any():
        return math.nan
    return float((positive * coverage(xyxy, size_of(heat))).sum() / positive.sum())
