"""Holds what is drawn of one explanation, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.detections import Target
from detexplain.core.frame import Size

Box = Sequence[float]  # x0, y0, x1, y1 in the original image


@dataclass(frozen=True, eq=False)
class SceneCue:
    """A region outside the box whose removal loses the detection, ready to be drawn."""

    xyxy: Box
    mask: np.ndarray
    becomes: Sequence[str]  # each class that the box got with the cue hidden; "" for none


@dataclass(frozen=True)
class UndetectedBox:
    """What the model reports at a target that it does not detect."""

    confidence: float
    threshold: float
    other_label: str  # the best other class there, if any
    other_confidence: float
    knows_rivals: bool = False  # whether classes under the threshold were looked at too


@dataclass(frozen=True, eq=False, kw_only=True)
class SceneParts:
    """The map's strongest parts, and the confidences before and after they were hidden.

    Each list of confidences has the box's class, and then any `versus` class.
    """

    mask: np.ndarray | None  # None if the map has no part to test
    share: float  # of the box
    fills: Sequence[str]
    before: tuple[float, ...]
    after: tuple[float, ...]
    weakest_after: tuple[float, ...]  # with as much of the box's weakest parts hidden
    matter: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Everything that a figure or a report page shows of one explanation.

    The photo, the map and the masks span the whole image, each at its own resolution.
    """

    photo: np.ndarray
    closeup: tuple[np.ndarray, Box] | None  # a part of a large photo, in more detail
    image_size: Size
    target: Target
    has_box: bool  # False for a classifier, whose box is the whole image
    miss: UndetectedBox | None  # set if the model doesn't detect the target
    confidence: float | None  # the detection's confidence, if it is known
    threshold: float
    heat: np.ndarray  # the map as it is drawn: zero wherever chance could have made it
    signed: bool
    alone: Sequence[float]  # the confidence with the surroundings hidden, for each fill
    alone_becomes: Sequence[str]
    surroundings: np.ndarray | None  # the mask of the surroundings that were hidden
    cues: Sequence[SceneCue]
    cues_searched: bool
    searched: bool  # whether `kept` and `removed` were searched for. If so, None is a finding
    fills: Sequence[str]  # the fills under which the regions were confirmed
    kept: np.ndarray | None
    removed: np.ndarray | None
    suppressing: np.ndarray | None
    pairs: Sequence[tuple[Box, Box]]  # cells that interact, the strongest pair first
    parts: SceneParts | None  # None for a method that tests no parts
    small_print: str
    warnings: Sequence[str]

    @property
    def outlined(self) -> np.ndarray | None:
        """The mask of the parts that were shown to matter, if there are any."""
        return self.parts.mask if self.parts and self.parts.matter else None
