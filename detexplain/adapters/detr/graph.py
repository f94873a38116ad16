"""Builds DETR (Carion et al. 2020) as an ONNX graph, from the weights that transformers saves."""

from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np

from detexplain.adapters.batch_norm import fold_batch_norm
from detexplain.adapters.onnx_graph import Graph, Value

WIDTH = 256
_HEADS = 8
_BACKBONE = "model.backbone.conv_encoder.model"
_MEAN = np.array([0.485, 0.456, 0.406]).reshape(3, 1, 1)
_DEVIATION = np.array([0.229, 0.224, 0.225]).reshape(3, 1, 1)


def sine_positions(rows: int, columns: int) -> np.ndarray:
    """Return the sine position encoding of each backbone cell, with the shape (cells, WIDTH)."""
    periods = 10_000 ** (np.arange(WIDTH // 4) / (WIDTH // 4))

    def along(length: int) -> np.ndarray:
        angles = 2 * np.pi * np.arange(1, length + 1)[:, None] / length / periods
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(length, -1)

    codes = np.broadcast_arrays(along(rows)[:, None], along(columns))
    return np.concatenate(codes, axis=-1, dtype=np.float32).reshape(-1, WIDTH)


class DetrGraph:
    """A builder of DETR's graph. Its methods find weights by their names in transformers."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = weights
        self._graph = Graph()
        self._op = self._graph.op

    def build(self) -> bytes:
        """Return the serialised graph, which gives class logits and boxes in 0-1.

        Its inputs are `pixels` of any size, and the `positions` that `sine_positions` gives for
        them.
        """
        graph, op = self._graph, self._op
        x = op("Div", op("Sub", graph.pixels("height", "width"), 255 * _MEAN), 255 * _DEVIATION)
        positions = graph.input("positions", ["cells", WIDTH])
        x = graph.convolve(self._backbone(x), *self._weight_and_bias("model.input_projection"))
        memory = graph.transpose(op("Reshape", x, [0, WIDTH, -1]), 0, 2, 1)
        x = self._decoder(self._encoder(memory, positions), positions)
        box = x
        for index in range(2):
            box = op("Relu", self._linear(box, f"bbox_predictor.layers.{index}"))
        box = op("Sigmoid", self._linear(box, "bbox_predictor.layers.2"))
        return graph.serialize([self._linear(x, "class_labels_classifier"), box])

    def _backbone(self, x: Value) -> Value:
        x = self._op("Relu", self._convolve(x, f"{_BACKBONE}.conv1", f"{_BACKBONE}.bn1", 2))
        x = self._graph.max_pool(x, 3, 2, 1, 1)
        for stage in range(1, 5):
            for index, block in enumerate(self._blocks(f"{_BACKBONE}.layer{stage}", "conv1")):
                x = self._bottleneck(x, block, 2 if stage > 1 and index == 0 else 1)
        return x

    def _bottleneck(self, x: Value, name: str, stride: int) -> Value:
        y = self._op("Relu", self._convolve(x, f"{name}.conv1", f"{name}.bn1", 1))
        y = self._op("Relu", self._convolve(y, f"{name}.conv2", f"{name}.bn2", stride))
        y = self._convolve(y, f"{name}.conv3", f"{name}.bn3", 1)
        if f"{name}.downsample.0.weight" in self._weights:
            x = self._convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self._op("Relu", self._op("Add", x, y))

    def _encoder(self, x: Value, positions: Value) -> Value:
        for name in self._blocks("model.encoder.layers", "fc1"):
            with_positions = self._op("Add", x, positions)
            x = self._feed_forward(
                self._attend(x, with_positions, with_positions, x, f"{name}.self_attn"), name
            )
        return x

    def _decoder(self, memory: Value, positions: Value) -> Value:
        queries = self._op(
            "Identity", self._weights["model.query_position_embeddings.weight"][None]
        )
        keys = self._op("Add", memory, positions)
        x = self._op("Mul", queries, 0.0)  # one row, which attention broadcasts to the batch
        for name in self._blocks("model.decoder.layers", "fc1"):
            with_positions = self._op("Add", x, queries)
            x = self._attend(x, with_positions, with_positions, x, f"{name}.self_attn")
            x = self._attend(x, self._op("Add", x, queries), keys, memory, f"{name}.encoder_attn")
            x = self._feed_forward(x, name)
        return self._normalize(x, "model.decoder.layernorm")

    def _attend(self, x: Value, query: Value, key: Value, value: Value, name: str) -> Value:
        """Add multi-head attention, with its residual connection from `x` and its layer norm."""
        op, transpose = self._op, self._graph.transpose

        def by_head(source: Value, part: str, *order: int) -> Value:
            projected = self._linear(source, f"{name}.{part}_proj")
            return transpose(op("Reshape", projected, [0, 0, _HEADS, -1]), *order)

        query = op("Mul", by_head(query, "q", 0, 2, 1, 3), (WIDTH / _HEADS) ** -0.5)
        attention = op("Softmax", op("MatMul", query, by_head(key, "k", 0, 2, 3, 1)))
        mixed = transpose(op("MatMul", attention, by_head(value, "v", 0, 2, 1, 3)), 0, 2, 1, 3)
        update = self._linear(op("Reshape", mixed, [0, 0, WIDTH]), f"{name}.out_proj")
        return self._normalize(op("Add", x, update), f"{name}_layer_norm")

    def _feed_forward(self, x: Value, name: str) -> Value:
        """Add a feed-forward block, with its residual connection and its layer norm."""
        update = self._linear(self._op("Relu", self._linear(x, f"{name}.fc1")), f"{name}.fc2")
        return self._normalize(self._op("Add", x, update), f"{name}.final_layer_norm")

    def _convolve(self, x: Value, name: str, norm: str, stride: int) -> Value:
        """Add the convolution `name`, with the batch norm `norm` folded into it."""
        statistics = (self._weights[f"{norm}.running_{part}"] for part in ("mean", "var"))
        kernel, bias = fold_batch_norm(
            self._weights[f"{name}.weight"], *self._weight_and_bias(norm), *statistics
        )
        return self._graph.convolve(x, kernel, bias, stride=stride, pad=kernel.shape[-1] // 2)

    def _linear(self, x: Value, name: str) -> Value:
        weight, bias = self._weight_and_bias(name)
        return self._op("Add", self._op("MatMul", x, weight.T), bias)

    def _normalize(self, x: Value, name: str) -> Value:
        return self._op("LayerNormalization", x, *self._weight_and_bias(name))

    def _weight_and_bias(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _blocks(self, prefix: str, member: str) -> list[str]:
        """Return the names prefix.0, prefix.1 and so on, for as long as each has a `member`."""
        names = (f"{prefix}.{index}" for index in count())
        return list(takewhile(lambda name: f"{name}.{member}.weight" in self._weights, names))
