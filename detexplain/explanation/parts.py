"""Defines the parts of an explanation. Each method fills in only the parts that it measures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detexplain.core.boxes import Corners, as_corners
from detexplain.core.frame import Size, size_of
from detexplain.perturb.patches import Patch, hidden_mask
from detexplain.stats import significance
from detexplain.stats.hsic import Dependence

NOISE = (
    "No cell stands out from chance, so this map is noise. Raise --budget, or try --fill blur if "
    "most masks erase the detection."
)
SCORE_UNIT = "score lost per 1% of the image hidden"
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
    """The regions that a search found to keep a detection, to lose it, or to suppress it.

    Showing only `kept` keeps the detection, and hiding `removed` loses it. The masks have the
    model's resolution.
    """

    threshold: float | None = None  # the confidence over which the box counts as detected
    kept: np.ndarray | None = None
    kept_confidence: float = 0.0
    removed: np.ndarray | None = None
    removed_confidence: float = 0.0
    suppressing: np.ndarray | None = None  # context whose removal raises the confidence
    suppressing_confidence: float = 0.0
    # The fills under which each region was confirmed. Format version 1 used only the map's fill.
    fills: tuple[str, ...] = ()


class StoredCue(NamedTuple):
    """A region outside the detection whose removal loses it, in the form that is stored.

    The region is the rectangle `xyxy` without the box `spared`, both in fractions of the image.
    """

    xyxy: Corners
    spared: Corners
    confidence: float  # the highest confidence that remained in any test with the cue hidden
    becomes: tuple[str, ...]  # each class that those tests gave the box instead; "" for none

    def mask(self, size: Size) -> np.ndarray:
        """Return the cue as a boolean mask of an image of this size."""
        return hidden_mask([Patch(self.xyxy, self.spared)], size)


def with_cues(heat: np.ndarray, cues: Sequence[StoredCue], score: float) -> np.ndarray:
    """Raise the map on each cue, so that the cue sums to at least the whole score.

    Hiding a cue loses the whole detection, however the search's cells divide the cue.
    """
    for cue in cues:
        mask = cue.mask(size_of(heat))
        heat = heat + mask * max(score / (100 * mask.mean()) - heat[mask].mean(), 0)
    return heat.astype(np.float32)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HiddenParts:
    """What hiding the map's strongest parts did, in whole passes.

    Confidences are listed for the box's class, and then for any `versus` class. The parts are those
    that speak for the more confident class, or against a missed box.
    """

    parts: np.ndarray | None = None  # a mask at the model's resolution
    parts_share: float = 0.0  # of the box's area
    parts_fills: tuple[str, ...] = ()
    parts_before: tuple[float, ...] = ()  # empty for a method that tests no parts
    parts_after: tuple[float, ...] = ()  # under the fill that changed least
    weakest_after: tuple[float, ...] = ()  # with as much of the box's weakest parts hidden
    parts_matter: bool = False  # whether the effect is large, and well beyond that control's
    parts_stability: float | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Context:
    """What became of a detection when its surroundings were hidden."""

    alone_confidences: tuple[float, ...] = ()  # one for each fill
    alone_becomes: tuple[str, ...] = ()  # the other class on the box per fill; "" for none
    spared: tuple[float, ...] = ()  # the box with its margin, in fractions of the image
    cues_searched: bool = False
    stored_cues: tuple[StoredCue, ...] = ()

    def surroundings(self, size: Size) -> np.ndarray | None:
        """Return a mask of the surroundings that were hidden, or None if they were not tested."""
        if not self.spared:
            return None
        return hidden_mask([Patch((0, 0, 1, 1), as_corners(self.spared))], size)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Status:
    """What `detect` reports at the box in the unmasked image. Older files don't store this."""

    detected_confidence: float | None = None
    detection_threshold: float = 0.0
    other_label: str = ""  # the best other class that is detected there
    other_confidence: float = 0.0
    # The best other class there, even under the threshold. None in files that did not store it.
    runner_up: str | None = None
    runner_up_confidence: float = 0.0

    @property
    def is_missed(self) -> bool:
        """Whether the model is known not to detect the box."""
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
    hidden: HiddenParts = HiddenParts()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CellStatistics:
    """The HSIC statistics of each cell, from sampled masks. Each is computed on first use."""

    masks: np.ndarray
    scores: np.ndarray
    bandwidth: float

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.masks, self.scores, self.bandwidth)

    @cached_property
    def null(self) -> significance.Null:
        """The distribution of the index of a cell that has no effect."""
        return significance.Null(self.dependence)

    @cached_property
    def indices(self) -> np.ndarray:
        """Each cell's HSIC index."""
        return self.dependence.main_effects()

    @cached_property
    def p_values(self) -> np.ndarray:
        return self.null.cell_p_values(self.indices)

    @cached_property
    def significant(self) -> np.ndarray:
        """Which cells are significant at a false-discovery rate of 5%."""
        return significance.discoveries(self.p_values)

    @cached_property
    def effects(self) -> np.ndarray:
        """Each cell's mean score when it is shown, minus its mean score when it is hidden."""
        return significance.mean_effects(self.masks, self.scores)


@dataclass(frozen=True)
class Interaction:
    """The joint effect of two cells on the score.

    `value` is HSIC_ij - HSIC_i - HSIC_j, and `xyxy` holds the cells' boxes in the original image.
    """

    cells: tuple[int, int]
    value: float
    xyxy: tuple[tuple[float, ...], tuple[float, ...]]
    p_value: float
    significant: bool  # at a false-discovery rate of 5% over all pairs


@dataclass(frozen=True, eq=False)
class Region:
    """A part of the image that was shown alone or hidden, and the worst fill's confidence."""

    mask: np.ndarray = field(repr=False)  # bool (height, width) of the original image
    area: float  # its share of the image
    confidence: float


@dataclass(frozen=True, eq=False)
class Cue(Region):
    """A region outside the box whose removal ends the detection by itself."""

    xyxy: tuple[float, ...]  # in the original image. `mask` leaves out any part on the box
    becomes: str | None  # the class that the box then gets, if that was the same in every test
