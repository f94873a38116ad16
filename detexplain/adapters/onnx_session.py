"""Sets up ONNX Runtime for many small forward passes."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from detexplain.adapters.onnx_graph import Graph, Value
from detexplain.core.errors import InputError
from detexplain.system.telemetry import onnx_runtime_opted_out
from detexplain.system.threads import usable_cores

Builder = Callable[[Graph], list[Value]]  # adds the nodes, and returns the outputs
MAX_THREADS = 8
# The two builds share their files, so removing only one leaves the other broken.
_GPU_INSTALL = (
    'Run: pip uninstall -y onnxruntime onnxruntime-gpu && pip install "onnxruntime-gpu[cuda,cudnn]"'
)
_CUDA = "CUDAExecutionProvider"
_GPU_PROVIDERS = (_CUDA, "MIGraphXExecutionProvider", "DmlExecutionProvider")

if onnx_runtime_opted_out():
    onnxruntime.disable_telemetry_events()  # in case it was imported before the variable was set


@cache
def int8_sums_overflow() -> bool:
    """Return whether ONNX Runtime's fast 8-bit kernels lose part of a sum on this CPU.

    On x86-64 without VNNI they add pairs of products in 16 bits, which saturates.
    """
    length = 64
    weights = numpy_helper.from_array(np.full((length, length), 127, np.int8), "weights")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["values", "weights"], ["sums"])],
        "overflow",
        [helper.make_tensor_value_info("values", TensorProto.UINT8, [length, length])],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, [length, length])],
        [weights],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    runtime = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    [sums] = runtime.run(None, {"values": np.full((length, length), 255, np.uint8)})
    return bool((sums != 255 * 127 * length).any())


def _is_quantised(graph: bytes | Path) -> bool:
    operators = (b"QuantizeLinear", b"DequantizeLinear", b"QLinear", b"MatMulInteger")
    return isinstance(graph, bytes) and any(operator in graph for operator in operators)


def gpu_providers(device: str | None = None) -> list[str]:
    """Return the GPU execution providers for a device, or raise an error if it is unsupported."""
    usable = [name for name in onnxruntime.get_available_providers() if name in _GPU_PROVIDERS]
    if device == "mps":
        raise InputError("ONNX Runtime can't use mps. Leave out --device, or give a PyTorch model.")
    if device not in (None, "cpu") and _CUDA not in usable:
        raise InputError(f"This ONNX Runtime is not built for {device}. {_GPU_INSTALL}")
    return usable if device is None else [] if device == "cpu" else [_CUDA]


class OnnxSession:
    """Runs a graph on a GPU if the runtime has one, or else from `threads` threads at once.

    One image per core is faster than several threads inside one pass, which wait for each other at
    every layer. Each thread holds its own activations, so `max_threads` bounds the memory.
    """

    def __init__(
        self, graph: bytes | Builder, max_threads: int = MAX_THREADS, device: str | None = None
    ) -> None:
        self._graph = graph
        self._device = device
        self._max_threads = max_threads

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process starts its own runtime, sized to its own share of the cores.
        return OnnxSession, (self._graph, self._max_threads, self._device)

    @property
    def on_gpu(self) -> bool:
        # A GPU build falls back to the CPU where it finds no device, so ask the session.
        return self.runtime.get_providers()[0] in _GPU_PROVIDERS

    @cached_property
    def threads(self) -> int:
        """Return how many threads should call `run` at once."""
        return 1 if self.on_gpu else min(usable_cores(), self._max_threads)

    @cached_property
    def runtime(self) -> Any:
        """Return the `InferenceSession`, building the graph and starting it on first use."""
        if isinstance(self._graph, bytes):
            return self._start(self._graph)
        # Weights that pass through a file are never copied by protobuf, which saves a third of the
        # memory. The graph is built in memory instead on Windows, which can't remove a file that is
        # in use, and if the file can't be written, as on a full disk.
        if os.name == "posix":
            with (
                contextlib.suppress(OSError),
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            ):
                with Path(folder, "weights").open("wb") as store:
                    graph = Graph(store)
                    path = Path(folder, "graph.onnx")
                    path.write_bytes(graph.serialize(self._graph(graph)))
                return self._start(path)
        graph = Graph()
        return self._start(graph.serialize(self._graph(graph)))

    def _start(self, graph: bytes | Path) -> Any:
        """Start the runtime, in a mode that keeps a quantised graph's 8-bit sums exact."""
        if not (_is_quantised(graph) and int8_sums_overflow()):
            return self._new_runtime(graph, exact_int8=False)
        try:
            return self._new_runtime(graph, exact_int8=True)
        except InputError:
            raise
        except Exception:  # ONNX Runtime's errors share no base class
            # Its exact mode can't rewrite some graphs. Without fusion, a graph's quantisation
            # nodes run one by one in float, which is slower but can't overflow.
            return self._new_runtime(graph, exact_int8=False, fuse_int8=False)

    def _new_runtime(self, graph: bytes | Path, *, exact_int8: bool, fuse_int8: bool = True) -> Any:
        """Create an `InferenceSession`, and raise an error if a requested GPU did not start."""
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", str(int(exact_int8)))
        options.add_session_config_entry("session.disable_quant_qdq", str(int(not fuse_int8)))
        options.log_severity_level = 4  # errors are raised too, so logging would repeat them
        # This count includes the calling thread. All callers share the remaining pool threads.
        options.intra_op_num_threads = max(1, usable_cores() - self._max_threads + 1)
        providers: list[Any] = gpu_providers(self._device)
        if _CUDA in providers:
            onnxruntime.preload_dlls()  # pip puts CUDA's libraries where the loader doesn't look
        if self._device and ":" in self._device:
            providers = [(_CUDA, {"device_id": int(self._device.partition(":")[2])})]
        runtime = onnxruntime.InferenceSession(graph, options, [*providers, "CPUExecutionProvider"])
        if self._device not in (None, "cpu") and _CUDA not in runtime.get_providers():
            raise InputError(
                f"ONNX Runtime can't start on {self._device}. Check that nvidia-smi shows it, and "
                f"that CUDA's libraries are there. {_GPU_INSTALL}"
            )
        return runtime

    def run(self, /, **inputs: np.ndarray) -> list[np.ndarray]:
        return self.runtime.run(None, inputs)
