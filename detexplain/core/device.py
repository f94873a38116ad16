"""A network on an accelerator, for which the probe masks and scores without leaving it."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

Tensor = Any  # of Keras's backend


class Device(Protocol):
    @property
    def ops(self) -> Any:
        """`keras.ops`."""

    def forward(self, pixels: Tensor) -> Tensor:
        """From float32 images in 0-255 to rows of centre, size, objectness and classes."""

    def fused(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """`function(ops, *tensors)` as a function of the tensors, compiled where that pays."""

    def in_batches(self, count: int, work: Callable[[range], Tensor]) -> Iterator[np.ndarray]:
        """The results of `work` on consecutive parts of range(count), each of a size that fits."""
