"""The array operations that masking, normalising, decoding and the score are written in.

They have NumPy's names and arguments. `Backend` runs them on the host, and its subclasses for
PyTorch and Keras run them beside the network.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

Tensor = Any  # a backend's array


class Backend:
    compiles = False  # whether each new batch size costs a compilation

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, operation := getattr(self._library(), name))  # found at once next time
        return operation

    def _library(self) -> Any:
        return np

    def send(self, array: np.ndarray) -> Tensor:
        return array

    def fetch(self, tensor: Tensor) -> np.ndarray:
        return tensor

    def constant(self, array: np.ndarray) -> Tensor:
        """`send`, for an array that every pass needs again."""
        return array

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        return np.asarray(tensor, dtype)

    def take(self, tensor: Tensor, indices: Tensor, axis: int) -> Tensor:
        if tensor.ndim > 1 and tensor.strides[-2] < tensor.strides[-1]:
            # A transposed array stays so. np.take would first copy all of it, element by element.
            last = {tensor.ndim - 1: -2, tensor.ndim - 2: -1}.get(axis % tensor.ndim, axis)
            return tensor.swapaxes(-1, -2).take(indices, last).swapaxes(-1, -2)
        return tensor.take(indices, axis)

    def channels_first(self, images: Tensor) -> Tensor:
        planes = _reused("planes", (len(images), images.shape[3], *images.shape[1:3]), images.dtype)
        for image, out in zip(images, planes, strict=True):
            cv2.split(image, list(out))  # several times faster than a transposed copy
        return planes

    def normalised(self, pixels: Tensor, steps: np.ndarray) -> Tensor:
        """As float32. On the host, this thread's next call overwrites it.

        `steps` holds a divisor, a mean and a deviation for each channel. They are applied as
        libraries do, since a quantised model can tell a division from a product.
        """
        if pixels.dtype != np.uint8:
            return (pixels / steps[0] - steps[1]) / steps[2]
        values, (divisor, mean, deviation) = (
            _reused("values", pixels.shape, np.float32),
            steps.reshape(3, -1),
        )
        table = (np.arange(256, dtype=np.float32)[:, None] / divisor - mean) / deviation
        for image, out in zip(pixels, values, strict=True):
            if steps.ndim == 2:  # channels last
                cv2.LUT(np.ascontiguousarray(image), table[None], out)
                continue
            for plane, out_plane, column in zip(image, out, table.T.copy(), strict=True):
                cv2.LUT(plane, column, out_plane)
        return values

    def fused(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """`function(backend, *tensors)` as a function of the tensors, compiled where that pays."""
        return partial(function, self)


class DeviceBackend(Backend):
    """What PyTorch's and Keras's backends share."""

    def __init__(self) -> None:
        self._constants: dict[tuple[Any, ...], Tensor] = {}

    def constant(self, array: np.ndarray) -> Tensor:
        key = array.shape, array.dtype, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.send(array)
        return self._constants[key]

    def channels_first(self, images: Tensor) -> Tensor:
        return self.transpose(images, (0, 3, 1, 2))

    def normalised(self, pixels: Tensor, steps: np.ndarray) -> Tensor:
        divisor, mean, deviation = map(self.constant, steps)
        return (self.cast(pixels, "float32") / divisor - mean) / deviation


NUMPY = Backend()
_buffers = threading.local()


def _reused(name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """The system maps and clears a new array of megabytes page by page, which takes longer than
    filling it."""
    buffer = getattr(_buffers, name, None)
    if buffer is None or (buffer.shape, buffer.dtype) != (shape, dtype):
        setattr(_buffers, name, buffer := np.empty(shape, dtype))
    return buffer
