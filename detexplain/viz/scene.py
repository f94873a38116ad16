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
    closeup: tuple[np.ndarray, Box] | None  # a part of a large photo, in more detail
    image_size: Size
    target: Target
    has_box: bool  # a classifier's is the whole image
    heat: np.ndarray
    density: np.ndarray  # the map per pixel, for sums over parts of it
    signed: bool
    searched: bool  # for the two regions, so that their absence is a finding
    fills: Sequence[str]  # that the regions held under
    kept: np.ndarray | None
    removed: np.ndarray | None
    suppressing: np.ndarray | None
    pairs: Sequence[tuple[Box, Box]]  # of cells that interact, the strongest first
    small_print: str
    warnings: Sequence[str]
