"""Views of an image: an edit such as a zoom or a turn, and then a small random shift."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from detexplain.core.boxes import Corners, clipped
from detexplain.core.frame import Frame, Size, shrink, size_of
from detexplain.perturb.fills import large_fill

_SHIFT = 0.02  # of the image's sides
_SCALE = 0.03
_LONGEST_VIEW = 1280  # unless the model takes more
_LONGEST_SOURCE = 2560  # so that a zoom still finds detail in a large photo
_GREY = (128, 128, 128)


@dataclass(frozen=True)
class Patch:
    """A rectangle of the original image, less any part that it spares."""

    xyxy: Corners
    spared: Corners | None = None


@dataclass(frozen=True, kw_only=True)
class Edit:
    """By default it changes nothing."""

    zoom: float = 1.0  # about the box that is studied. Under 1 it shrinks the image
    widen: float = 1.0  # the zoom across, against that down
    turns: int = 0  # quarter turns, clockwise
    levels: tuple[float, float] = (0, 255)  # the values that become black and white
    gamma: float = 1.0
    hidden: tuple[Patch, ...] = ()
    fill: str = "blur"


@dataclass(frozen=True)
class Jitter:
    shift: tuple[float, float] = (0, 0)
    scale: float = 1.0
    mirror: bool = False


def fresh_jitters(rng: np.random.Generator, count: int) -> list[Jitter]:
    """Every other one is mirrored, so that even two of them see both sides."""
    return [
        Jitter(
            tuple(rng.uniform(-_SHIFT, _SHIFT, 2)), 1 + rng.uniform(-_SCALE, _SCALE), index % 2 == 1
        )
        for index in range(count)
    ]


def hidden_mask(patches: Sequence[Patch], image_size: Size, size: Size) -> np.ndarray:
    """The pixels that patches cover, at a resolution of `size`."""
    scale, mask = np.tile(np.divide(size, image_size), 2), np.zeros(size[::-1], bool)

    def window(xyxy: Corners) -> tuple[slice, slice]:
        x0, y0, x1, y1 = clipped(np.rint(scale * xyxy), size).astype(int)
        return slice(y0, y1), slice(x0, x1)

    for patch in patches:
        covered = np.zeros_like(mask)
        covered[window(patch.xyxy)] = True
        if patch.spared:
            covered[window(patch.spared)] = False
        mask |= covered
    return mask


class Viewer:
    """Renders views of one image, for the study of one box in it."""

    def __init__(
        self, pixels: np.ndarray, box: Corners, prepare: Callable[[np.ndarray], Frame]
    ) -> None:
        self.image_size, self.box, self.prepare = size_of(pixels), box, prepare
        longest = max(_LONGEST_VIEW, *prepare(pixels).size)
        self.source = shrink(pixels, max(_LONGEST_SOURCE, longest))
        self._scale = min(1, longest / max(self.image_size))
        self._fills: dict[str, np.ndarray] = {}

    def render(self, edit: Edit, jitter: Jitter) -> tuple[np.ndarray, np.ndarray]:
        """A view, and the 3x3 matrix from the original image's coordinates to its own."""
        matrix, size = self._geometry(edit, jitter)
        from_source = _scaling(*np.divide(self.image_size, size_of(self.source)))
        # OpenCV counts from a pixel's centre, and boxes from its corner.
        warp = _shift(-0.5, -0.5) @ matrix @ from_source @ _shift(0.5, 0.5)
        border = cv2.BORDER_CONSTANT if edit.zoom < 1 else cv2.BORDER_REPLICATE
        view = cv2.warpAffine(
            self._covered(edit), warp[:2], size, borderMode=border, borderValue=_GREY
        )
        if (edit.levels, edit.gamma) != (Edit.levels, Edit.gamma):
            levels = np.interp(np.arange(256), edit.levels, (0, 1)) ** edit.gamma
            view = cv2.LUT(view, np.rint(255 * levels).astype(np.uint8))
        return view, matrix

    def window(self, edit: Edit) -> np.ndarray:
        """The part of the original image that a zoom shows."""
        size, box = np.array(self.image_size, float), np.array(self.box)
        sides = size / (edit.zoom * np.array([edit.widen, 1]))
        spare = size - sides
        start = np.clip((box[:2] + box[2:] - sides) / 2, np.minimum(spare, 0), np.maximum(spare, 0))
        return np.concatenate([start, start + sides])

    def _covered(self, edit: Edit) -> np.ndarray:
        if not edit.hidden:
            return self.source
        if edit.fill not in self._fills:
            self._fills[edit.fill] = large_fill(edit.fill, self.source)
        mask = hidden_mask(edit.hidden, self.image_size, size_of(self.source))
        return cv2.copyTo(self._fills[edit.fill], mask.view(np.uint8), self.source.copy())

    def _geometry(self, edit: Edit, jitter: Jitter) -> tuple[np.ndarray, Size]:
        window = self.window(edit)
        size = np.maximum(np.rint(self._scale * np.array(self.image_size)), 1)
        # About the centre, where turns, mirrors and scales are plain matrices.
        matrix = _scaling(*size / (window[2:] - window[:2])) @ _shift(
            *-(window[:2] + window[2:]) / 2
        )
        for _ in range(edit.turns):
            matrix, size = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) @ matrix, size[::-1]
        matrix = _scaling(-jitter.scale if jitter.mirror else jitter.scale, jitter.scale) @ matrix
        return _shift(*size * np.add(0.5, jitter.shift)) @ matrix, (int(size[0]), int(size[1]))


def transform_boxes(matrix: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    points = xyxy.reshape(-1, 2, 2) @ matrix[:2, :2].T + matrix[:2, 2]
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


class Views:
    """A `Perturbation`: one view for each pair of an edit and a jitter."""

    def __init__(self, viewer: Viewer, pairs: Sequence[tuple[Edit, Jitter]]) -> None:
        self._viewer, self._pairs = viewer, pairs
        self._placed: dict[int, tuple[np.ndarray, Frame]] = {}

    def __len__(self) -> int:
        return len(self._pairs)

    def pixels(self, indices: range) -> list[np.ndarray]:
        return [self.frame(index).pixels for index in indices]

    def frame(self, index: int) -> Frame:
        return self._place(index)[1]

    def move(self, index: int, xyxy: np.ndarray) -> np.ndarray:
        """Boxes are cut at the view's edge, as a labeller would draw them."""
        matrix, frame = self._place(index)
        return frame.to_input(clipped(transform_boxes(matrix, xyxy), frame.image_size))

    def _place(self, index: int) -> tuple[np.ndarray, Frame]:
        if index not in self._placed:
            view, matrix = self._viewer.render(*self._pairs[index])
            self._placed[index] = matrix, self._viewer.prepare(view)
        return self._placed[index]


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _scaling(x: float, y: float) -> np.ndarray:
    return np.diag([x, y, 1.0])
