"""Reads a model's input signature and its outputs, in any framework."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detexplain.adapters.tensors.preparation import InputForm
from detexplain.core.errors import InputError

_TYPES = ("float32", "float16", "float64", "uint8")


def image_input(name: str, shape: Sequence[Any], dtype: str) -> dict[str, Any]:
    """Return the `Runner` fields `form`, `size` and `batch` for an input's shape and type."""
    fixed = [side if isinstance(side, int) and side > 0 else None for side in shape]
    if len(fixed) == 4 and "channel" in str(shape[1]):  # Optimum names this axis and leaves it free
        fixed[1] = 3
    channels = next((n for n in (3, 1) if len(fixed) == 4 and n in (fixed[1], fixed[3])), None)
    if channels is None or dtype not in _TYPES:
        raise InputError(
            f"{name} takes {dtype} of shape {tuple(shape)}, which is not a batch of RGB images "
            "or of grey ones. Wrap it in a Python function, and load that."
        )
    channels_last = fixed[1] != channels
    height, width = fixed[1:3] if channels_last else fixed[2:]
    size = (width, height) if width and height else None
    form = InputForm(channels_last=channels_last, dtype=dtype, grey=channels == 1)
    return {"form": form, "size": size, "batch": fixed[0]}


def named_outputs(outputs: Any, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Return a tensor, or a list or mapping of tensors, as a dict by name or else by index."""
    if not isinstance(outputs, Mapping):
        items = outputs if isinstance(outputs, list | tuple) else [outputs]
        keys = names if names and len(names) == len(items) else map(str, range(len(items)))
        outputs = dict(zip(keys, items, strict=True))
    return {key: value for key, value in outputs.items() if hasattr(value, "shape")}


def as_array(value: Any) -> np.ndarray:
    """Convert a tensor of any framework to a NumPy array."""
    if hasattr(value, "detach"):  # PyTorch, on any device and in any precision
        value = value.detach().float().cpu()
    return np.asarray(value)
