"""Helpers that build an ONNX graph from NumPy weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from detexplain.adapters.onnx_schema import AttributeProto, ModelProto, TensorProto

Value = str  # a tensor's name in the graph
Dimension = int | str
_LARGE = 1 << 16  # bytes


class Graph:
    """An ONNX graph under construction. Feature maps are (batch, channels, height, width).

    Large constants go to the open file `store`, if given. The graph must then be saved beside it.
    """

    def __init__(self, store: BinaryIO | None = None) -> None:
        self._store = store
        self._model = ModelProto(
            ir_version=8, opset_import=[{"domain": "", "version": 17}], graph={"name": "detexplain"}
        )
        self._graph = self._model.graph

    def input(self, name: str, shape: Sequence[Dimension], kind: int = TensorProto.FLOAT) -> Value:
        sides = [{"dim_param" if isinstance(side, str) else "dim_value": side} for side in shape]
        self._graph.input.add(
            name=name, type={"tensor_type": {"elem_type": kind, "shape": {"dim": sides}}}
        )
        return name

    def pixels(self, height: Dimension, width: Dimension) -> Value:
        """An input of uint8 RGB images, channels last, as a feature map in 0-255."""
        pixels = self.input("pixels", ["batch", height, width, 3], TensorProto.UINT8)
        return self.op("Cast", self.transpose(pixels, 0, 3, 1, 2), to=TensorProto.FLOAT)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node. An input that isn't a name becomes a float32 or int64 constant."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        output = f"{kind}_{len(self._graph.node)}"
        settings = [_attribute(*pair) for pair in attributes.items()]
        self._graph.node.add(op_type=kind, input=names, output=[output], attribute=settings)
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
        pads = [before, before, after, after]
        return self.op("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=pads)

    def serialize(self, outputs: Sequence[Value]) -> bytes:
        for name in outputs:
            self._graph.output.add(
                name=name, type={"tensor_type": {"elem_type": TensorProto.FLOAT}}
            )
        return self._model.SerializeToString()

    def _constant(self, value: Any) -> Value:
        array, name = np.asarray(value), f"constant_{len(self._graph.initializer)}"
        kind, dtype = (
            (TensorProto.FLOAT, "<f4") if array.dtype.kind == "f" else (TensorProto.INT64, "<i8")
        )
        content = array.astype(dtype, copy=False).tobytes()
        tensor = self._graph.initializer.add(name=name, data_type=kind, dims=array.shape)
        if self._store is None or len(content) < _LARGE:
            tensor.raw_data = content
        else:
            place = {"location": Path(self._store.name).name, "offset": self._store.tell()}
            tensor.data_location = TensorProto.EXTERNAL
            for key, text in (place | {"length": self._store.write(content)}).items():
                tensor.external_data.add(key=key, value=str(text))
        return name


def _attribute(name: str, value: Any) -> Any:
    match value:
        case str():
            return AttributeProto(name=name, type="STRING", s=value.encode())
        case float():
            return AttributeProto(name=name, type="FLOAT", f=value)
        case int():
            return AttributeProto(name=name, type="INT", i=value)
    return AttributeProto(name=name, type="INTS", ints=value)
