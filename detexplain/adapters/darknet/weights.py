"""Reads a .weights file: a header, then each convolution's parameters as little-endian float32."""

import math
import struct
from pathlib import Path

import numpy as np

from detexplain.adapters.batch_norm import fold_batch_norm
from detexplain.adapters.darknet.layers import Convolution, Network, Weights
from detexplain.core.errors import InputError


def read_weights(path: Path, network: Network, cfg: Path) -> Weights:
    """Read each convolution's kernel and bias, with batch norm folded in."""
    needed = 4 * sum(sum(_array_lengths(layer)) for layer in network.convolutions)
    try:
        file_bytes = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(256)
            major, minor = struct.unpack("<2i", start[:8].ljust(8, b"\0"))
            header = 20 if major * 10 + minor >= 2 else 16
            if file_bytes != header + needed:
                raise InputError(
                    f"{path} holds {file_bytes:,} bytes, but {cfg.name} needs {header + needed:,}. "
                    + _advice(start, file_bytes < header + needed)
                )
            file.seek(header)
            weights = [
                _fold(layer, [np.fromfile(file, "<f4", count) for count in _array_lengths(layer)])
                for layer in network.convolutions
            ]
    except OSError as error:
        raise InputError(f"Can't read the weights {path}: {error.strerror}.") from error
    for index, arrays in enumerate(weights):
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError(
                f"{path} gives NaN or infinity in convolution {index + 1}. The file is damaged, "
                "its training diverged, or it belongs to another cfg."
            )
    return weights


def _array_lengths(layer: Convolution) -> list[int]:
    """Return the lengths of a layer's stored arrays: bias, any three of batch norm, and kernel."""
    return [layer.filters] * (4 if layer.normalized else 1) + [math.prod(layer.kernel_shape)]


def _fold(layer: Convolution, arrays: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return a layer's kernel and bias from its stored arrays, with any batch norm folded in."""
    bias, *norm, flat = arrays
    kernel = flat.reshape(layer.kernel_shape)
    if not norm:
        return kernel, bias
    scale, mean, variance = norm
    with np.errstate(all="ignore"):  # the caller reports NaN, and names the layer
        return fold_batch_norm(kernel, scale, bias, mean, variance)


def _advice(start: bytes, short: bool) -> str:
    """Return advice for a file of the wrong length, judging by its first bytes."""
    if start.startswith(b"version https://git-lfs"):
        return "It is a Git LFS pointer: run `git lfs pull`."
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "It is an HTML page: download the weights again, from a direct link."
    advice = "Give the cfg that it was trained with, with --cfg"
    return advice + (", or download it again." if short else ".")
