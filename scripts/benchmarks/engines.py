"""A network on a ready tensor, in each engine and with each use of the cores.

ONNX Runtime and OpenVINO run the layers alone. TensorFlow also decodes the boxes, as `auto` does.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from detexplain.adapters.darknet.layers import lower
from detexplain.adapters.darknet.to_onnx import OnnxOperations
from detexplain.adapters.onnx_graph import Graph, Value
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.adapters.winograd import suits_this_processor
from detexplain.io.archive import Json
from detexplain.system.threads import usable_cores
from scripts.benchmarks.inputs import Inputs
from scripts.benchmarks.timing import repeat, seconds

Passes = Callable[[int], None]  # runs that many
_ROUNDS = 3


class _TextbookMish(OnnxOperations):
    """The form that OpenVINO recognises and fuses."""

    def activate(self, x: Value, activation: str) -> Value:
        if activation != "mish":
            return super().activate(x, activation)
        return self._op("Mul", x, self._op("Tanh", self._op("Softplus", x)))


def _layers(model: Any, pixels: np.ndarray, kind: type, winograd: bool) -> tuple[bytes, np.ndarray]:
    graph, tensor = Graph(), np.ascontiguousarray(pixels.transpose(2, 0, 1)[None] / np.float32(255))
    ops = kind(graph, use_winograd=winograd and suits_this_processor())
    heads = lower(model._network, model._weights, ops, graph.input("images", tensor.shape))
    return graph.serialize(heads), tensor


def on_onnxruntime(model: Any, pixels: np.ndarray, *, winograd: bool, threads: int) -> Passes:
    graph, tensor = _layers(model, pixels, OnnxOperations, winograd)
    session = OnnxSession(graph, max_threads=threads)
    return lambda count: repeat(lambda: session.run(images=tensor), count, session.threads)


def on_openvino(model: Any, pixels: np.ndarray) -> Passes:
    # Its converter is not needed, and importing that would send usage statistics to Intel.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    openvino = importlib.import_module("openvino")
    graph, tensor = _layers(model, pixels, _TextbookMish, False)
    core, settings = (
        openvino.Core(),
        {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"},
    )
    queue = openvino.AsyncInferQueue(core.compile_model(core.read_model(graph), "CPU", settings))

    def run(count: int) -> None:
        for _ in range(count):
            queue.start_async([tensor], share_inputs=True)
        queue.wait_all()

    return run


def on_tensorflow(network: Any, pixels: np.ndarray, batch: int) -> Passes:
    import tensorflow as tf

    call = tf.function(network, autograph=False)
    tensor = tf.constant(np.repeat(pixels[None] / np.float32(255), batch, axis=0))
    return lambda count: repeat(lambda: call(tensor), count // batch, 1)


def forward(inputs: Inputs, name: str, passes: str) -> Json:
    """Seconds a pass. The engines take turns, and each keeps its best turn and settings."""
    model, count = inputs.model(name), int(passes)
    pixels, network = inputs.pixels(model), model.to_keras()
    contenders: list[tuple[str, int, Passes]] = [
        ("auto", 1, lambda n: repeat(lambda: model.propose(pixels[None]), n, model.threads)),
        *(
            ("ONNX Runtime", 1, on_onnxruntime(model, pixels, winograd=False, threads=threads))
            for threads in (1, usable_cores())
        ),
        ("OpenVINO", 1, on_openvino(model, pixels)),
        *(("TensorFlow", n, on_tensorflow(network, pixels, n)) for n in (1, 4, 16) if n <= count),
    ]
    best: dict[str, float] = {}
    for _, batch, run in contenders:
        run(max(batch, 2))
    for _ in range(_ROUNDS):
        for engine, _, run in contenders:
            spent = seconds(run, count) / count
            best[engine] = min(best.get(engine, spent), spent)
    return best
