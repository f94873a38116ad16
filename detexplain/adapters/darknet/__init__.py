"""Darknet .cfg and .weights files: parsed once, then lowered to ONNX or Keras."""
