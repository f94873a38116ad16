"""What is drawn of one explanation, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.detections import Target
from detexplain.core.frame import Size

Box = Sequence[float]  # x0, y0, x1, y1 in the original image


@dataclass(frozen=True, eq=False)
class SceneCue:
    xyxy: Box
    mask: np.ndarray
    becomes: Sequence[str]  # each class that the box got without it; "" for none


@dataclass(frozen=True)
class UndetectedBox:
    confidence: float
    threshold: float
    other_label: str  # what is detected there instead, if anything
    other_confidence: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Arrays cover the whole image, each at a resolution of its own."""

    photo: np.ndarray
    closeup: tuple[np.ndarray, Box] | None  # a part of a large photo, in more detail
    image_size: Size
    target: Target
    has_box: bool  # a classifier's is the whole image
    miss: UndetectedBox | None  # if the model doesn't detect it
    confidence: float | None  # as detected, where that is known
    threshold: float
    heat: np.ndarray  # as it is drawn: zero wherever chance could have made it
    signed: bool
    alone: Sequence[float]  # its confidence with the surroundings hidden, by fill
    alone_becomes: Sequence[str]
    surroundings: np.ndarray | None  # that were hidden for it
    cues: Sequence[SceneCue]
    cues_searched: bool
    searched: bool  # for the two regions, so that their absence is a finding
    fills: Sequence[str]  # that the regions held under
    kept: np.ndarray | None
    removed: np.ndarray | None
    suppressing: np.ndarray | None
    pairs: Sequence[tuple[Box, Box]]  # of cells that interact, the strongest first
    small_print: str
    warnings: Sequence[str]
