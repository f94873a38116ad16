"""Sorts objects into slices by size, shape and light. The slices depend on no model."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from detexplain.core.boxes import SIZE_LIMITS, SIZES, clipped, iou, size_name
from detexplain.core.frame import Size, shrink, size_of
from detexplain.data.dataset import TrueBox

# A larger photo is measured as if shrunk to this side, which is COCO's. Models shrink it too, so
# its own pixels would make every object large and blurred.
REFERENCE_SIDE = 640
SIZES_IN = f"the image's pixels, at up to {REFERENCE_SIDE} a side"
DARK, BRIGHT = 60, 190  # limits on a box's mean grey level
FLAT = 25  # the limit on the standard deviation of its grey levels
_EDGE = 0.005  # a box within this share of the image's side from an edge touches it
_ELONGATED = 2.5
_CROWDED_IOU = 0.2
_BLURRED = 0.6


@dataclass(frozen=True)
class Slice:
    """Describes a slice: the property that it is based on, and its rule in words."""

    property: str
    meaning: str


SLICES = {
    "small": Slice("size", f"under {SIZE_LIMITS[0]} px"),
    "medium": Slice("size", f"{SIZE_LIMITS[0]} to {SIZE_LIMITS[1]} px"),
    "large": Slice("size", f"{SIZE_LIMITS[1]} px or more"),
    "tall": Slice("shape", f"{_ELONGATED} times as high as wide"),
    "wide": Slice("shape", f"{_ELONGATED} times as wide as high"),
    "crowded": Slice("crowding", f"IoU of {_CROWDED_IOU} with another object"),
    "cut by the edge": Slice("edge", "touches the image's edge"),
    "dark": Slice("brightness", f"mean grey level under {DARK}"),
    "bright": Slice("brightness", f"mean grey level over {BRIGHT}"),
    "low-contrast": Slice("contrast", f"grey levels' std under {FLAT}"),
    "blurred": Slice("sharpness", "little fine detail for its contrast"),
}


@dataclass(frozen=True)
class Appearance:
    """The brightness, contrast and sharpness of the pixels in one true box."""

    brightness: float  # the mean grey level
    contrast: float  # the standard deviation of the grey levels
    sharpness: float  # the standard deviation of their Laplacian, divided by the contrast


@dataclass(frozen=True)
class Traits:
    """One object's size, and the names of the slices that it belongs to."""

    side: float  # the square root of its area, in the pixels that SIZES_IN describes
    slices: tuple[str, ...]


def appearances(pixels: np.ndarray, truth: Sequence[TrueBox]) -> list[Appearance]:
    """Measure the appearance of each true box in an image."""
    grey = cv2.cvtColor(shrink(pixels, REFERENCE_SIDE), cv2.COLOR_RGB2GRAY)
    detail = cv2.Laplacian(grey, cv2.CV_32F)
    size = size_of(grey)
    measured = []
    for box in truth:
        xyxy = np.tile(np.divide(size, size_of(pixels)), 2) * box.xyxy
        x0, y0 = np.minimum(clipped(xyxy, size)[:2].astype(int), np.subtract(size, 1))
        window = slice(y0, max(round(xyxy[3]), y0 + 1)), slice(x0, max(round(xyxy[2]), x0 + 1))
        contrast = float(grey[window].std())
        sharpness = float(detail[window].std()) / max(contrast, 1)
        measured.append(Appearance(float(grey[window].mean()), contrast, sharpness))
    return measured


def traits_of(
    truth: Sequence[TrueBox], size: Size | None, looks: Sequence[Appearance] | None
) -> list[Traits]:
    """Return each true box's traits. Slices that need `size` or `looks` are omitted without it."""
    boxes = np.array([box.xyxy for box in truth]).reshape(-1, 4)
    overlaps = iou(boxes, boxes) * [not box.crowd for box in truth]
    np.fill_diagonal(overlaps, 0)
    scale = min(REFERENCE_SIDE / max(size), 1) if size else 1
    traits = []
    for index, (width, height) in enumerate((boxes[:, 2:] - boxes[:, :2]).tolist()):
        tests = {
            "tall": height >= _ELONGATED * width,
            "wide": width >= _ELONGATED * height,
            "crowded": overlaps[index].max() >= _CROWDED_IOU,
        }
        if size:
            shares = boxes[index] / np.tile(size, 2)
            tests["cut by the edge"] = shares[:2].min() < _EDGE or shares[2:].max() > 1 - _EDGE
        if looks is not None:
            tests["dark"] = looks[index].brightness < DARK
            tests["bright"] = looks[index].brightness > BRIGHT
            tests["low-contrast"] = looks[index].contrast < FLAT
            tests["blurred"] = looks[index].sharpness < _BLURRED
        side = scale * (width * height) ** 0.5
        held = (name for name, holds in tests.items() if holds)
        traits.append(Traits(side, (size_name(side), *held)))
    return traits


def slice_members(slices: Sequence[Sequence[str]]) -> dict[str, np.ndarray]:
    """Return a mask over the objects for each slice, given each object's slice names.

    Empty slices are left out. So is a slice that holds every object, unless it is a size.
    """
    members = {name: np.array([name in names for names in slices], bool) for name in SLICES}
    return {
        name: chosen
        for name, chosen in members.items()
        if chosen.any() and (name in SIZES or not chosen.all())
    }


def objects_called(name: str) -> str:
    """Return the phrase for a slice's objects, such as "small objects"."""
    return f"objects {name}" if name == "cut by the edge" else f"{name} objects"
