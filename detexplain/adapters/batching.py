"""Runs work in batches, and halves the batch size when memory runs out."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from detexplain.core.errors import InputError, first_line, notify
from detexplain.core.frame import Size

T = TypeVar("T")
_GPU_PIXELS = 64 * 416**2  # input pixels in one batch
_MAX_GPU_BATCH = 256
# Errors are matched by their text, because each runtime has its own classes, and JAX, PyTorch and
# ONNX Runtime also raise general ones.
_NO_MEMORY = re.compile(
    "MemoryError|resource_?exhausted|out of memory|allocate memory|ALLOC_FAILED|bad.alloc"
    "|Dst tensor is not initialized|No algorithm worked|find a valid cuDNN algorithm"
    "|unable to find an engine|Invalid buffer size",
    re.IGNORECASE,
)


def gpu_batch(size: Size) -> int:
    """Return the default batch size on a GPU: a power of two that falls as the input grows."""
    return _power_of_two(min(max(_GPU_PIXELS // (size[0] * size[1]), 1), _MAX_GPU_BATCH))


def out_of_memory(error: Exception) -> bool:
    """Return whether an error from any runtime means that memory ran out."""
    return bool(_NO_MEMORY.search(f"{type(error).__name__} {error}"))


@dataclass
class Batches:
    """A batch size that shrinks, and stays smaller, whenever a batch does not fit in memory."""

    size: int
    # A compiled model is compiled again for each new size, so a remainder runs in powers of two.
    compiled: bool = False

    def run(self, count: int, work: Callable[[range], T]) -> Iterator[T]:
        """Call `work` on consecutive parts of range(count), and yield each result.

        A part that runs out of memory is tried again at half the size.
        """
        done = 0
        while done < count:
            size = min(self.size, count - done)
            if self.compiled and size < self.size:
                size = _power_of_two(size)
            try:
                result = work(range(done, done + size))
            except Exception as error:
                if not out_of_memory(error):
                    raise
                self._halve(size, error)
            else:
                done += size
                yield result

    def _halve(self, size: int, error: Exception) -> None:
        if size == 1:
            raise InputError(
                "One image does not fit in the device's memory. Free some, lower --size, or use "
                f"--device cpu. ({first_line(error)})"
            ) from error
        self.size = size // 2
        notify(f"A batch of {size} does not fit in memory, so batches are now {self.size}.")


def _power_of_two(most: int) -> int:
    """Return the largest power of two that does not exceed `most`."""
    return 1 << (most.bit_length() - 1)
