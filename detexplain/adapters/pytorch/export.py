"""Exports a PyTorch module to ONNX by tracing it."""

import copy
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from detexplain.adapters.exported import INPUT, OUTPUT
from detexplain.adapters.tensors.decoding import Outputs

_OPSET = 17


class _Traced(torch.nn.Module):
    """A wrapper that returns a module's outputs as a tuple for tracing, and records their names."""

    def __init__(self, module: Any, forward: Callable[[Any, torch.Tensor], Outputs]) -> None:
        super().__init__()
        self.module = module
        self.call = forward
        self.names: list[str] = []

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.call(self.module, images)
        self.names[:] = outputs
        return tuple(outputs.values())


def to_onnx(
    module: Any, forward: Callable[[Any, torch.Tensor], Outputs], example: np.ndarray
) -> bytes:
    """Trace a copy of the module, and return a graph that takes one image of any size."""
    traced = _Traced(copy.deepcopy(module), forward).eval()
    layer: Any
    for layer in traced.modules():
        if hasattr(layer, "anchors") and hasattr(layer, "dynamic"):
            layer.dynamic = True  # otherwise Ultralytics' head keeps the example's grid
    images = torch.tensor(example[:1])
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced(images)  # this first call records the output names
        # dynamo=False picks the older exporter, because the newer one needs another package.
        torch.onnx.export(
            traced,
            (images,),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT + name for name in traced.names],
            dynamic_axes={INPUT: {2: "height", 3: "width"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    return file.getvalue()
