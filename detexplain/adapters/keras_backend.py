"""Implements the array backend with `keras.ops`, and compiles Keras models for inference."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np

from detexplain.core.backend import DeviceBackend, Tensor


class KerasBackend(DeviceBackend):
    """Array operations on the tensors of whichever framework Keras runs on."""

    compiles = True

    def __init__(self) -> None:
        super().__init__()
        self._fused: dict[Callable[..., Tensor], Callable[..., Tensor]] = {}

    def _library(self) -> Any:
        return keras.ops

    def send(self, array: np.ndarray) -> Tensor:
        # Not every backend can index with 64-bit or wide unsigned integers.
        kind = {"b": bool, "f": np.float32}.get(array.dtype.kind, np.int32)
        return keras.ops.convert_to_tensor(array if array.dtype == np.uint8 else array.astype(kind))

    def fetch(self, tensor: Tensor) -> np.ndarray:
        # JAX computes asynchronously. Waiting raises any error as an exception, whereas reading a
        # failed array aborts Python.
        if hasattr(tensor, "block_until_ready"):
            tensor.block_until_ready()
        return keras.ops.convert_to_numpy(tensor)

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        return keras.ops.cast(tensor, dtype)

    def take(self, tensor: Tensor, indices: Tensor, axis: int) -> Tensor:
        return keras.ops.take(tensor, keras.ops.cast(indices, "int32"), axis % len(tensor.shape))

    def fused(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Return `function` bound to this backend, and on JAX compiled as a single program."""
        if keras.backend.backend() != "jax":
            return partial(function, self)
        # Without jit, JAX would compile each operation separately for each new shape.
        import jax

        if function not in self._fused:
            self._fused[function] = jax.jit(partial(function, self))
        return self._fused[function]


def compiled(model: keras.Model) -> Callable[[Tensor], Any]:
    """Return an inference function for the model whose outputs stay on the device.

    Keras's own `predict_on_batch` would copy every proposal back to the host.
    """
    match keras.backend.backend():
        case "tensorflow":
            import tensorflow as tf

            [image] = model.inputs
            signature = [tf.TensorSpec(image.shape, image.dtype)]
            return tf.function(partial(model, training=False), input_signature=signature)
        case "jax":
            import jax

            call = jax.jit(partial(model.stateless_call, training=False))
            groups = model.trainable_variables, model.non_trainable_variables
            # The weights are arguments, or they would be baked into each batch size's program.
            return lambda images: call(*([v.value for v in group] for group in groups), images)[0]
    import torch

    return torch.no_grad()(partial(model, training=False))
