"""Darknet's layers as ONNX nodes."""

import numpy as np

from detexplain.adapters.darknet import layers as dn
from detexplain.adapters.onnx_graph import Graph, Value


class OnnxOperations:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._op = graph.op

    def convolve(
        self, x: Value, layer: dn.Convolution, kernel: np.ndarray, bias: np.ndarray
    ) -> Value:
        shape = {key: getattr(layer, key) for key in ("stride", "pad", "groups", "dilation")}
        return self._graph.convolve(x, kernel, bias, **shape)

    def activate(self, x: Value, activation: str) -> Value:
        op = self._op
        match activation:
            case "leaky":
                return op("LeakyRelu", x, alpha=dn.LEAKY_SLOPE)
            case "relu6":
                return op("Clip", x, 0.0, 6.0)
            case "swish":
                return op("Mul", x, op("Sigmoid", x))
            case "mish":
                # tanh(softplus(x)) = 2 / (1 + sigmoid(-x)^2) - 1, which needs no logarithm.
                q = op("Sigmoid", op("Neg", x))
                return op("Mul", x, op("Sub", op("Div", 2.0, op("Add", op("Mul", q, q), 1.0)), 1.0))
        return op({"relu": "Relu", "logistic": "Sigmoid", "tanh": "Tanh"}[activation], x)

    def max_pool(self, x: Value, layer: dn.MaxPool) -> Value:
        return self._graph.max_pool(x, layer.size, layer.stride, layer.before, layer.after)

    def average(self, x: Value) -> Value:
        return self._op("GlobalAveragePool", x)

    def upsample(self, x: Value, stride: int) -> Value:
        scales = np.array([1, 1, stride, stride], float)
        return self._op(
            "Resize",
            x,
            "",
            scales,
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )

    def slice(self, x: Value, start: int, stop: int) -> Value:
        return self._op("Slice", x, [start], [stop], [1])

    def concatenate(self, parts: list[Value]) -> Value:
        return self._op("Concat", *parts, axis=1)

    def add(self, a: Value, b: Value) -> Value:
        return self._op("Add", a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return self._op("Mul", a, b)


def to_onnx(network: dn.Network, weights: dn.Weights) -> bytes:
    """A graph from uint8 pixels to every proposal's box, objectness and class probabilities."""
    graph = Graph()
    images = graph.op("Mul", graph.pixels(*network.size[::-1]), 1 / 255)
    return graph.serialize(add_network(graph, network, weights, images))


def add_network(
    graph: Graph, network: dn.Network, weights: dn.Weights, images: Value
) -> list[Value]:
    raw = dn.lower(network, weights, OnnxOperations(graph), images)
    decoded = [
        _decode(graph, x, head, network.anchor_table(head))
        for x, head in zip(raw, network.heads, strict=True)
    ]
    return [graph.op("Concat", *parts, axis=1) for parts in zip(*decoded, strict=True)]


def _decode(graph: Graph, x: Value, head: dn.Head, table: np.ndarray) -> tuple[Value, ...]:
    op = graph.op
    raw = op("Reshape", graph.transpose(x, 0, 2, 3, 1), [0, len(table), head.classes + 5])
    squashed = raw if head.squashed else op("Sigmoid", raw)
    t = op("Slice", raw, [2], [4], [2])
    if head.squashed:
        half = op("Mul", op("Mul", t, t), 2 * table[:, 4:])
    else:
        half = op("Mul", op("Exp", op("Min", t, dn.MAX_LOG_SIZE)), table[:, 4:] / 2)
    centres = op(
        "Add", op("Mul", op("Slice", squashed, [0], [2], [2]), table[:, 2:4]), table[:, :2]
    )
    xyxy = op("Concat", op("Sub", centres, half), op("Add", centres, half), axis=2)
    classes = op("Slice", squashed, [5], [head.classes + 5], [2])
    return xyxy, op("Gather", squashed, 4, axis=2), classes
