"""The `Explanation` of one target, and the functions that save and load it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from detexplain.core.detections import Target
from detexplain.core.errors import InputError, check_count
from detexplain.core.frame import Size, size_of
from detexplain.core.partition import Partition
from detexplain.explanation.parts import (
    NOISE,
    Attribution,
    CellStatistics,
    Context,
    Cue,
    HiddenParts,
    Interaction,
    Region,
    Regions,
    Sampling,
    Status,
    StoredCue,
)
from detexplain.io.archive import Json, read_archive, write_archive
from detexplain.io.files import PathLike
from detexplain.io.images import resize_map
from detexplain.stats import significance
from detexplain.viz.scene import Scene, SceneCue, SceneParts, UndetectedBox
from detexplain.viz.wording import fill_names, sentence

if TYPE_CHECKING:
    from detexplain.viz.picture import SavableFigure

FORMAT_VERSION = 4
_FAINT = 0.05  # under this score or confidence, the map of a missed box is mostly noise
_PARTS = {
    "sampling": Sampling,
    "regions": Regions,
    "context": Context,
    "hidden": HiddenParts,
    "status": Status,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Attribution):
    """Why the model does or doesn't see one target, as `explain` returns it.

    No value is normalised. In a notebook, an explanation displays as its figure.

    Attributes:
        target: The box that is explained.
        score: IoU x class cosine x objectness on the unmasked image.
        heat: The map at the method's resolution, in `unit`. `saliency` has it at the image's.
        passes: The number of masked forward passes behind the map.
        warnings: Reasons to doubt the map.
    """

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
    closeup: np.ndarray | None = None  # a crop, if the preview shows the box too coarsely
    closeup_xyxy: tuple[float, ...] = ()
    status: Status = field(default_factory=Status)
    search_stability: float | None = None  # only files from releases 0.2.0 and 0.3.0 have it

    # These expose fields of the parts under the names with which they were released.
    partition = property(attrgetter("sampling.partition"))
    cell_values = property(attrgetter("sampling.cell_values"))
    masks = property(attrgetter("sampling.masks"))
    scores = property(attrgetter("sampling.scores"))
    factors = property(attrgetter("sampling.factors"))
    bandwidth = property(attrgetter("sampling.bandwidth"))
    threshold = property(attrgetter("regions.threshold"))

    def __post_init__(self) -> None:
        # The targets of one call share arrays, so a write would change them all.
        for value in _flat_fields(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def saliency(self) -> np.ndarray:
        """The map as float32 (height, width) of the original image, enlarged on each access."""
        return resize_map(self.heat, self.image_size)

    @property
    def sentence(self) -> str:
        """What was found, in plain words. `print` shows it too."""
        return sentence(self.scene())

    @property
    def alone(self) -> float | None:
        """The confidence with the box's surroundings hidden: the median over the fills tested.

        It is None for a classifier, a box that is not detected or that fills the image, and a
        method that doesn't test it.
        """
        confidences = self.context.alone_confidences
        return float(np.median(confidences)) if confidences else None

    @property
    def cues(self) -> list[Cue]:
        """Small regions outside the box, each of which ends the detection when it is hidden."""
        cues = []
        for cue in self.context.stored_cues:
            mask, xyxy = cue.mask(self.image_size), np.tile(self.image_size, 2) * cue.xyxy
            becomes = cue.becomes[0] or None if len(cue.becomes) == 1 else None
            cues.append(
                Cue(mask, float(mask.mean()), cue.confidence, tuple(xyxy.tolist()), becomes)
            )
        return cues

    @property
    def keeps(self) -> Region | None:
        """A region that keeps the detection when shown alone, under every fill tested."""
        return self._region(self.regions.kept, self.regions.kept_confidence)

    @property
    def ends(self) -> Region | None:
        """A region whose removal ends the detection, under every fill tested."""
        return self._region(self.regions.removed, self.regions.removed_confidence)

    @property
    def signs(self) -> np.ndarray:
        """Return 1 for each cell whose showing supports the target, and -1 if it suppresses it."""
        return np.sign(self._evidence.effects).astype(int)

    @property
    def p_values(self) -> np.ndarray:
        """Each cell's p-value: the chance of so large an index if the cell had no effect."""
        return self._evidence.p_values.copy()

    @property
    def significant(self) -> np.ndarray:
        """Which cells stand out at a false-discovery rate of 5%."""
        return self._evidence.significant.copy()

    @property
    def stability(self) -> float | None:
        """The correlation to expect with another seed's map: 0 for noise, and 1 at best.

        It is None for `hsic-search`, whose map does not come from its sampled passes, and for an
        `hsic-parts` map with too few passes to compare two halves.
        """
        if self.hidden.parts_before:
            return self.hidden.parts_stability
        if self.regions.threshold is not None:
            return self.search_stability
        evidence = self._evidence
        return significance.split_half_stability(
            evidence.masks, evidence.scores, evidence.bandwidth
        )

    def interactions(self, top: int = 5) -> list[Interaction]:
        """Return the pairs of cells with the strongest joint effect, without running the model.

        A purely additive score has some joint dependence too, so this is not proof of synergy.

        Args:
            top: How many pairs to return.

        Returns:
            The pairs, strongest first.
        """
        top = check_count("top", top, 0)
        evidence = self._evidence
        partition = Partition(self.partition)
        first, second = np.triu_indices(evidence.dependence.cells, 1)
        is_balanced = abs(evidence.masks.mean() - 0.5) <= 1 / len(evidence.masks)
        values = evidence.dependence.interactions(centred=not is_balanced)[first, second]
        p_values = evidence.null.pair_p_values(values)
        significant = significance.pair_discoveries(p_values)
        strongest = []
        for pair in np.argsort(-values, kind="stable")[: min(top, np.count_nonzero(values))]:
            i, j = int(first[pair]), int(second[pair])
            interaction = Interaction(
                cells=(i, j),
                value=float(values[pair]),
                xyxy=(partition.bounds(i, self.image_size), partition.bounds(j, self.image_size)),
                p_value=float(p_values[pair]),
                significant=bool(significant[pair]),
            )
            strongest.append(interaction)
        return strongest

    def group_index(self, cells: Sequence[int]) -> float:
        """Return the HSIC index of up to 8 cells taken together, without running the model."""
        return self._evidence.dependence.group(cells)

    def plot(self, path: PathLike | None = None, *, interactions: int = 3) -> "SavableFigure":
        """Draw the explanation as a figure.

        Args:
            path: A .png, .jpg, .pdf or .svg file to save the figure to.
            interactions: The most pairs of cells to draw. Only significant pairs are drawn.

        Returns:
            A matplotlib figure, which shows in a notebook.
        """
        from detexplain.viz.figure import draw_scene

        figure = draw_scene(self.scene(interactions))
        if path is not None:
            figure.write(path)
        return figure

    def scene(self, interactions: int = 0, *, signed: bool = False) -> Scene:
        """Return the data that figures and report pages draw for this explanation.

        It includes up to `interactions` significant pairs of cells. `signed` forces a signed map.
        """
        context, status, heat = self.context, self.status, self.heat
        pairs = []
        has_box = self.class_term != "probability"
        size = size_of(heat)
        signed = signed or bool(self.target.versus) or heat.min() < -0.1 * abs(heat.max())
        miss = None
        if status.is_missed:
            confidences = status.detected_confidence or 0, status.detection_threshold
            other = status.other_label, status.other_confidence
            if not status.other_label and status.runner_up is not None:
                other = status.runner_up, status.runner_up_confidence
            miss = UndetectedBox(*confidences, *other, knows_rivals=status.runner_up is not None)
        # A box that is not detected has no detection for a region to keep or lose.
        regions = Regions() if miss else self.regions
        suppressing = self.regions.suppressing
        parts = self._scene_parts()
        if self.bandwidth is not None:
            if interactions:
                pairs = [pair.xyxy for pair in self.interactions(interactions) if pair.significant]
            if self.regions.threshold is None and not parts:
                cells = self.significant & (self.signs < 0)
                if cells.any():
                    suppressing = Partition(self.partition).paint(cells).view(bool)
        if parts:
            signed = bool(self.target.versus or (miss and has_box))
            heat = heat if signed else np.maximum(heat, 0)
            # Scaled to its peak, noise would look like a map.
            if NOISE in self.warnings or (miss and max(parts.before + parts.after) < _FAINT):
                heat = np.zeros_like(heat)
        elif miss and self._is_faint:
            heat, suppressing, pairs = np.zeros_like(heat), None, []
        elif miss and miss.confidence < _FAINT and not signed:
            heat, pairs = np.zeros_like(heat), []  # scaled to its peak, noise would look like a map
        elif signed and self.bandwidth is not None:
            heat = self._beyond_chance()
        fills = regions.fills or (self.fill,)
        scale = np.tile(self.image_size, 2)
        small_print = f"Model {self.model}, method {self.method}, seed {self.seed}. "
        small_print += (
            f"The model was run {self.passes:,} times, with {self.fill} over hidden pixels."
        )
        if parts and parts.fills:
            drawn = " are drawn grey, but" if parts.matter else ""
            small_print += (
                f" The strongest parts{drawn} were tested with {fill_names(parts.fills)}, and the "
                "smallest change is given."
            )
        elif regions.threshold is not None:
            small_print += (
                f" Regions were tested with {fill_names(fills)}, at a threshold of "
                f"{regions.threshold:.2g}."
            )
        return Scene(
            photo=self.preview,
            closeup=None if self.closeup is None else (self.closeup, self.closeup_xyxy),
            image_size=self.image_size,
            target=self.target,
            has_box=has_box,
            miss=miss,
            confidence=self.target.confidence or status.detected_confidence,
            threshold=status.detection_threshold,
            heat=heat,
            signed=signed,
            alone=context.alone_confidences,
            alone_becomes=context.alone_becomes,
            surroundings=context.surroundings(size),
            cues=[
                SceneCue((scale * cue.xyxy).tolist(), cue.mask(size), cue.becomes)
                for cue in context.stored_cues
            ],
            cues_searched=context.cues_searched,
            searched=regions.threshold is not None,
            fills=fills,
            kept=regions.kept,
            removed=regions.removed,
            suppressing=None if signed else suppressing,
            pairs=pairs,
            parts=parts,
            small_print=small_print,
            warnings=self.warnings,
        )

    def _scene_parts(self) -> SceneParts | None:
        """Return the test of the strongest parts, or None for a method that makes none."""
        hidden = self.hidden
        if not hidden.parts_before:
            return None
        return SceneParts(
            mask=hidden.parts,
            share=hidden.parts_share,
            fills=hidden.parts_fills,
            before=hidden.parts_before,
            after=hidden.parts_after,
            weakest_after=hidden.weakest_after,
            matter=hidden.parts_matter,
        )

    def _beyond_chance(self) -> np.ndarray:
        """Return the map, set to 0 outside the cells that pass a Bonferroni test at 5%.

        Chance alone then colours a cell in at most one map out of twenty.
        """
        cells = self.p_values * len(self.p_values) <= significance.FALSE_DISCOVERY_RATE
        if self.heat.size == len(cells):
            return self.heat * cells.reshape(self.heat.shape)
        return self.heat * Partition(self.partition).paint(cells)

    @property
    def _is_faint(self) -> bool:
        """Whether the score stayed near 0 under every mask, so the map is only rounding noise."""
        scores = [self.score] if self.scores is None else [self.score, *self.scores]
        return bool(np.abs(scores).max() < _FAINT)

    def save(self, path: PathLike) -> None:
        """Write a .npz file that `load_explanation` reads."""
        header, arrays = pack(self)
        stamp = {"format": "detexplain explanation", "version": FORMAT_VERSION}
        write_archive(path, stamp | header, arrays)

    @cached_property
    def _evidence(self) -> CellStatistics:
        if self.bandwidth is None:
            raise InputError(f"This needs an HSIC method, not {self.method!r}.")
        return CellStatistics(self.masks, self.scores, self.bandwidth)

    def _region(self, mask: np.ndarray | None, confidence: float) -> Region | None:
        """Enlarge a stored mask to a `Region` of the original image. No mask gives None."""
        if mask is None:
            return None
        enlarged = cv2.resize(
            mask.view(np.uint8), self.image_size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        return Region(enlarged.view(bool), float(mask.mean()), confidence)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def __str__(self) -> str:
        return self.sentence

    def __repr__(self) -> str:
        return (
            f"<Explanation of {self.target.label!r}: score {self.score:.2f}, "
            f"{self.method}, {self.passes} passes>"
        )


def _flat_fields(explanation: Explanation) -> dict[str, Any]:
    """Return the fields of an explanation and of its parts in one flat dict, as they are stored."""
    values = {entry.name: getattr(explanation, entry.name) for entry in fields(explanation)}
    for part in _PARTS:
        values |= vars(values.pop(part))
    return values


def pack(explanation: Explanation) -> tuple[Json, dict[str, np.ndarray]]:
    """Split an explanation into JSON values and named arrays, for storing."""
    values = _flat_fields(explanation)
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    header = {name: value for name, value in values.items() if name not in arrays}
    return header | {"target": asdict(explanation.target)}, arrays


def unpack(header: Json, arrays: Mapping[str, np.ndarray]) -> Explanation:
    """Rebuild an explanation from what `pack` returned. Fields that are absent get defaults."""
    stored = {key: tuple(v) if isinstance(v, list) else v for key, v in header.items()}
    stored |= dict(arrays) | {"target": Target(**header["target"])}
    stored["stored_cues"] = tuple(
        StoredCue(tuple(xyxy), tuple(spared), confidence, tuple(becomes))
        for xyxy, spared, confidence, becomes in header.get("stored_cues", ())
    )

    def build(kind: Any) -> Any:
        return kind(**{f.name: stored[f.name] for f in fields(kind) if f.name in stored})

    stored |= {name: build(part) for name, part in _PARTS.items()}
    return build(Explanation)


def load_explanation(path: PathLike) -> Explanation:
    """Read an explanation from a file that `Explanation.save` wrote.

    Args:
        path: A .npz file, from this release or an earlier one.

    Returns:
        The explanation. It plots without the model or the image.

    Examples:
        >>> model = dx.load_model("yolov4-tiny")
        >>> dx.explain(model, "street.jpg", top=1)[0].save("first.npz")
        >>> dx.load_explanation("first.npz").method
        'hsic-parts'
    """
    with read_archive(path, "explanation", FORMAT_VERSION) as (header, arrays):
        return unpack(header, arrays)
