"""Loads a user's ONNX file as a runner."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from detexplain.adapters.batching import out_of_memory
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.adapters.onnx_thresholds import lower_thresholds
from detexplain.adapters.processor_config import pad_size, padded, read_processor
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS, LOGITS, Layout
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.tensors.signature import image_input
from detexplain.adapters.ultralytics.conventions import with_metadata
from detexplain.core.backend import NUMPY
from detexplain.core.errors import InputError, first_line
from detexplain.core.frame import Size
from detexplain.io.files import read_text
from detexplain.io.names import resolve_labels

MAX_BYTES = 2 << 30  # protobuf's own limit
_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
# Inputs that tell a graph the photo's size, so that it can scale its boxes. Each gets the value,
# from the input's width and height, that leaves the boxes in the input's pixels.
_SIZE_INPUTS: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "orig_target_sizes": lambda width, height: (width, height),  # RT-DETR, D-FINE and DEIM
    "im_shape": lambda width, height: (height, width),  # PaddleDetection
    "scale_factor": lambda width, height: (1, 1),
}
_RTDETR_OUTPUTS = {"labels", "boxes", "scores"}
_SOFTMAX_DETECTORS = ("detr", "table-transformer", "yolos")


@dataclass(frozen=True)
class _Graph:
    """An ONNX session that takes only an image tensor, and fills in any size or mask inputs."""

    name: str
    session: OnnxSession
    image: str  # the name of the image input
    mask: tuple[int | None, ...] | None  # the shape of transformers' pixel_mask, if it takes one
    outputs: list[str]
    pad: Size | None = None
    size_inputs: tuple[tuple[str, str], ...] = ()  # the name and NumPy type of each size input

    def __call__(self, tensor: np.ndarray) -> Outputs:
        inputs = {self.image: tensor}
        for name, dtype in self.size_inputs:
            value = _SIZE_INPUTS[name](tensor.shape[3], tensor.shape[2])
            inputs[name] = np.tile(np.array(value, dtype), (len(tensor), 1))
        if self.mask or self.pad:
            inputs[self.image], mask = padded(NUMPY, tensor, self.pad)
        if self.mask:
            # Optimum fixes its mask at 64x64, which the model then resizes.
            for axis in (1, 2):
                side = self.mask[axis] or mask.shape[axis]
                mask = mask.take(np.arange(side) * mask.shape[axis] // side, axis)
            inputs["pixel_mask"] = mask
        try:
            return dict(zip(self.outputs, self.session.run(**inputs), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no base class
            if out_of_memory(error):
                raise
            raise InputError(
                f"{self.name} fails on an input of shape {tensor.shape}. Check --size. "
                f"({first_line(error)})"
            ) from error


def load_onnx(path: Path, request: Request) -> Runner:
    """Return a runner for an ONNX file, using any transformers configs or Ultralytics metadata."""
    request.refuse("An ONNX file", "cfg", engine="onnxruntime")
    runner = _graph_runner(path, request)
    if isinstance(runner.run, _Graph) and "logits" in runner.run.outputs:
        runner = _with_configs(runner, runner.run, path)
    assert runner.session is not None
    return with_metadata(runner, runner.session.runtime.get_modelmeta().custom_metadata_map)


def _graph_runner(path: Path, request: Request) -> Runner:
    """Load the graph alone, with any confidence threshold inside it lowered."""
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"{path} holds {size:,} bytes, over the limit of 2 GiB.")
    try:
        content = _whole_graph(path)
        content = lower_thresholds(content) or content
        session = OnnxSession(content, device=request.device)
        runtime = session.runtime
    except InputError:
        raise
    except Exception as error:  # protobuf's and ONNX Runtime's errors share no base class
        raise InputError(
            f"Can't load {path} ({size:,} bytes) as ONNX. Download or export it again. "
            f"({first_line(error)})"
        ) from error
    inputs = {entry.name: entry for entry in runtime.get_inputs()}
    mask = inputs.pop("pixel_mask", None)
    size_inputs = tuple(
        (name, _numpy_type(inputs.pop(name).type)) for name in _SIZE_INPUTS if name in inputs
    )
    if len(inputs) != 1:
        raise InputError(
            f"{path} takes {list(inputs)}, not one image. Load a function that wraps it."
        )
    [image] = inputs.values()
    dtype = _numpy_type(image.type)
    mask_shape = mask and tuple(side if isinstance(side, int) else None for side in mask.shape)
    outputs = [output.name for output in runtime.get_outputs()]
    graph = _Graph(path.stem, session, image.name, mask_shape, outputs, size_inputs=size_inputs)
    is_rtdetr = "orig_target_sizes" in dict(size_inputs) and set(outputs) == _RTDETR_OUTPUTS
    return Runner(
        name=path.stem,
        engine="onnxruntime",
        checksum=hashlib.sha256(content).hexdigest(),
        run=graph,
        runs_python=False,
        usual_size=(640, 640) if is_rtdetr else _usual_size(outputs),
        layout=LAYOUTS["rtdetr-boxes"] if is_rtdetr else None,
        session=session,
        on_gpu=session.on_gpu,
        **image_input(str(path), image.shape, dtype),
    )


def _numpy_type(onnx_type: str) -> str:
    return _TYPES.get(onnx_type, onnx_type.removeprefix("tensor(").removesuffix(")"))


def _with_configs(runner: Runner, graph: _Graph, path: Path) -> Runner:
    """Add the preprocessing, decoding and class names from transformers' two config files.

    Optimum writes the configs beside an export, and the hub keeps them one folder up. Without them,
    the runner is returned unchanged.
    """
    names = "config.json", "preprocessor_config.json"
    folders = [path.parent, *([path.parent.parent] if path.parent.name == "onnx" else [])]
    folder = next((f for f in folders if all((f / name).is_file() for name in names)), None)
    if folder is None:
        return runner
    try:
        config, settings = (json.loads(read_text(folder / name, "config")) for name in names)
        detects = "pred_boxes" in graph.outputs
        pad = pad_size(settings)
        preparation = read_processor(settings, classifier=not detects)
        labels = resolve_labels(config["id2label"], None) if "id2label" in config else None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"Can't read {' and '.join(names)} in {folder}. Restore them, or move them away and "
            f"give --layout. ({first_line(error)})"
        ) from error
    if preparation is None:
        return replace(runner, labels=labels)
    multi_label = config.get("problem_type") == "multi_label_classification"
    decoding = LOGITS.model_copy(update={"activation": "sigmoid"}) if multi_label else LOGITS
    if detects:
        softmax = config.get("model_type") in _SOFTMAX_DETECTORS
        decoding = LAYOUTS["detr" if softmax else "deformable-detr"].output
    return replace(
        runner,
        run=replace(graph, pad=pad),
        layout=Layout(
            "transformers", preparation[0].model_copy(update={"crop_rounding": "down"}), decoding
        ),
        usual_size=preparation[1],
        size=preparation[1] if pad else runner.size,
        labels=labels,
    )


def _whole_graph(path: Path) -> bytes:
    """Return the serialised graph with any externally stored weights embedded in it.

    Workers may run on other machines, where the files beside the graph are missing.
    """
    content = path.read_bytes()
    # "location" is the key that names an external file. Protobuf writes its length, 8, before it.
    if b"\x08location" not in content:
        return content
    model = onnx.load_from_string(content)
    tensors = filter(uses_external_data, model.graph.initializer)
    files = {Path(ExternalDataInfo(tensor).location) for tensor in tensors}
    # onnx refuses symbolic links, which the hub's cache and DVC use, so linked files are copied.
    links = {file for file in files if len(file.parts) == 1 and (path.parent / file).is_symlink()}
    if not links:
        onnx.load_external_data_for_model(model, str(path.parent))
        return model.SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        for file in (file for file in files if len(file.parts) == 1):
            shutil.copyfile(path.parent / file, Path(folder, file))
        onnx.load_external_data_for_model(model, folder)
    return model.SerializeToString()


def _usual_size(outputs: list[str]) -> tuple[int, int] | None:
    """Return the usual input size of DETR or TensorFlow detectors, told by their output names."""
    if "pred_boxes" in outputs:
        return 800, 800
    return (1024, 1024) if "detection_boxes" in outputs else None
