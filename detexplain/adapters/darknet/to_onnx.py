"""Builds a Darknet network as ONNX nodes."""

import numpy as np

from detexplain.adapters import winograd
from detexplain.adapters.darknet import layers as dn
from detexplain.adapters.onnx_graph import Graph, Value
from detexplain.core.frame import Size


class OnnxOperations:
    """Darknet's operations as ONNX nodes, on channels-first feature maps."""

    def __init__(self, graph: Graph, *, use_winograd: bool = False) -> None:
        self._graph = graph
        self._use_winograd = use_winograd
        self._op = graph.op

    def convolve(
        self, x: Value, layer: dn.Convolution, size: Size, kernel: np.ndarray, bias: np.ndarray
    ) -> Value:
        plain = layer.stride == layer.pad == layer.groups == layer.dilation == 1
        if self._use_winograd and plain and winograd.pays(kernel, size):
            return winograd.convolve(self._graph, x, kernel, bias, size)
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
                # x tanh(softplus(x)) = x / h - x, for h = (1 + sigmoid(-x)^2) / 2. HardSigmoid
                # does h's two steps in one pass over the map, and its clipping never acts.
                minus = op("Neg", x)
                q = op("Sigmoid", minus)
                h = op("HardSigmoid", op("Mul", q, q), alpha=0.5, beta=0.5)
                return op("Sub", minus, op("Div", minus, h))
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


def to_onnx(
    graph: Graph, network: dn.Network, weights: dn.Weights, use_winograd: bool
) -> list[Value]:
    """Add a uint8 image input and the network to a graph, and return `add_network`'s outputs."""
    images = graph.pixels(*network.size[::-1])
    if isinstance(network.layers[0], dn.Convolution):
        # Dividing the first kernel by 255 scales the pixels at no cost per pass.
        weights = [(weights[0][0] / 255, weights[0][1]), *weights[1:]]
    else:
        images = graph.op("Mul", images, 1 / 255)
    return add_network(graph, network, weights, images, use_winograd=use_winograd)


def add_network(
    graph: Graph,
    network: dn.Network,
    weights: dn.Weights,
    images: Value,
    *,
    use_winograd: bool = False,
) -> list[Value]:
    """Add the layers and decode the heads, and return boxes, objectness and class probabilities."""
    raw = dn.lower(network, weights, OnnxOperations(graph, use_winograd=use_winograd), images)
    decoded = [
        _decode(graph, x, head, network.anchor_table(head))
        for x, head in zip(raw, network.heads, strict=True)
    ]
    return [graph.op("Concat", *parts, axis=1) for parts in zip(*decoded, strict=True)]


def _decode(graph: Graph, x: Value, head: dn.Head, table: np.ndarray) -> tuple[Value, ...]:
    """Decode a head's input into corner boxes, objectness and class probabilities."""
    op = graph.op
    raw = op("Reshape", graph.transpose(x, 0, 2, 3, 1), [0, len(table), head.classes + 5])
    squashed = raw if head.squashed else op("Sigmoid", raw)
    raw_sizes = op("Slice", raw, [2], [4], [2])
    if head.squashed:
        half_sizes = op("Mul", op("Mul", raw_sizes, raw_sizes), 2 * table[:, 4:])
    else:
        half_sizes = op("Mul", op("Exp", op("Min", raw_sizes, dn.MAX_LOG_SIZE)), table[:, 4:] / 2)
    centres = op(
        "Add", op("Mul", op("Slice", squashed, [0], [2], [2]), table[:, 2:4]), table[:, :2]
    )
    xyxy = op("Concat", op("Sub", centres, half_sizes), op("Add", centres, half_sizes), axis=2)
    classes = op("Slice", squashed, [5], [head.classes + 5], [2])
    return xyxy, op("Gather", squashed, 4, axis=2), classes
