"""What is drawn of one explanation, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.detections import Target
from detexplain.core.frame import Size

Box = Sequence[float]  # x0, y0, x1, y1 in the original image


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Arrays cover the whole image, each at a resolution of its own."""

    photo: np.ndarray
    image_size: Size
    target: Target
    score: float
    heat: np.ndarray
    unit: str
    making: str  # the method and its cost
    kept: np.ndarray | None
    kept_confidence: float
    removed: np.ndarray | None
    removed_confidence: float
    suppressors: Sequence[Box]
    pairs: Sequence[tuple[tuple[Box, Box], float]]  # two cells, and their interaction
    warnings: Sequence[str]
