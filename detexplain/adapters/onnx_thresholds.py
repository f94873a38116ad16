"""Lowering the confidence threshold of an ONNX graph with NMS inside.

NMS takes the best boxes first, so those over the old threshold stay as they were.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from detexplain.adapters.detector import INNER_THRESHOLD

_RESHAPES = ("Cast", "Expand", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_SCORE_THRESHOLD = 4  # among NonMaxSuppression's inputs


def lower_thresholds(content: bytes) -> bytes | None:
    """None if there is none to lower."""
    if b"NonMaxSuppression" not in content:
        return None
    graph = (model := onnx.load_from_string(content)).graph
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"
    }

    def origin(name: str) -> str:
        while name in makers and makers[name].op_type in _RESHAPES:
            name = makers[name].input[0]
        return name

    uses = []
    for node in graph.node:
        if node.op_type == "NonMaxSuppression" and len(node.input) > _SCORE_THRESHOLD:
            uses.append((node, _SCORE_THRESHOLD))
        # PyTorch writes `boxes[scores > threshold]` as NonZero of Greater.
        elif node.op_type == "NonZero" and (test := makers.get(origin(node.input[0]))):
            uses += [(test, 1)] if test.op_type == "Greater" else []
    lowered = 0
    for node, index in uses:
        tensor = constants.get(node.input[index])
        if tensor is None or not tensor.data_type:
            continue
        value = numpy_helper.to_array(tensor)
        if value.size == 1 and INNER_THRESHOLD < value.item() < 1:
            # A new constant, since other nodes may share the old one.
            node.input[index] = name = f"detexplain_threshold_{(lowered := lowered + 1)}"
            graph.initializer.append(
                numpy_helper.from_array(np.full_like(value, INNER_THRESHOLD), name)
            )
    return model.SerializeToString() if lowered else None
