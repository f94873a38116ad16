"""The parts of an explanation. A method fills in those that it has."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Attribution:
    """What a method finds for one target."""

    heat: np.ndarray  # the map at the method's own resolution, covering the whole image
    passes: int  # masked passes behind the map, shared with other targets or not
    unit: str = "importance"  # of the map's values
    sampling: Sampling = Sampling()
    regions: Regions = Regions()
    search_stability: float | None = None  # where the map is not that of the sampled passes
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Evidence:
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
