"""Parses Darknet .cfg and .weights files, and builds the network in ONNX or Keras."""
