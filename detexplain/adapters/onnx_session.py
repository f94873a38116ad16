"""ONNX Runtime, set up for many small passes."""

from functools import cached_property
from typing import Any

import numpy as np

from detexplain.core.cores import usable_cores


class Session:
    """Runs a graph from `lanes` threads at once.

    One image a core beats threads inside a pass, which wait for each other at every layer.
    Each lane holds its own activations, so `max_lanes` bounds the memory.
    """

    def __init__(self, graph: bytes, max_lanes: int = 8) -> None:
        self._graph = graph
        self._max_lanes = max_lanes

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process starts its own runtime, sized to its own share of the cores.
        return Session, (self._graph, self._max_lanes)

    @cached_property
    def lanes(self) -> int:
        return min(usable_cores(), self._max_lanes)

    @cached_property
    def runtime(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # The count includes the calling thread, and all lanes share the others.
        options.intra_op_num_threads = max(1, usable_cores() - self.lanes + 1)
        return onnxruntime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])

    def run(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return self.runtime.run(None, inputs)
