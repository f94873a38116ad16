"""Mapping an image's pixel values, of any depth, to the 256 levels that models take."""

from typing import Any, Literal

import numpy as np

from detexplain.core.errors import InputError, notify

# The pixel values that become black and white. "auto" uses each image's minimum and maximum.
Levels = Literal["auto"] | tuple[float, float] | None
_NARROW = 0.25  # a 16-bit image that spans less of its range than this is stretched


def parse_levels(levels: Any) -> Levels:
    """Validate a `levels` option, and return None, "auto" or a (low, high) pair."""
    if levels is None or levels == "auto":
        return levels
    try:
        low, high = map(float, levels.split(",") if isinstance(levels, str) else levels)
    except (TypeError, ValueError):
        low = high = 0
    if not 0 < high - low < np.inf:
        raise InputError(f"levels is auto, or LOW,HIGH such as 0,4095; not {levels!r}.")
    return low, high


def to_bytes(array: np.ndarray, name: str, levels: Levels) -> np.ndarray:
    """Convert pixel values to uint8. A uint8 image is returned unchanged, whatever `levels` is.

    Without `levels`, the range is inferred from the type and the values: 0-65535, 0-1 or 0-255.
    """
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "biuf":
        raise InputError(f"Expected an image of numbers, found {array.dtype}.")
    low, high = float(array.min()), float(array.max())
    if levels and np.isfinite(high - low):
        black, white = (low, high) if levels == "auto" else levels
        scaled = (array.astype(np.float32) - black) * (255 / ((white - black) or 1))
        return np.rint(scaled).clip(0, 255).astype(np.uint8)
    if array.dtype.kind == "u" and array.itemsize == 2:
        top = 65535
    # Floats just over 1 are refused below, because read as 0-255 they would be black.
    elif array.dtype.kind in "bf" and high < 2:
        top = 1
    else:
        top = 255
    if not (low >= 0 and high <= top * 1.001):
        raise InputError(
            f"Expected pixel values in 0-255, or floats in 0-1, found {low:g} to {high:g}. Pass "
            "the image as it is before normalisation, or clip it, or stretch it with --levels auto."
        )
    if top == 65535 and 0 < high - low < _NARROW * top:
        # Scaled from the whole 16-bit range, a thermal or 12-bit image would be nearly flat.
        notify(
            f"The 16-bit values of {name}, {low:.0f}-{high:.0f}, are stretched from black to "
            "white. For a fixed range, as the model was trained with, give --levels LOW,HIGH."
        )
        return to_bytes(array, name, "auto")
    return np.rint(array * np.float32(255 / top)).astype(np.uint8)
