"""ONNX Runtime, set up for many small passes."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime

from detexplain.core.cores import usable_cores

_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider")


def gpu_providers() -> list[str]:
    return [name for name in onnxruntime.get_available_providers() if name in _GPU_PROVIDERS]


class Session:
    """Runs a graph on a GPU if the runtime has one, or else from `lanes` threads at once.

    One image a core beats threads inside a pass, which wait for each other at every layer.
    Each lane holds its own activations, so `max_lanes` bounds the memory.
    """

    def __init__(self, graph: bytes, max_lanes: int = 8) -> None:
        self._graph = graph
        self._max_lanes = max_lanes

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process starts its own runtime, sized to its own share of the cores.
        return Session, (self._graph, self._max_lanes)

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self._graph).hexdigest()

    @property
    def on_gpu(self) -> bool:
        # A GPU build falls back to the CPU where it finds no device, so ask the session.
        return self.runtime.get_providers()[0] in _GPU_PROVIDERS

    @cached_property
    def lanes(self) -> int:
        return 1 if self.on_gpu else min(usable_cores(), self._max_lanes)

    @cached_property
    def runtime(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised, and reported once
        # The count includes the calling thread, and all lanes share the others.
        options.intra_op_num_threads = max(1, usable_cores() - self._max_lanes + 1)
        return onnxruntime.InferenceSession(
            self._graph, options, [*gpu_providers(), "CPUExecutionProvider"]
        )

    def run(self, /, **inputs: np.ndarray) -> list[np.ndarray]:
        return self.runtime.run(None, inputs)
