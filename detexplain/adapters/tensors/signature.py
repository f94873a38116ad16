"""Reading what goes into a model and what comes out, in any framework."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detexplain.core.errors import InputError

_TYPES = ("float32", "float16", "float64", "uint8")


def image_input(name: str, shape: Sequence[Any], dtype: str) -> dict[str, Any]:
    """The `Runner` fields that an input's shape and type settle."""
    fixed = [side if isinstance(side, int) and side > 0 else None for side in shape]
    if len(fixed) == 4 and "channel" in str(shape[1]):  # Optimum names this axis and leaves it free
        fixed[1] = 3
    if len(fixed) != 4 or 3 not in (fixed[1], fixed[3]) or dtype not in _TYPES:
        raise InputError(
            f"{name} takes {dtype} of shape {tuple(shape)}, which is not a batch of RGB images. "
            "Wrap it in a Python function, and load that."
        )
    channels_last = fixed[1] != 3
    height, width = fixed[1:3] if channels_last else fixed[2:]
    size = (width, height) if width and height else None
    return {
        "channels_last": channels_last,
        "dtype": np.dtype(dtype),
        "size": size,
        "batch": fixed[0],
    }


def named_outputs(outputs: Any, names: Sequence[str] | None = None) -> dict[str, np.ndarray]:
    """A framework's tensor, or a list or mapping of them, as arrays by name."""
    if not isinstance(outputs, Mapping):
        items = outputs if isinstance(outputs, list | tuple) else [outputs]
        keys = names if names and len(names) == len(items) else map(str, range(len(items)))
        outputs = dict(zip(keys, items, strict=True))
    return {key: as_array(value) for key, value in outputs.items() if hasattr(value, "shape")}


def as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # PyTorch, on any device and in any precision
        value = value.detach().float().cpu()
    return np.asarray(value)
