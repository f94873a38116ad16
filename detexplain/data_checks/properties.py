"""Measuring photo properties, such as colour cast or sharpness, that a camera or source sets.

If one class was photographed with its own camera, these properties can give that class away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from detexplain.core.boxes import Corners
from detexplain.core.frame import size_of
from detexplain.perturb.adjustments import radius
from detexplain.perturb.patches import Patch, hidden_mask

_LEAST_SURROUNDINGS = 0.15  # with a smaller share outside the boxes, the whole photo is measured


@dataclass(frozen=True)
class Direction:
    """One direction in which a property can differ, and the edit that moves a photo that way."""

    words: str  # describes photos that differ in this direction, such as "darker"
    adjustment: str
    strengths: tuple[float, ...]  # from slight to extreme


@dataclass(frozen=True)
class Property:
    """A measurable property of a photo, with the augmentation that would vary it in training."""

    name: str
    lower: Direction
    higher: Direction
    augmentation: str


def _by_factor(name: str, adjustment: str, low: str, high: str, augmentation: str) -> Property:
    """Return a property that one adjustment raises by a factor, and lowers by its inverse."""
    factors = (1.1, 1.25, 1.5, 2.0, 3.0, 5.0)
    lower = Direction(low, adjustment, tuple(1 / factor for factor in factors))
    return Property(name, lower, Direction(high, adjustment, factors), augmentation)


PROPERTIES = (
    _by_factor("blue cast", "blue", "warmer in colour", "bluer", "white balance"),
    _by_factor("green cast", "green", "more magenta", "greener", "white balance"),
    _by_factor("brightness", "brightness", "darker", "brighter", "brightness"),
    _by_factor("contrast", "contrast", "lower in contrast", "higher in contrast", "contrast"),
    _by_factor("saturation", "saturation", "paler", "more vivid", "saturation"),
    _by_factor(
        "vignette", "corners", "darker in the corners", "lighter in the corners", "vignetting"
    ),
    Property(
        "sharpness",
        Direction("more blurred", "blur", (0.1, 0.2, 0.3, 0.5, 0.8, 1.2)),
        Direction("sharper", "sharpen", (0.5, 1.0, 2.0, 4.0)),
        "blur",
    ),
    Property(
        "noise",
        Direction("smoother", "denoise", (10.0, 30.0, 80.0, 200.0)),
        Direction("noisier", "noise", (2.0, 4.0, 8.0, 14.0, 22.0, 35.0)),
        "noise",
    ),
)


def measure(picture: np.ndarray, boxes: Sequence[Corners]) -> dict[str, float]:
    """Return the logarithm of each property of a picture, by name.

    All but the vignette are measured outside the boxes, since an object's own look is no fault of
    the camera: a moth may really be orange.
    """
    around = ~hidden_mask([Patch(box) for box in boxes], size_of(picture))
    if around.mean() < _LEAST_SURROUNDINGS:
        around[:] = True
    mask = around.view(np.uint8)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)

    def mean(values: np.ndarray) -> float:
        return cv2.mean(values, mask)[0]

    red, green, blue = np.add(cv2.mean(picture, mask)[:3], 1)
    level, spread = (float(value[0, 0]) + 1 for value in cv2.meanStdDev(grey, mask=mask))
    planes = cv2.split(picture)
    chroma = np.maximum.reduce(planes) - np.minimum.reduce(planes)
    side = max(grey.shape)
    fine, middle, coarse = (
        cv2.GaussianBlur(grey.astype(np.float32), (0, 0), side * s) for s in (0.002, 0.006, 0.02)
    )
    speckle = cv2.absdiff(grey, cv2.medianBlur(grey, 3))[around]
    distance = radius(picture)
    values = {
        "blue cast": blue / red,
        "green cast": green / (red * blue) ** 0.5,
        "brightness": level,
        "contrast": spread / level,
        "saturation": (mean(chroma) + 1) / level,
        "vignette": (grey[distance > 0.8].mean() + 1) / (grey[distance < 0.65].mean() + 1),
        "sharpness": (mean(abs(fine - middle)) + 0.05) / (mean(abs(middle - coarse)) + 0.05),
        "noise": np.minimum(speckle, np.quantile(speckle, 0.75) + 1).mean() + 0.2,
    }
    return {name: float(np.log(np.nan_to_num(value, nan=1))) for name, value in values.items()}
