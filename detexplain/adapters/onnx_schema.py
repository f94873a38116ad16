"""ONNX's message classes without the rest of its package, whose import takes over a second."""

import importlib.util
from pathlib import Path
from typing import Any


def _load() -> Any:
    package = importlib.util.find_spec("onnx")
    path = Path((package and package.origin) or "onnx").with_name("onnx_ml_pb2.py")
    spec = importlib.util.spec_from_file_location("onnx.onnx_ml_pb2", path)
    if not (path.is_file() and spec and spec.loader):
        return importlib.import_module("onnx")  # which has the same classes, wherever they moved
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_messages = _load()
AttributeProto = _messages.AttributeProto
ModelProto = _messages.ModelProto
TensorProto = _messages.TensorProto
