"""The parts of an explanation. A method fills in those that it has."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detexplain.core.boxes import Corners, as_corners
from detexplain.core.frame import Size
from detexplain.perturb.patches import Patch, hidden_mask
from detexplain.stats import significance
from detexplain.stats.hsic import Dependence

SIGNED_UNIT = "√HSIC of the cell, with its sign"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sampling:
    """The sampled passes behind a map."""

    partition: np.ndarray | None = None  # each pixel's cell, at the model's resolution
    cell_values: np.ndarray | None = None  # (cells,)
    masks: np.ndarray | None = None  # (passes, cells), True where the cell was shown
    scores: np.ndarray | None = None  # (passes,)
    factors: np.ndarray | None = None  # (passes, 3): IoU, class and objectness of each best match
    bandwidth: float | None = None  # of HSIC's kernel on the scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regions:
    """What a search found to keep a detection and to end it, at the model's resolution."""

    threshold: float | None = None  # the confidence over which the detection counts as there
    kept: np.ndarray | None = None
    kept_confidence: float = 0.0
    removed: np.ndarray | None = None
    removed_confidence: float = 0.0
    suppressing: np.ndarray | None = None  # context whose removal raises the confidence
    suppressing_confidence: float = 0.0
    fills: tuple[str, ...] = ()  # that each region held under. Version 1 used the map's own


class StoredCue(NamedTuple):
    """A rectangle less the box, in fractions of the image."""

    xyxy: Corners
    spared: Corners
    confidence: float  # the highest that any test of it left
    becomes: tuple[str, ...]  # each class that those tests gave the box instead; "" for none

    def mask(self, size: Size) -> np.ndarray:
        return hidden_mask([Patch(self.xyxy, self.spared)], size)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Context:
    """What became of a detection when its surroundings were hidden."""

    alone_confidences: tuple[float, ...] = ()  # one for each fill
    alone_becomes: tuple[str, ...] = ()  # the other class on the box in each; "" for none
    spared: tuple[float, ...] = ()  # the box with its margin, in fractions of the image
    cues_searched: bool = False
    stored_cues: tuple[StoredCue, ...] = ()

    def surroundings(self, size: Size) -> np.ndarray | None:
        if not self.spared:
            return None
        return hidden_mask([Patch((0, 0, 1, 1), as_corners(self.spared))], size)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Status:
    """What `detect` says of the box on the image as it is. Earlier releases didn't store it."""

    detected_confidence: float | None = None
    detection_threshold: float = 0.0
    other_label: str = ""  # the best other class that is detected there
    other_confidence: float = 0.0

    @property
    def is_missed(self) -> bool:
        confidence = self.detected_confidence
        return confidence is not None and confidence <= self.detection_threshold


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Attribution:
    """What a method finds for one target."""

    heat: np.ndarray  # the map at the method's own resolution, covering the whole image
    passes: int  # masked passes behind the map, shared with other targets or not
    unit: str = "importance"  # of the map's values
    sampling: Sampling = Sampling()
    regions: Regions = Regions()
    context: Context = Context()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CellStatistics:
    """What sampled masks tell about each cell, by HSIC. Each figure is computed on first use."""

    masks: np.ndarray
    scores: np.ndarray
    bandwidth: float

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.masks, self.scores, self.bandwidth)

    @cached_property
    def null(self) -> significance.Null:
        return significance.Null(self.dependence)

    @cached_property
    def indices(self) -> np.ndarray:
        return self.dependence.main_effects()

    @cached_property
    def p_values(self) -> np.ndarray:
        return self.null.cell_p_values(self.indices)

    @cached_property
    def significant(self) -> np.ndarray:
        return significance.discoveries(self.p_values)

    @cached_property
    def effects(self) -> np.ndarray:
        """The mean score when a cell is shown, minus that when it is hidden."""
        return significance.mean_effects(self.masks, self.scores)

    @property
    def is_balanced(self) -> bool:
        """Whether cells are hidden in half the passes, as interactions need."""
        return bool(abs(self.masks.mean() - 0.5) <= 1 / len(self.masks))


@dataclass(frozen=True)
class Interaction:
    """Two cells, HSIC_ij - HSIC_i - HSIC_j, and the cells' boxes in the original image."""

    cells: tuple[int, int]
    value: float
    xyxy: tuple[tuple[float, ...], tuple[float, ...]]
    p_value: float
    significant: bool  # at a false-discovery rate of 5% over all pairs


@dataclass(frozen=True, eq=False)
class Region:
    """A part of the image, and the confidence under the worst fill, with it shown or hidden."""

    mask: np.ndarray = field(repr=False)  # bool (height, width) of the original image
    area: float  # its share of the image
    confidence: float


@dataclass(frozen=True, eq=False)
class Cue(Region):
    """A region outside the box whose removal ends the detection by itself."""

    xyxy: tuple[float, ...]  # in the original image. `mask` leaves out any part on the box
    becomes: str | None  # the class that the box then gets, if that was the same in every test
