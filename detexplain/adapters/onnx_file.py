"""Users' ONNX files."""

import ast
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from detexplain.adapters.onnx_session import Session
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.detector import Runner, TensorModel
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.signature import image_input
from detexplain.core.errors import InputError, first_line
from detexplain.io.names import resolve_labels

MAX_BYTES = 2 << 30  # protobuf's own limit
_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


@dataclass(frozen=True)
class _Graph:
    name: str
    session: Session
    image: str
    mask: tuple[int | None, ...] | None  # the shape of transformers' pixel_mask, if it takes one
    outputs: list[str]

    def __call__(self, tensor: np.ndarray) -> Outputs:
        inputs = {self.image: tensor}
        if self.mask:
            sides = (
                fixed or side for fixed, side in zip(self.mask, tensor[:, 0].shape, strict=True)
            )
            inputs["pixel_mask"] = np.ones(tuple(sides), np.int64)
        try:
            return dict(zip(self.outputs, self.session.run(**inputs), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(
                f"{self.name} fails on an input of shape {tensor.shape}. Check --size. "
                f"({first_line(error)})"
            ) from error


def load_onnx(path: Path, request: Request) -> TensorModel:
    request.refuse("An ONNX file", "cfg", engine="onnxruntime")
    session, checksum = _open(path)
    runtime = session.runtime
    inputs = {entry.name: entry for entry in runtime.get_inputs()}
    mask = inputs.pop("pixel_mask", None)
    if len(inputs) != 1:
        raise InputError(
            f"{path} takes {list(inputs)}, not one image. Load a function that wraps it."
        )
    [image] = inputs.values()
    dtype = _TYPES.get(image.type, image.type.removeprefix("tensor(").removesuffix(")"))
    metadata = runtime.get_modelmeta().custom_metadata_map
    if metadata.get("task") in ("segment", "pose", "obb") and not request.output:
        raise InputError(
            f"{path} is a {metadata['task']} model, whose output has more than boxes and classes. "
            "Export a detect model, or name the columns in a card."
        )
    mask_shape = mask and tuple(side if isinstance(side, int) else None for side in mask.shape)
    graph = _Graph(
        path.stem, session, image.name, mask_shape, [o.name for o in runtime.get_outputs()]
    )
    runner = Runner(
        name=path.stem,
        engine="onnxruntime",
        checksum=checksum,
        run=graph,
        usual_size=_stored_size(metadata) or _usual_size(graph.outputs),
        usual_batch=16 if session.on_gpu else 1,
        session=session,
        on_gpu=session.on_gpu,
        labels=_stored_names(metadata),
        classifier_layout=_ULTRALYTICS_CLASSIFIER if metadata.get("task") == "classify" else None,
        **image_input(str(path), image.shape, dtype),
    )
    return TensorModel(runner, request)


_ULTRALYTICS_CLASSIFIER = Layout(
    "classifier-0-1",
    Preparation(resize="crop", crop=1, interpolation="antialias"),
    LAYOUTS["classifier"].output,
)


def _open(path: Path) -> tuple[Session, str]:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path} holds {size:,} bytes, over the limit of 2 GiB.")
    try:
        session = Session(graph := _whole_graph(path))
        session.runtime.get_inputs()
    except Exception as error:  # protobuf's and ONNX Runtime's errors share no base class
        raise InputError(
            f"Can't load {path} ({size:,} bytes) as ONNX. Download or export it again. "
            f"({first_line(error)})"
        ) from error
    return session, hashlib.sha256(graph).hexdigest()


def _whole_graph(path: Path) -> bytes:
    """With any weights that are stored beside the file, since workers may be elsewhere."""
    content = path.read_bytes()
    if b"\x08location" not in content:  # the key that names such a file, after its length
        return content
    return onnx.load(path, format="protobuf").SerializeToString()


def _literal(text: str) -> Any:
    """Ultralytics stores Python reprs. They are parsed as data, and never run."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text[: 1 << 20])
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    return None


def _stored_names(metadata: dict[str, str]) -> tuple[str, ...] | None:
    names = _literal(metadata.get("names", ""))
    return resolve_labels(names, None) if names and isinstance(names, list | dict) else None


def _stored_size(metadata: dict[str, str]) -> tuple[int, int] | None:
    match _literal(metadata.get("imgsz", "")):
        case [int(height), int(width)] if 16 <= min(height, width) <= max(height, width) <= 4096:
            return width, height
    return None


def _usual_size(outputs: list[str]) -> tuple[int, int] | None:
    if "pred_boxes" in outputs:
        return 800, 800
    return (1024, 1024) if "detection_boxes" in outputs else None
