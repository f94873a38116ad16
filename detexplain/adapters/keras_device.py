"""A Keras model, compiled for Keras's backend and fed in batches that fit in memory."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import keras
import numpy as np

from detexplain.core.device import Tensor
from detexplain.core.errors import InputError, first_line, notify
from detexplain.core.frame import Size

_GPU_PIXELS = 64 * 416**2  # in one batch
_GPU_MOST = 256
_CPU_BATCH = 4  # a larger one only falls out of the cache
# Each backend has errors of its own, and JAX and PyTorch raise general ones too.
_NO_MEMORY = re.compile(
    "MemoryError|resource_?exhausted|out of memory|allocate memory|ALLOC_FAILED"
    "|Dst tensor is not initialized|No algorithm worked|find a valid cuDNN algorithm",
    re.IGNORECASE,
)


def usual_batch(size: Size, on_gpu: bool) -> int:
    if not on_gpu:
        return _CPU_BATCH
    return _power_of_two(min(max(_GPU_PIXELS // (size[0] * size[1]), 1), _GPU_MOST))


class KerasDevice:
    ops = keras.ops

    def __init__(self, model: keras.Model, batch_size: int) -> None:
        self.batch_size = batch_size
        self._call = _compiled(model)

    def forward(self, pixels: Tensor) -> Tensor:
        return self._call(pixels * (1 / 255))

    @staticmethod
    @cache
    def fused(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        bound = partial(function, keras.ops)
        if keras.backend.backend() != "jax":
            return bound
        import jax  # which would otherwise compile each operation apart, for each new shape

        return jax.jit(bound)

    def in_batches(self, count: int, work: Callable[[range], Tensor]) -> Iterator[np.ndarray]:
        done = 0
        while done < count:
            # Each new batch size is compiled or tuned anew, so a remainder goes in powers of two.
            left = count - done
            size = self.batch_size if left >= self.batch_size else _power_of_two(left)
            try:
                result = _fetched(work(range(done, done + size)))
            except Exception as error:
                if not _NO_MEMORY.search(f"{type(error).__name__} {error}"):
                    raise
                self._halve(size, error)
            else:
                done += size
                yield result

    def _halve(self, size: int, error: Exception) -> None:
        if size == 1:
            raise InputError(
                "One image does not fit in the device's memory. Free some, lower --size, or use "
                f"--engine onnxruntime. ({first_line(error)})"
            ) from error
        self.batch_size = size // 2
        notify(f"A batch of {size} does not fit in memory, so batches are now {size // 2}.")


def _fetched(tensor: Tensor) -> np.ndarray:
    # JAX computes later. Waiting raises any error, where reading a failed array aborts the process.
    if hasattr(tensor, "block_until_ready"):
        tensor.block_until_ready()
    return keras.ops.convert_to_numpy(tensor)


def _power_of_two(most: int) -> int:
    return 1 << (most.bit_length() - 1)


def _compiled(model: keras.Model) -> Callable[[Tensor], Tensor]:
    """Keras's own `predict_on_batch` would copy every proposal back to the host."""
    match keras.backend.backend():
        case "tensorflow":
            import tensorflow as tf

            signature = [tf.TensorSpec(model.input_shape)]
            return tf.function(model, input_signature=signature, autograph=False)
        case "jax":
            import jax

            # As arguments, or the weights would be baked into the program of each batch size.
            weights: Any = [
                [variable.value for variable in variables]
                for variables in (model.trainable_variables, model.non_trainable_variables)
            ]
            call = jax.jit(model.stateless_call)
            return lambda images: call(*weights, images)[0]
    model.trainable = False  # so that PyTorch keeps no graph for gradients
    return model
