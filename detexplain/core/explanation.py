"""The result of explaining one target, and its stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from detexplain.core.archive import Json, read_archive, write_archive
from detexplain.core.detections import Target
from detexplain.core.errors import InputError, check_count
from detexplain.core.files import PathLike
from detexplain.core.frame import Size
from detexplain.core.hsic import Dependence
from detexplain.core.images import resize_map
from detexplain.core.partition import Partition

if TYPE_CHECKING:
    from detexplain.core.figure import Picture

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Interaction:
    """Two cells, their boxes in the original image, and HSIC_ij - HSIC_i - HSIC_j."""

    cells: tuple[int, int]
    value: float
    xyxy: tuple[tuple[float, ...], tuple[float, ...]]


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

    def interactions(self, top: int = 5) -> list[Interaction]:
        """The `top` pairs of cells on which the score depends most jointly. Costs no pass.

        A purely additive score has some joint dependence too, so this is not proof of synergy.
        """
        top = check_count("top", top, 0)
        dependence, partition = self._sample()
        first, second = np.triu_indices(dependence.cells, 1)
        values = dependence.interactions()[first, second]
        strongest = []
        for pair in np.argsort(-values, kind="stable")[: min(top, np.count_nonzero(values))]:
            i, j = int(first[pair]), int(second[pair])
            boxes = partition.bounds(i, self.image_size), partition.bounds(j, self.image_size)
            strongest.append(Interaction((i, j), float(values[pair]), boxes))
        return strongest

    def group_index(self, cells: Sequence[int]) -> float:
        """The HSIC index of up to 8 cells taken together. Costs no pass."""
        return self._sample()[0].group(cells)

    def plot(self, path: PathLike | None = None, *, interactions: int = 3) -> "Picture":
        """A matplotlib figure, which shows in a notebook and is also saved to `path` if given."""
        from detexplain.core.figure import draw_explanation

        figure = draw_explanation(
            self, [] if self.bandwidth is None else self.interactions(interactions)
        )
        if path is not None:
            figure.write(path)
        return figure

    def save(self, path: PathLike) -> None:
        """Write a .npz file that `load_explanation` reads."""
        header, arrays = pack(self)
        stamp = {"format": "detexplain explanation", "version": FORMAT_VERSION}
        write_archive(path, stamp | header, arrays)

    def _sample(self) -> tuple[Dependence, Partition]:
        masks, scores, labels = self.masks, self.scores, self.partition
        if self.bandwidth is None or masks is None or scores is None or labels is None:
            raise InputError(f"Interactions and groups need an HSIC method, not {self.method!r}.")
        return Dependence(masks, scores, self.bandwidth), Partition(labels)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def __repr__(self) -> str:
        return (
            f"<Explanation of {self.target.label!r}: score {self.score:.2f}, "
            f"{self.method}, {self.passes} passes>"
        )


def pack(explanation: Explanation) -> tuple[Json, dict[str, np.ndarray]]:
    """An explanation as JSON values and named arrays."""
    values = {field.name: getattr(explanation, field.name) for field in fields(explanation)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    header = {name: value for name, value in values.items() if name not in arrays}
    return header | {"target": asdict(explanation.target)}, arrays


def unpack(header: Json, arrays: Mapping[str, np.ndarray]) -> Explanation:
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(Explanation)):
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
