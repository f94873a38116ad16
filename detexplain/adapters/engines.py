"""Choosing between ONNX Runtime and TensorFlow."""

import importlib.util
import os
import shutil
import sys
from types import ModuleType

from detexplain.core.errors import require

ENGINES = ("auto", "onnxruntime", "tensorflow")


def import_keras() -> ModuleType:
    # TensorFlow reads these once, on import. TF_ENABLE_ONEDNN_OPTS is left alone: forced on with
    # TensorFlow 2.22 and AVX2, it picks reference kernels that take minutes a pass.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    require("tensorflow", "tensorflow")
    return require("keras", "tensorflow")


def tensorflow_sees_gpu() -> bool:
    # Importing TensorFlow takes seconds, so look for a sign of a GPU first.
    hinted = "tensorflow" in sys.modules or shutil.which("nvidia-smi") or shutil.which("rocm-smi")
    if not hinted or importlib.util.find_spec("tensorflow") is None:
        return False
    import_keras()
    return bool(sys.modules["tensorflow"].config.list_physical_devices("GPU"))


def choose_engine(engine: str) -> str:
    if engine == "auto":
        return "tensorflow" if tensorflow_sees_gpu() else "onnxruntime"
    if engine == "tensorflow":
        import_keras()
    return engine
