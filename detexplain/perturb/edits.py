"""Edits: each one changes a picture, and moves the boxes in it along with their pixels.

Boxes and places are fractions of the picture, so an edit fits that picture at any size.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from detexplain.core.boxes import Corners
from detexplain.core.frame import Size, shrink, size_of
from detexplain.perturb.adjustments import ADJUSTMENTS
from detexplain.perturb.fills import large_fill
from detexplain.perturb.patches import Patch, cut_out, hidden_mask

MEDIAN = "median"  # a fill that, unlike a blur, leaves no smear of a small bright mark
JITTER = 0.015  # the largest shift, as a share of the picture's side, and change of scale
_PADDING = (114, 114, 114)


class Edit:
    """A change to a picture. Its repr keys stored results, so it must describe the whole edit."""

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """Return the edited copy of a uint8 RGB picture."""
        raise NotImplementedError

    def move(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        """Return where rows of boxes lie after the edit, in a picture that had this size."""
        return boxes

    def size_after(self, size: Size) -> Size:
        """Return the size that a picture of this size has after the edit."""
        return size


@dataclass(frozen=True)
class Adjust(Edit):
    """Changes the light, colour or detail of the whole picture."""

    name: str  # a key of ADJUSTMENTS
    strength: float

    def apply(self, picture: np.ndarray) -> np.ndarray:
        values = ADJUSTMENTS[self.name](picture, self.strength)
        return np.rint(values).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Levels(Edit):
    """Stretches the levels from `black` to `white` over the full range, then applies a gamma."""

    black: float = 0
    white: float = 255
    gamma: float = 1

    def apply(self, picture: np.ndarray) -> np.ndarray:
        levels = np.interp(np.arange(256), (self.black, self.white), (0, 1)) ** self.gamma
        return cv2.LUT(picture, np.rint(255 * levels).astype(np.uint8))


@dataclass(frozen=True)
class Brighten(Edit):
    """Corrects an underexposed picture by as much as it needs. A well-lit one hardly changes."""

    def apply(self, picture: np.ndarray) -> np.ndarray:
        sample = picture[::4, ::4]
        white = max(float(np.percentile(sample, 99.5)), 1)
        mean = np.clip(sample.mean() / white, 0.01, 0.4)
        return Levels(0, white, max(float(np.log(0.4) / np.log(mean)), 0.4)).apply(picture)


@dataclass(frozen=True)
class Move(Edit):
    """Scales and rotates the picture about a point, and then shifts it."""

    shift: tuple[float, float] = (0.0, 0.0)
    scale: float = 1.0
    degrees: float = 0.0  # counter-clockwise
    about: tuple[float, float] = (0.5, 0.5)
    repeats_edge: bool = False  # whether uncovered pixels repeat the edge instead of being grey

    def matrix(self, size: Size) -> np.ndarray:
        """Return the 2x3 matrix that moves a point in the pixels of a picture of this size."""
        centre = np.multiply(self.about, size).tolist()
        matrix = cv2.getRotationMatrix2D(centre, self.degrees, self.scale)
        matrix[:, 2] += np.multiply(self.shift, size)
        return matrix

    def apply(self, picture: np.ndarray) -> np.ndarray:
        size = size_of(picture)
        if self.scale < 0.9:  # without this blur, fine detail would alias
            picture = cv2.GaussianBlur(picture, (0, 0), 0.4 * (self.scale**-2 - 1) ** 0.5)
        matrix = self.matrix(size)
        # OpenCV counts from a pixel's centre, and boxes count from its corner.
        matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
        border = cv2.BORDER_REPLICATE if self.repeats_edge else cv2.BORDER_CONSTANT
        return cv2.warpAffine(picture, matrix, size, borderMode=border, borderValue=_PADDING)

    def move(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        matrix = self.matrix(size)
        pixels = boxes * np.tile(size, 2)
        centres = (pixels[:, :2] + pixels[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
        # A rotated box is drawn around its ellipse, since objects seldom fill their corners.
        halves = np.sqrt(((pixels[:, 2:] - pixels[:, :2]) / 2) ** 2 @ (matrix[:, :2] ** 2).T)
        return np.hstack([centres - halves, centres + halves]) / np.tile(size, 2)


def jitter(rng: np.random.Generator) -> Move:
    """Return a random shift and change of scale of up to 1.5%.

    So small a change flips only a borderline outcome, which tells real effects from chance ones.
    """
    x, y, scale = rng.uniform(-JITTER, JITTER, 3).round(4).tolist()
    return Move((x, y), 1 + scale, repeats_edge=True)


def zoom_window(box: Corners, factor: float) -> np.ndarray:
    """Return the part of the picture that a zoom shows: around the box, but within the edges."""
    side = 1 / factor
    start = (np.add(box[:2], box[2:]) - side) / 2
    start = start.clip(min(1 - side, 0), max(1 - side, 0))
    return np.concatenate([start, start + side])


def zoom(box: Corners, factor: float) -> Move:
    """Return the edit that zooms in on a box, or zooms out for a factor under 1."""
    x, y = (-factor * zoom_window(box, factor)[:2]).round(5).tolist()
    return Move((x, y), factor, about=(0.0, 0.0), repeats_edge=factor > 1)


@dataclass(frozen=True)
class Turn(Edit):
    """Rotates the whole picture clockwise by quarter turns, without cropping it."""

    quarters: int

    def apply(self, picture: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(picture, -self.quarters))

    def move(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        for _ in range(self.quarters % 4):
            x0, y0, x1, y1 = boxes.T
            boxes = np.column_stack([1 - y1, x0, 1 - y0, x1])
        return boxes

    def size_after(self, size: Size) -> Size:
        return size[::-1] if self.quarters % 2 else size


@dataclass(frozen=True)
class Pad(Edit):
    """Adds grey to two sides of the picture, until its width is `aspect` times its height."""

    aspect: float

    def apply(self, picture: np.ndarray) -> np.ndarray:
        x, y = self._margins(size_of(picture))
        return cv2.copyMakeBorder(picture, y, y, x, x, cv2.BORDER_CONSTANT, value=_PADDING)

    def move(self, boxes: np.ndarray, size: Size) -> np.ndarray:
        pixels = boxes * np.tile(size, 2) + np.tile(self._margins(size), 2)
        return np.asarray(pixels / np.tile(self.size_after(size), 2))

    def size_after(self, size: Size) -> Size:
        x, y = self._margins(size)
        return size[0] + 2 * x, size[1] + 2 * y

    def _margins(self, size: Size) -> tuple[int, int]:
        width, height = size
        return max(round((self.aspect * height - width) / 2), 0), max(
            round((width / self.aspect - height) / 2), 0
        )


def _filled(picture: np.ndarray, mask: np.ndarray, fill: str) -> np.ndarray:
    """Return a copy of the picture with a fill in place of the mask's pixels."""
    if fill == MEDIAN:
        pixels = cv2.resize(cv2.medianBlur(shrink(picture, 64), 21), size_of(picture))
    else:
        pixels = large_fill(fill, picture)
    return cv2.copyTo(pixels, mask.view(np.uint8), picture.copy())


def _fingerprint(values: np.ndarray) -> str:
    """Return an array's shape and a short hash of its values, for use in a repr."""
    return f"{values.shape} {hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()[:16]}"


@dataclass(frozen=True)
class Hide(Edit):
    """Hides rectangles under a fill."""

    patches: tuple[Patch, ...]
    fill: str

    def apply(self, picture: np.ndarray) -> np.ndarray:
        return _filled(picture, hidden_mask(self.patches, size_of(picture)), self.fill)


@dataclass(frozen=True, repr=False, eq=False)
class HideMask(Edit):
    """Hides a region of any shape under a fill. The boolean mask is stretched over the picture."""

    mask: np.ndarray
    fill: str

    def apply(self, picture: np.ndarray) -> np.ndarray:
        mask = cv2.resize(
            self.mask.astype(np.uint8), size_of(picture), interpolation=cv2.INTER_NEAREST_EXACT
        )
        return _filled(picture, mask, self.fill)

    def __repr__(self) -> str:
        return f"HideMask({_fingerprint(self.mask)}, {self.fill})"


@dataclass(frozen=True)
class Paint(Edit):
    """Hides brush strokes under a fill. A stroke's width is a share of the longer side."""

    strokes: Sequence[tuple[float, Sequence[tuple[float, float]]]]  # each width and its points
    fill: str

    def apply(self, picture: np.ndarray) -> np.ndarray:
        size = size_of(picture)
        mask = np.zeros(picture.shape[:2], np.uint8)
        for width, points in self.strokes:
            line = np.rint(np.multiply([points[0], *points], size)).astype(np.int32)
            cv2.polylines(mask, [line], False, 1, max(round(width * max(size)), 1))
        return _filled(picture, mask, self.fill)


@dataclass(frozen=True, repr=False, eq=False)
class Paste(Edit):
    """Resizes pixels of another picture into a box, except where they would cover `spared`."""

    pixels: np.ndarray
    into: Corners
    spared: tuple[Corners, ...] = ()

    def apply(self, picture: np.ndarray) -> np.ndarray:
        pasted = picture.copy()
        place = cut_out(pasted, self.into)
        interpolation = cv2.INTER_AREA if place.size < self.pixels.size else cv2.INTER_LINEAR
        place[:] = cv2.resize(self.pixels, size_of(place), interpolation=interpolation)
        spared = hidden_mask([Patch(box) for box in self.spared], size_of(picture))
        return cv2.copyTo(picture, spared.view(np.uint8), pasted)

    def __repr__(self) -> str:
        return f"Paste({_fingerprint(self.pixels)}, {self.into}, {self.spared})"


def edited(picture: np.ndarray, edits: Sequence[Edit]) -> np.ndarray:
    """Apply the edits to a picture, in order."""
    for edit in edits:
        picture = edit.apply(picture)
    return picture


def moved_boxes(boxes: np.ndarray, size: Size, edits: Sequence[Edit]) -> np.ndarray:
    """Return where rows of boxes lie after the edits. They may then cross the picture's edge."""
    for edit in edits:
        boxes = edit.move(boxes, size)
        size = edit.size_after(size)
    return boxes
