"""Choosing between ONNX Runtime and Keras, and finding out whether a GPU is there."""

import importlib
import os
import shutil
import sys
from types import ModuleType

from detexplain.core.errors import InputError, require

# Two names for one engine: Keras 3, on TensorFlow unless KERAS_BACKEND says otherwise.
ENGINES = {"auto": "auto", "onnxruntime": "onnxruntime", "tensorflow": "keras", "keras": "keras"}


def import_keras() -> ModuleType:
    # TensorFlow reads these once, on import. TF_ENABLE_ONEDNN_OPTS is left alone: forced on with
    # TensorFlow 2.22 and AVX2, it picks reference kernels that take minutes a pass.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow":
        require("tensorflow", "tensorflow")
    return require("keras", "tensorflow")


def sees_gpu(backend: str) -> bool:
    """`backend` is one of Keras's."""
    module = importlib.import_module(backend)
    match backend:
        case "tensorflow":
            return bool(module.config.list_physical_devices("GPU"))
        case "jax":
            return bool(module.default_backend() != "cpu")
        case "torch":
            return bool(module.cuda.is_available() or module.backends.mps.is_available())
    return False


def choose_engine(engine: str) -> str:
    if engine != "auto":
        return ENGINES[engine]
    # Importing Keras takes seconds, so look for a sign of a GPU first.
    hinted = {"keras", "tensorflow"} & set(sys.modules) or any(
        map(shutil.which, ("nvidia-smi", "rocm-smi"))
    )
    try:
        return "keras" if hinted and sees_gpu(import_keras().backend.backend()) else "onnxruntime"
    except InputError:  # Keras or its backend is not installed
        return "onnxruntime"
