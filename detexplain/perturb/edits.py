"""Edits with a strength, and swaps. Places are fractions of the picture, so any size serves."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from detexplain.core.boxes import Corners, clipped
from detexplain.core.frame import Frame, shrink, size_of
from detexplain.perturb.adjustments import ADJUSTMENTS
from detexplain.perturb.fills import large_fill
from detexplain.perturb.views import Patch, hidden_mask

WHOLE: Corners = (0.0, 0.0, 1.0, 1.0)
MEDIAN = "median"  # a fill that, unlike a blur, leaves no smear of a small bright mark
_PADDING = (114, 114, 114)


class Step(Protocol):
    """Its repr says all that it does, and so serves as a key."""

    def apply(self, picture: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Adjust:
    name: str  # among ADJUSTMENTS
    strength: float

    def apply(self, picture: np.ndarray) -> np.ndarray:
        return np.rint(ADJUSTMENTS[self.name](picture, self.strength)).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Move:
    """Scales and turns about a point, and then shifts."""

    shift: tuple[float, float] = (0.0, 0.0)
    scale: float = 1.0
    degrees: float = 0.0
    about: tuple[float, float] = (0.5, 0.5)

    def matrix(self, size: tuple[int, int]) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D(
            np.multiply(self.about, size).tolist(), self.degrees, self.scale
        )
        matrix[:, 2] += np.multiply(self.shift, size)
        return matrix

    def apply(self, picture: np.ndarray) -> np.ndarray:
        size = size_of(picture)
        if self.scale < 0.9:  # or fine detail would alias
            picture = cv2.GaussianBlur(picture, (0, 0), 0.4 * (self.scale**-2 - 1) ** 0.5)
        return cv2.warpAffine(picture, self.matrix(size), size, borderValue=_PADDING)

    def boxes(self, xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """In pixels. A turned box is that of its ellipse: objects seldom fill their corners."""
        matrix = self.matrix(size)
        centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
        halves = np.sqrt(((xyxy[:, 2:] - xyxy[:, :2]) / 2) ** 2 @ (matrix[:, :2] ** 2).T)
        return np.hstack([centres - halves, centres + halves])


def nudge(rng: np.random.Generator) -> Move:
    """Too small to matter to anything but a near-tie."""
    x, y, scale = rng.uniform(-0.015, 0.015, 3).round(4).tolist()
    return Move((x, y), 1 + scale)


@dataclass(frozen=True)
class Hide:
    patches: tuple[Patch, ...]
    fill: str

    def apply(self, picture: np.ndarray) -> np.ndarray:
        if self.fill == MEDIAN:
            fill = cv2.resize(cv2.medianBlur(shrink(picture, 64), 21), size_of(picture))
        else:
            fill = large_fill(self.fill, picture)
        mask = hidden_mask(self.patches, (1, 1), size_of(picture))
        return cv2.copyTo(fill, mask.view(np.uint8), picture.copy())


@dataclass(frozen=True)
class Paint:
    """Each stroke has a width, in the picture's longer side, and its points."""

    strokes: Sequence[tuple[float, Sequence[tuple[float, float]]]]
    fill: str

    def apply(self, picture: np.ndarray) -> np.ndarray:
        size, mask = size_of(picture), np.zeros(picture.shape[:2], np.uint8)
        for width, points in self.strokes:
            line = np.rint(np.multiply([points[0], *points], size)).astype(np.int32)
            cv2.polylines(mask, [line], False, 1, max(round(width * max(size)), 1))
        return cv2.copyTo(large_fill(self.fill, picture), mask, picture.copy())


@dataclass(frozen=True, repr=False, eq=False)
class Paste:
    """Pixels of another picture, resized into a box, except where they would cover `spared`."""

    pixels: np.ndarray
    into: Corners
    spared: tuple[Corners, ...] = ()

    def apply(self, picture: np.ndarray) -> np.ndarray:
        size, pasted = size_of(picture), picture.copy()
        place = cut_out(pasted, self.into)
        shrinks = place.size < self.pixels.size
        place[:] = cv2.resize(
            self.pixels,
            size_of(place),
            interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR,
        )
        spared = hidden_mask([Patch(box) for box in self.spared], (1, 1), size)
        return cv2.copyTo(picture, spared.view(np.uint8), pasted)

    def __repr__(self) -> str:
        content = hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()[:16]
        return f"Paste({content}, {self.into}, {self.spared})"


def cut_out(picture: np.ndarray, xyxy: Sequence[float]) -> np.ndarray:
    """A view of at least one pixel."""
    size = size_of(picture)
    x0, y0, x1, y1 = clipped(np.rint(np.tile(size, 2) * xyxy), size).astype(int)
    x0, y0 = min(x0, size[0] - 1), min(y0, size[1] - 1)
    return picture[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]


def edited(picture: np.ndarray, steps: Sequence[Step]) -> np.ndarray:
    for step in steps:
        picture = step.apply(picture)
    return picture


def moved_boxes(xyxy: np.ndarray, size: tuple[int, int], steps: Sequence[Step]) -> np.ndarray:
    """In pixels. They may then cross the picture's edge."""
    for step in steps:
        xyxy = step.boxes(xyxy, size) if isinstance(step, Move) else xyxy
    return xyxy


class Edits:
    """A `Perturbation`: one copy of a picture for each series of steps."""

    def __init__(
        self,
        picture: np.ndarray,
        series: Sequence[Sequence[Step]],
        prepare: Callable[[np.ndarray], Frame],
    ) -> None:
        self._picture, self._series, self._prepare = picture, series, prepare
        self._frame = prepare(picture)  # no step changes the picture's size

    def __len__(self) -> int:
        return len(self._series)

    def pixels(self, indices: range) -> list[np.ndarray]:
        return [self._prepare(edited(self._picture, self._series[i])).pixels for i in indices]

    def frame(self, index: int) -> Frame:
        return self._frame

    def move(self, index: int, xyxy: np.ndarray) -> np.ndarray:
        size = size_of(self._picture)
        return self._frame.to_input(clipped(moved_boxes(xyxy, size, self._series[index]), size))
