"""Lowers the confidence threshold of an ONNX graph that has NMS inside.

NMS takes the best boxes first, so the boxes over the old threshold stay as they were.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from detexplain.adapters.detector import INNER_THRESHOLD

_RESHAPES = ("Cast", "Expand", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_SCORE_THRESHOLD = 4  # the index of score_threshold among NonMaxSuppression's inputs


def lower_thresholds(content: bytes) -> bytes | None:
    """Return the graph with its thresholds lowered to INNER_THRESHOLD, or None if it has none."""
    if b"NonMaxSuppression" not in content:
        return None
    model = onnx.load_from_string(content)
    graph = model.graph
    producers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"
    }

    def origin(name: str) -> str:
        """Follow a tensor back through casts and reshapes, and return the name of its source."""
        while name in producers and producers[name].op_type in _RESHAPES:
            name = producers[name].input[0]
        return name

    threshold_inputs = []
    for node in graph.node:
        if node.op_type == "NonMaxSuppression" and len(node.input) > _SCORE_THRESHOLD:
            threshold_inputs.append((node, _SCORE_THRESHOLD))
        # PyTorch writes `boxes[scores > threshold]` as NonZero of Greater.
        elif node.op_type == "NonZero":
            comparison = producers.get(origin(node.input[0]))
            if comparison and comparison.op_type == "Greater":
                threshold_inputs.append((comparison, 1))
    lowered = 0
    for node, index in threshold_inputs:
        tensor = constants.get(node.input[index])
        if tensor is None or not tensor.data_type:
            continue
        value = numpy_helper.to_array(tensor)
        if value.size == 1 and INNER_THRESHOLD < value.item() < 1:
            # Add a new constant, since other nodes may share the old one.
            lowered += 1
            name = f"detexplain_threshold_{lowered}"
            node.input[index] = name
            graph.initializer.append(
                numpy_helper.from_array(np.full_like(value, INNER_THRESHOLD), name)
            )
    return model.SerializeToString() if lowered else None
