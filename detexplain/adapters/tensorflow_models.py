"""Loads a user's Keras model, Keras file or TensorFlow SavedModel as a runner."""

import contextlib
import hashlib
import re
import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.engines import (
    check_keras_device,
    import_keras,
    keras_backend,
    keras_engine,
    keras_sees_gpu,
    sees_gpu,
)
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.tensors.signature import image_input, named_outputs
from detexplain.adapters.ultralytics.conventions import with_metadata
from detexplain.core.backend import Tensor
from detexplain.core.errors import InputError, first_line, require
from detexplain.io.files import digest, sha256
from detexplain.io.validation import read_yaml

# Maps the start of a keras.applications model's name to the layout that does its preprocess_input.
_APPLICATIONS = {
    r"resnet\d+v2|mobilenet_|mobilenetv2|inception|xception|nasnet": "classifier-signed",
    r"resnet\d|vgg\d": "classifier-caffe",
    r"efficientnet|mobilenetv3|convnext": "classifier-0-255",
    r"densenet": "classifier",
}
_RAW_PIXELS = LAYOUTS["classifier-0-255"]
# The layouts of the models that `Darknet.to_keras` builds, by the model's name.
_DARKNET_LAYOUTS = {"darknet": "darknet-keras", "darknet_letterbox": "darknet-keras-letterbox"}


class _Keras:
    """A Keras model as a function with named outputs. Each process compiles it on first use."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return _Keras, (self._model,)

    @cached_property
    def _call(self) -> Any:
        from detexplain.adapters.keras_backend import compiled

        return compiled(self._model)

    def __call__(self, tensor: Tensor) -> Outputs:
        return named_outputs(self._call(tensor), getattr(self._model, "output_names", None))


class _SavedModel:
    """A SavedModel as a function with named outputs.

    Each worker loads it again from its folder, because TensorFlow's objects can't be pickled.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    def __reduce__(self) -> tuple[Any, ...]:
        return _SavedModel, (self._path,)

    @cached_property
    def loaded(self) -> Any:
        import_keras()
        return require("tensorflow", "tensorflow").saved_model.load(str(self._path))

    @cached_property
    def signature(self) -> Any:
        """Return the signature called serving_default, or else the model's only signature."""
        signatures = self.loaded.signatures
        if "serving_default" not in signatures and len(signatures) != 1:
            raise InputError(
                f"{self._path} has the signatures {list(signatures)}. Save it with one called "
                "serving_default."
            )
        return signatures.get("serving_default") or next(iter(signatures.values()))

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(self.signature.structured_input_signature[1])

    def __call__(self, tensor: np.ndarray) -> Outputs:
        outputs = self.signature(**dict.fromkeys(self.inputs, tensor))
        return {name: np.asarray(values) for name, values in sorted(outputs.items())}


def load_keras(source: Any, request: Request) -> Runner:
    """Return a runner for a Keras model, given as an object or as the path of a file."""
    request.refuse("A Keras model", "cfg", engine="keras")
    keras = import_keras()
    model = source
    name = source.stem if isinstance(source, Path) else source.name
    if isinstance(source, Path):
        try:
            # Safe mode refuses Lambda layers, which hold code.
            model = keras.saving.load_model(source, compile=False, safe_mode=True)
        except Exception as error:  # from zip, HDF5, JSON or any layer
            if version := _older_keras(source):
                raise InputError(
                    f"{source} was saved by Keras {version}, and Keras 3 can't read it. If you "
                    "trust it, convert it, and give the folder saved_model: pip install tf-keras "
                    "&& python -c 'import sys, tf_keras; tf_keras.models.load_model(sys.argv[1], "
                    f'compile=False).save("saved_model")\' {shlex.quote(str(source))}'
                ) from error
            raise InputError(
                f"Can't load {source} with Keras. If it has custom or Lambda layers, load it "
                f"yourself and pass the model to load_model. ({first_line(error)})"
            ) from error
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) != 1:
        raise InputError(
            f"{name} declares {len(inputs)} inputs, not one image. Build it on a keras.Input, or "
            "wrap it in a Python function and load that."
        )
    weights = hashlib.sha256()
    for array in model.get_weights():
        weights.update(np.ascontiguousarray(array).tobytes())
    on_gpu = keras_sees_gpu()
    check_keras_device(request.device, on_gpu)
    return Runner(
        name=name,
        engine=keras_engine(),
        checksum=weights.hexdigest(),
        run=_Keras(model),
        backend=keras_backend,
        usual_batch=8,
        on_gpu=on_gpu,
        layout=LAYOUTS.get(_DARKNET_LAYOUTS.get(model.name, "")),
        classifier_layout=_RAW_PIXELS if _rescales(model) else application_layout(model.name),
        **image_input(name, inputs[0].shape, str(inputs[0].dtype)),
    )


def _older_keras(path: Path) -> str | None:
    """Return the version that saved an HDF5 file if it is Keras 1 or 2, or else None."""
    h5py = require("h5py", "tensorflow")
    with contextlib.suppress(OSError), h5py.File(path) as file:
        version = str(np.array(file.attrs.get("keras_version", "")).astype(str))
        return version if version.startswith(("1.", "2.")) else None
    return None


def application_layout(model_name: str) -> Layout | None:
    """Return the layout of the keras.applications model with this name, or None if unknown."""
    names = (
        name for pattern, name in _APPLICATIONS.items() if re.match(pattern, model_name.lower())
    )
    return LAYOUTS.get(next(names, ""))


def _rescales(model: Any) -> bool:
    """Return whether the model, or a model nested in it, has a layer that scales pixels down."""
    return any(
        np.max(layer.scale) < 0.1 if type(layer).__name__ == "Rescaling" else _rescales(layer)
        for layer in getattr(model, "layers", ())
    )


def load_saved_model(path: Path, request: Request) -> Runner:
    """Return a runner for a SavedModel folder, using any Ultralytics metadata inside it."""
    request.refuse("A SavedModel", "cfg", engine="keras")
    saved = _SavedModel(path)
    try:
        inputs = saved.inputs
    except InputError:
        raise
    except Exception as error:  # from protobuf, the checkpoint or a missing operation
        raise InputError(
            f"Can't load the SavedModel {path}. Export it again. ({first_line(error)})"
        ) from error
    if len(inputs) != 1:
        raise InputError(
            f"{path} takes {list(inputs)}, not one image. Load a function that wraps it."
        )
    [image] = inputs.values()
    shape = image.shape.as_list() if image.shape.rank is not None else ()
    on_gpu = sees_gpu("tensorflow")
    check_keras_device(request.device, on_gpu)
    name = path.resolve().parent.name if path.name == "saved_model" else path.resolve().name
    runner = Runner(
        name=name,
        engine="tensorflow",
        checksum=digest(*map(sha256, [path / "saved_model.pb", *sorted(path.glob("variables/*"))])),
        run=saved,
        usual_size=(1024, 1024)
        if "detection_boxes" in saved.signature.structured_outputs
        else None,
        usual_batch=8,
        on_gpu=on_gpu,
        # A Teachable Machine model is recognised by the TensorFlow.js layer names in its head.
        classifier_layout=LAYOUTS["classifier-signed"]
        if any("dense_Dense" in variable.name for variable in saved.signature.variables)
        else None,
        **image_input(str(path), shape, image.dtype.name),
    )
    if (metadata := path / "metadata.yaml").is_file():
        return with_metadata(runner, read_yaml(metadata, "metadata"))
    return runner
