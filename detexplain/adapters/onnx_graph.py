"""Builds an ONNX graph node by node from NumPy weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

Value = str  # a tensor's name in the graph
Dimension = int | str
_LARGE = 1 << 16  # constants of at least this many bytes may be stored outside the graph


class Graph:
    """An ONNX graph under construction. Feature maps are (batch, channels, height, width).

    Large constants go to the open file `store`, if given. The graph must then be saved beside it.
    """

    def __init__(self, store: BinaryIO | None = None) -> None:
        self._store = store
        self._model = helper.make_model(
            helper.make_graph([], "detexplain", inputs=[], outputs=[]),
            ir_version=8,
            opset_imports=[helper.make_opsetid("", 17)],
        )
        self._graph = self._model.graph

    def input(self, name: str, shape: Sequence[Dimension], kind: int = TensorProto.FLOAT) -> Value:
        """Declare an input of the graph, and return its name."""
        self._graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def pixels(self, height: Dimension, width: Dimension) -> Value:
        """Declare an input of uint8 RGB images, channels last, and return a 0-255 feature map."""
        pixels = self.input("pixels", ["batch", height, width, 3], TensorProto.UINT8)
        return self.op("Cast", self.transpose(pixels, 0, 3, 1, 2), to=TensorProto.FLOAT)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node, and return the name of its output.

        An input that isn't a name becomes a float32 or int64 constant.
        """
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        output = f"{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def transpose(self, x: Value, *order: int) -> Value:
        return self.op("Transpose", x, perm=order)

    def convolve(
        self,
        x: Value,
        kernel: np.ndarray,
        bias: np.ndarray,
        *,
        stride: int = 1,
        pad: int = 0,
        groups: int = 1,
        dilation: int = 1,
    ) -> Value:
        shape = {"strides": [stride] * 2, "pads": [pad] * 4, "dilations": [dilation] * 2}
        return self.op(
            "Conv", x, kernel, bias, group=groups, kernel_shape=kernel.shape[2:], **shape
        )

    def max_pool(self, x: Value, size: int, stride: int, before: int, after: int) -> Value:
        """Add a max pool, padded by `before` at the top and left and by `after` opposite."""
        pads = [before, before, after, after]
        return self.op("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=pads)

    def serialize(self, outputs: Sequence[Value]) -> bytes:
        """Declare the graph's outputs, and return the finished model as bytes."""
        for name in outputs:
            self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return self._model.SerializeToString()

    def _constant(self, value: Any) -> Value:
        """Add a float32 or int64 initializer, and return its name."""
        array = np.asarray(value)
        name = f"constant_{len(self._graph.initializer)}"
        dtype = np.float32 if array.dtype.kind == "f" else np.int64
        tensor = numpy_helper.from_array(array.astype(dtype, copy=False), name)
        if self._store is not None and array.nbytes >= _LARGE:
            offset = self._store.tell()
            length = self._store.write(tensor.raw_data)
            set_external_data(tensor, Path(self._store.name).name, offset, length)
            tensor.ClearField("raw_data")
        self._graph.initializer.append(tensor)
        return name
