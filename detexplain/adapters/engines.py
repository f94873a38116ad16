"""Chooses between ONNX Runtime and Keras, and finds out whether a GPU is available."""

import importlib.util
import os
import shutil
import sys
from types import ModuleType

from detexplain.core.backend import Backend
from detexplain.core.errors import InputError, first_line, notify, require

# Maps each name that --engine accepts to its engine. "tensorflow" and "keras" both mean Keras 3,
# which runs on TensorFlow unless KERAS_BACKEND says otherwise.
ENGINES = {name: name for name in ("auto", "onnxruntime", "tensorflow", "keras", "pytorch")}
ENGINES["tensorflow"] = "keras"
_BACKENDS = ("tensorflow", "jax", "torch")


def import_keras() -> ModuleType:
    """Import and return Keras, after checking that its backend is installed."""
    # These variables are read once, on import. Without the last two, the first process to start
    # would take all of the GPU's memory.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    backend = os.environ.get("KERAS_BACKEND", "tensorflow")
    if backend != "tensorflow" and not (backend in _BACKENDS and importlib.util.find_spec(backend)):
        raise InputError(
            f"KERAS_BACKEND is {backend!r}. Set it to one that is installed, of: "
            f"{', '.join(_BACKENDS)}."
        )
    keras = require("keras", "tensorflow")
    require(keras.backend.backend(), "tensorflow")
    return keras


def keras_engine() -> str:
    """Return the engine name for a Keras model: "tensorflow" on that backend, or else "keras"."""
    return "tensorflow" if import_keras().backend.backend() == "tensorflow" else "keras"


def sees_gpu(backend: str) -> bool:
    """Return whether a Keras backend ("tensorflow", "jax" or "torch") can use a GPU."""
    module = importlib.import_module(backend)
    match backend:
        case "tensorflow":
            return bool(module.config.list_physical_devices("GPU"))
        case "jax":
            return bool(module.default_backend() != "cpu")
        case "torch":
            return bool(module.cuda.is_available() or module.backends.mps.is_available())
    return False


def keras_sees_gpu() -> bool:
    return sees_gpu(import_keras().backend.backend())


def keras_backend() -> Backend:
    """Return a `Backend` whose array operations run in Keras, importing Keras if needed."""
    import_keras()
    from detexplain.adapters.keras_backend import KerasBackend

    return KerasBackend()


def check_keras_device(device: str | None, on_gpu: bool) -> None:
    """Raise an error if the requested device is not the one that Keras uses.

    Keras picks its device once for the whole process, so an option can't move a model.
    """
    if device == "cpu" and on_gpu:
        raise InputError('Keras has taken the GPU. To hide it, set CUDA_VISIBLE_DEVICES="".')
    if device not in (None, "cpu") and not on_gpu:
        raise InputError(
            f"Keras sees no GPU for {device}. Leave out --device, or run: pip install "
            f'"tensorflow[and-cuda]"'
        )
    if device and device.startswith("cuda:") and (index := int(device[5:])):
        raise InputError(
            f"Keras takes the first GPU. Set CUDA_VISIBLE_DEVICES={index}, and leave out --device."
        )


def choose_engine(engine: str, device: str | None = None) -> str:
    """Return the engine for a Darknet model. "auto" picks Keras only if Keras sees a GPU."""
    if engine == "pytorch":
        raise InputError("A Darknet model runs on onnxruntime or keras. Leave out --engine.")
    if engine != "auto":
        return ENGINES[engine]
    if device == "cpu":
        return "onnxruntime"
    # Importing Keras takes seconds, so look for a sign of a GPU first.
    gpu_likely = {"keras", "tensorflow"} & set(sys.modules) or any(
        map(shutil.which, ("nvidia-smi", "rocm-smi"))
    )
    if not (gpu_likely and importlib.util.find_spec("keras")):
        return "onnxruntime"
    try:
        return "keras" if keras_sees_gpu() else "onnxruntime"
    except Exception as error:  # a broken install fails in any way, and nobody asked for Keras
        notify(f"Keras can't start, so ONNX Runtime is used. ({first_line(error)})")
        return "onnxruntime"
