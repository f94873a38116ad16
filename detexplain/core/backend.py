"""The array operations that masking, normalising, decoding and scoring are written in.

The operations have NumPy's names and arguments. `Backend` runs them on the host, and its subclasses
for PyTorch and Keras run them on the device that holds the network.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

Tensor = Any  # a backend's array


class Backend:
    """Array operations on the host. Any operation that is not defined here is NumPy's own."""

    compiles = False  # whether each new batch size costs a compilation

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        operation = getattr(self._library(), name)
        setattr(self, name, operation)  # so that the next lookup skips __getattr__
        return operation

    def _library(self) -> Any:
        """Return the module that supplies the operations which this class does not define."""
        return np

    def send(self, array: np.ndarray) -> Tensor:
        """Move a NumPy array to the backend's device."""
        return array

    def fetch(self, tensor: Tensor) -> np.ndarray:
        """Return a tensor as a NumPy array on the host."""
        return tensor

    def constant(self, array: np.ndarray) -> Tensor:
        """Send an array that every forward pass needs. Device backends cache the result."""
        return array

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        return np.asarray(tensor, dtype)

    def take(self, tensor: Tensor, indices: Tensor, axis: int) -> Tensor:
        """Select entries along an axis, as `np.take` does."""
        if tensor.ndim > 1 and tensor.strides[-2] < tensor.strides[-1]:
            # Keep a transposed array transposed. np.take would first copy all of it, element by
            # element.
            last = {tensor.ndim - 1: -2, tensor.ndim - 2: -1}.get(axis % tensor.ndim, axis)
            return tensor.swapaxes(-1, -2).take(indices, last).swapaxes(-1, -2)
        return tensor.take(indices, axis)

    def channels_first(self, images: Tensor) -> Tensor:
        """Convert a batch of images from NHWC to NCHW.

        On the host, this thread's next call overwrites the result.
        """
        planes = _thread_buffer(
            "planes", (len(images), images.shape[3], *images.shape[1:3]), images.dtype
        )
        for image, out in zip(images, planes, strict=True):
            cv2.split(image, list(out))  # several times faster than a transposed copy
        return planes

    def normalised(self, pixels: Tensor, steps: np.ndarray) -> Tensor:
        """Return the pixels as normalised float32 values.

        On the host, this thread's next call overwrites the result.

        `steps` holds a divisor, a mean and a standard deviation for each channel. They are applied
        with the same operations that the models' own libraries use, because a quantised model is
        sensitive to the rounding difference between a division and a multiplication.
        """
        if pixels.dtype != np.uint8:
            return (pixels / steps[0] - steps[1]) / steps[2]
        values = _thread_buffer("values", pixels.shape, np.float32)
        divisor, mean, deviation = steps.reshape(3, -1)
        table = (np.arange(256, dtype=np.float32)[:, None] / divisor - mean) / deviation
        for image, out in zip(pixels, values, strict=True):
            if steps.ndim == 2:  # channels last
                cv2.LUT(np.ascontiguousarray(image), table[None], out)
                continue
            for plane, out_plane, column in zip(image, out, table.T.copy(), strict=True):
                cv2.LUT(plane, column, out_plane)
        return values

    def fused(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Bind `function(backend, *tensors)` to this backend, and compile it if that is faster."""
        return partial(function, self)


class DeviceBackend(Backend):
    """The behaviour that the PyTorch and Keras backends share."""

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


def _thread_buffer(name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return this thread's buffer of that name, reallocated if its shape or type has changed.

    The operating system maps and clears a new array of megabytes page by page, which takes longer
    than filling the array.
    """
    buffer = getattr(_buffers, name, None)
    if buffer is None or (buffer.shape, buffer.dtype) != (shape, dtype):
        buffer = np.empty(shape, dtype)
        setattr(_buffers, name, buffer)
    return buffer
