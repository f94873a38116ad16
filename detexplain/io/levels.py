"""From an image's own values to the 256 levels that models take."""

from typing import Any, Literal

import numpy as np

from detexplain.core.errors import InputError, notify

# The values that become black and white; "auto" for each image's own least and most.
Levels = Literal["auto"] | tuple[float, float] | None
_NARROW = 0.25  # of the 16-bit range


def parse_levels(levels: Any) -> Levels:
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
    """An 8-bit image stays as it is, whatever the `levels`."""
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
    elif array.dtype.kind in "bf" and high < 2:  # just over 1 is refused, not read as black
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
