"""Loads a TFLite file as a runner on LiteRT."""

import hashlib
import io
import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Outputs
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.tensors.signature import image_input
from detexplain.adapters.ultralytics.conventions import literal, with_metadata
from detexplain.core.errors import InputError, first_line, notify, require
from detexplain.system.threads import usable_cores

_LARGEST_ATTACHMENT = 1 << 20
_POST_PROCESSED = Layout(
    "tflite-detection",
    LAYOUTS["classifier-signed"].input,
    LAYOUTS["tf-object-detection"].output.model_copy(update={"first_label": 0}),
)


class _Interpreter:
    """A TFLite model as a function that quantises its input and dequantises its outputs."""

    def __init__(self, content: bytes, truncates: bool = False) -> None:
        """Keep the model. `truncates` quantises inputs as Ultralytics does, without rounding."""
        self._content = content
        self.truncates = truncates

    def __reduce__(self) -> tuple[Any, ...]:
        return _Interpreter, (self._content, self.truncates)

    @cached_property
    def runtime(self) -> Any:
        litert = require("ai_edge_litert.interpreter", "tflite")
        runtime = litert.Interpreter(model_content=self._content, num_threads=usable_cores())
        runtime.allocate_tensors()
        return runtime

    @cached_property
    def image(self) -> dict[str, Any]:
        """Return LiteRT's description of the image input."""
        return self.runtime.get_input_details()[0]

    @cached_property
    def outputs(self) -> list[dict[str, Any]]:
        return self.runtime.get_output_details()

    @property
    def span(self) -> tuple[float, float] | None:
        """Return the range of real values that a quantised input covers, or None if unquantised."""
        scale, zero = self.image["quantization"]
        if not scale:
            return None
        limits = np.iinfo(self.image["dtype"])
        return (limits.min - zero) * scale, (limits.max - zero) * scale

    @property
    def takes_pixels(self) -> bool:
        """Return whether the input's 256 levels map one to one onto pixel values.

        That holds for an 8-bit input that is not quantised, or that covers -1 to 1 or 0 to 255.
        """
        if np.dtype(self.image["dtype"]).itemsize > 1:
            return False
        return self.span is None or any(
            np.allclose(self.span, usual, atol=0.02 * usual[1]) for usual in ((-1, 1), (0, 255))
        )

    def __call__(self, tensor: np.ndarray) -> Outputs:
        dtype = self.image["dtype"]
        scale, zero = self.image["quantization"]
        if self.takes_pixels:
            tensor = tensor.astype(np.int16) + np.iinfo(dtype).min
        elif scale:
            tensor = (np.trunc if self.truncates else np.rint)(tensor / scale + zero)
            tensor = tensor.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        self.runtime.set_tensor(self.image["index"], tensor.astype(dtype, copy=False))
        self.runtime.invoke()
        arrays = list(map(self._dequantised, self.outputs))
        if self.post_processes:
            return _detections(arrays)
        names = (entry["name"].replace("[", "(").replace("]", ")") for entry in self.outputs)
        return dict(zip(names, arrays, strict=True))

    def _dequantised(self, entry: dict[str, Any]) -> np.ndarray:
        values = self.runtime.get_tensor(entry["index"])
        scale, zero = entry["quantization"]
        return (values.astype(np.float32) - zero) * scale if scale else values

    @cached_property
    def post_processes(self) -> bool:
        """Return whether the model ends in TFLite's own box decoding and NMS operation."""
        return len(self.outputs) == 4 and b"TFLite_Detection_PostProcess" in self._content


def _detections(arrays: list[np.ndarray]) -> Outputs:
    """Name the outputs of TFLite's post-processing, and drop the rows beyond its count.

    TensorFlow 1 lists boxes, classes, scores and count. TensorFlow 2 lists scores, boxes, count and
    classes.
    """
    [boxes], [count] = ([array for array in arrays if array.ndim == axes] for axes in (3, 1))
    classes, scores = (array[:, : int(count[0])] for array in arrays if array.ndim == 2)
    # Converters have used other orders too, so the values decide if they can: class ids are whole.
    if (classes % 1).any() or (arrays[0] is not boxes and not (scores % 1).any()):
        classes, scores = scores, classes
    boxes = boxes[:, : int(count[0])]
    return {"detection_boxes": boxes, "detection_scores": scores, "detection_classes": classes}


def load_tflite(path: Path, request: Request) -> Runner:
    """Return a runner for a TFLite file, inferring its normalisation from the input's range."""
    request.refuse("A TFLite file", "cfg")
    if request.device not in (None, "cpu"):
        raise InputError("A TFLite file runs on the CPU. Leave out --device.")
    content = path.read_bytes()
    interpreter = _Interpreter(content)
    try:
        inputs = interpreter.runtime.get_input_details()
    except InputError:
        raise
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Can't load {path} on LiteRT. Download it again, or convert it with built-in "
            f"operations only, and not for an Edge TPU. ({first_line(error)})"
        ) from error
    if len(inputs) != 1:
        raise InputError(
            f"{path} takes {len(inputs)} inputs, not one image. Load a function that wraps it."
        )
    dtype = "uint8" if interpreter.takes_pixels else "float32"
    span = interpreter.span
    takes_0_to_1 = span is not None and span[0] > -0.1 and span[1] < 1.5
    runner = Runner(
        name=path.stem,
        engine="litert",
        checksum=hashlib.sha256(content).hexdigest(),
        run=interpreter,
        runs_python=False,
        classifier_layout=LAYOUTS["classifier-0-1"] if takes_0_to_1 or dtype == "uint8" else None,
        **image_input(str(path), inputs[0]["shape"].tolist(), dtype),
    )
    # A Teachable Machine model is recognised by the TensorFlow.js layer names in its head.
    if dtype != "uint8" and not takes_0_to_1 and b"dense_Dense" in content:
        runner = replace(runner, classifier_layout=LAYOUTS["classifier-signed"])
    if interpreter.post_processes:
        layout = (
            replace(_POST_PROCESSED, input=LAYOUTS["classifier-0-1"].input)
            if takes_0_to_1
            else _POST_PROCESSED
        )
        runner = replace(runner, layout=layout)
        if dtype != "uint8" and not (takes_0_to_1 or request.input):
            notify(
                f"{path.stem} gets values from -1 to 1, as is usual. A card's [input] changes that."
            )
    return _with_attachments(runner, content)


def _with_attachments(runner: Runner, content: bytes) -> Runner:
    """Add what the zip archive at the end of a TFLite file says about the model.

    Exporters append either Ultralytics' metadata or a text file with a label on each line.
    """
    file = io.BytesIO(content)
    if not zipfile.is_zipfile(file):
        return runner
    with zipfile.ZipFile(file) as archive:
        small = (entry for entry in archive.infolist() if entry.file_size < _LARGEST_ATTACHMENT)
        texts = {entry.filename: archive.read(entry).decode(errors="replace") for entry in small}
    for text in texts.values():
        metadata = literal(text)
        if isinstance(metadata, dict) and "names" in metadata:
            return with_metadata(replace(runner, run=_Interpreter(content, True)), metadata)
    for name, text in texts.items():
        labels = [line.strip() for line in text.strip().splitlines()]
        if name.endswith(".txt") and labels:
            # The post-processing counts classes from the first that is not the background.
            background = runner.layout is not None and labels[0] in ("???", "background")
            return replace(runner, labels=tuple(labels[1:] if background else labels))
    return runner
