"""The result of explaining one target, and its stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from detexplain.core.detections import Target
from detexplain.core.errors import InputError, check_count
from detexplain.core.frame import Size
from detexplain.core.partition import Partition
from detexplain.io.archive import Json, read_archive, write_archive
from detexplain.io.files import PathLike
from detexplain.io.images import resize_map
from detexplain.stats import significance
from detexplain.stats.hsic import Dependence

if TYPE_CHECKING:
    from detexplain.viz.picture import Picture

FORMAT_VERSION = 1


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
    """A part of the image, and the confidence that a pass gave with it alone shown, or hidden."""

    mask: np.ndarray = field(repr=False)  # bool (height, width) of the original image
    area: float  # its share of the image
    confidence: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Attribution:
    """What a method finds for one target. Fields that a method has no use for are None."""

    heat: np.ndarray  # the map at the method's own resolution, covering the whole image
    passes: int  # masked passes behind the map, shared with other targets or not
    unit: str = "importance"  # of the map's values
    partition: np.ndarray | None = None  # each pixel's cell, at the model's resolution
    cell_values: np.ndarray | None = None  # (cells,)
    masks: np.ndarray | None = None  # (passes, cells), True where the cell was shown
    scores: np.ndarray | None = None  # (passes,)
    factors: np.ndarray | None = None  # (passes, 3): IoU, class and objectness of each best match
    bandwidth: float | None = None  # of HSIC's kernel on the scores
    warnings: tuple[str, ...] = ()
    # What a search found, at the model's resolution. See `keeps` and `ends`.
    threshold: float | None = None  # the confidence over which the detection counts as there
    kept: np.ndarray | None = None
    kept_confidence: float = 0.0
    removed: np.ndarray | None = None
    removed_confidence: float = 0.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Attribution):
    """Why the model does or doesn't see one target. No value is normalised."""

    target: Target
    score: float  # on the unmasked image
    method: str
    model: str
    class_term: str = "cosine"  # "one-hot" for top-1 outputs, and "probability" for a classifier
    fill: str
    seed: int
    seconds: float  # for all targets that were explained together
    image_size: Size
    preview: np.ndarray  # the image, shrunk for figures

    def __post_init__(self) -> None:
        # The targets of one call share arrays, so a write would change them all.
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def saliency(self) -> np.ndarray:
        """The map as float32 (height, width) of the original image, enlarged on each access."""
        return resize_map(self.heat, self.image_size)

    @property
    def keeps(self) -> Region | None:
        """The smallest region that `hsic-search` found to keep the detection when shown alone."""
        return self._region(self.kept, self.kept_confidence)

    @property
    def ends(self) -> Region | None:
        """The smallest region whose removal `hsic-search` found to end the detection."""
        return self._region(self.removed, self.removed_confidence)

    @property
    def signs(self) -> np.ndarray:
        """For each cell, 1 if showing it supports the target, and -1 if that suppresses it."""
        masks, scores, _ = self._sample()
        return np.sign(significance.mean_effects(masks, scores)).astype(int)

    @property
    def p_values(self) -> np.ndarray:
        """For each cell, the chance of so large an index if the score didn't depend on it."""
        return self._null.cell_p_values(self._dependence.main_effects())

    @property
    def significant(self) -> np.ndarray:
        """Which cells stand out at a false-discovery rate of 5%."""
        return significance.discoveries(self.p_values)

    @property
    def stability(self) -> float:
        """The correlation to expect between `cell_values` and those of another seed."""
        return significance.split_half_stability(*self._sample())

    def interactions(self, top: int = 5) -> list[Interaction]:
        """The `top` pairs of cells on which the score depends most jointly. Costs no pass.

        A purely additive score has some joint dependence too, so this is not proof of synergy.
        """
        top = check_count("top", top, 0)
        if not self._is_even():
            raise InputError(
                "Interactions need cells that are hidden in half the passes. Use explain."
            )
        dependence, partition = self._dependence, Partition(np.asarray(self.partition))
        first, second = np.triu_indices(dependence.cells, 1)
        values = dependence.interactions()[first, second]
        p_values = self._null.pair_p_values(values)
        significant, strongest = significance.discoveries(p_values), []
        for pair in np.argsort(-values, kind="stable")[: min(top, np.count_nonzero(values))]:
            i, j = int(first[pair]), int(second[pair])
            boxes = partition.bounds(i, self.image_size), partition.bounds(j, self.image_size)
            strongest.append(
                Interaction(
                    (i, j),
                    float(values[pair]),
                    boxes,
                    float(p_values[pair]),
                    bool(significant[pair]),
                )
            )
        return strongest

    def group_index(self, cells: Sequence[int]) -> float:
        """The HSIC index of up to 8 cells taken together. Costs no pass."""
        return self._dependence.group(cells)

    def plot(self, path: PathLike | None = None, *, interactions: int = 3) -> "Picture":
        """A matplotlib figure, which shows in a notebook and is also saved to `path` if given."""
        from detexplain.viz.figure import draw_explanation

        pairs = (
            self.interactions(interactions)
            if self.bandwidth is not None and self._is_even()
            else []
        )
        figure = draw_explanation(self, [pair for pair in pairs if pair.significant])
        if path is not None:
            figure.write(path)
        return figure

    def save(self, path: PathLike) -> None:
        """Write a .npz file that `load_explanation` reads."""
        header, arrays = pack(self)
        stamp = {"format": "detexplain explanation", "version": FORMAT_VERSION}
        write_archive(path, stamp | header, arrays)

    def _sample(self) -> tuple[np.ndarray, np.ndarray, float]:
        if self.bandwidth is None or self.masks is None or self.scores is None:
            raise InputError(f"This needs an HSIC method, not {self.method!r}.")
        return self.masks, self.scores, self.bandwidth

    @cached_property
    def _dependence(self) -> Dependence:
        return Dependence(*self._sample())

    @cached_property
    def _null(self) -> significance.Null:
        return significance.Null(self._dependence)

    def _is_even(self) -> bool:
        masks = self._sample()[0]
        return bool(abs(masks.mean() - 0.5) <= 1 / len(masks))

    def _region(self, mask: np.ndarray | None, confidence: float) -> Region | None:
        if mask is None:
            return None
        enlarged = cv2.resize(
            mask.view(np.uint8), self.image_size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        return Region(enlarged.view(bool), float(mask.mean()), confidence)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def __repr__(self) -> str:
        return (
            f"<Explanation of {self.target.label!r}: score {self.score:.2f}, "
            f"{self.method}, {self.passes} passes>"
        )


def pack(explanation: Explanation) -> tuple[Json, dict[str, np.ndarray]]:
    """An explanation as JSON values and named arrays."""
    values = {entry.name: getattr(explanation, entry.name) for entry in fields(explanation)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    header = {name: value for name, value in values.items() if name not in arrays}
    return header | {"target": asdict(explanation.target)}, arrays


def unpack(header: Json, arrays: Mapping[str, np.ndarray]) -> Explanation:
    values: dict[str, Any] = {}
    for name in (entry.name for entry in fields(Explanation)):
        if name in arrays:
            values[name] = arrays[name]
        elif name in header:
            values[name] = tuple(header[name]) if isinstance(header[name], list) else header[name]
    values["target"] = Target(**header["target"])
    return Explanation(**values)


def load_explanation(path: PathLike) -> Explanation:
    """Read what `Explanation.save` wrote. It plots without the model or the image."""
    with read_archive(path, "explanation", FORMAT_VERSION) as (header, arrays):
        return unpack(header, arrays)
