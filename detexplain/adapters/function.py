"""Adapts a user's Python function, which is either a whole model or a decoder of raw outputs."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Decoding
from detexplain.adapters.tensors.fitting import input_size
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import InputForm, Preparation
from detexplain.adapters.tensors.runner import Runner
from detexplain.adapters.tensors.signature import as_array
from detexplain.core.backend import NUMPY
from detexplain.core.errors import InputError, notify
from detexplain.core.targets import is_results, results_parts
from detexplain.io.files import digest
from detexplain.io.images import read_image, sample_photo
from detexplain.io.names import resolve_labels

_LONGEST_SIDE = 1280
_ID_KEYS = ("labels", "class_ids", "class_id", "classes")
_RESULT_FORMS = (
    "For each image, return (boxes, scores) of shapes (n, 4) and (n, classes), or (boxes, scores, "
    "class ids) of shapes (n, 4), (n,) and (n,). A classifier returns one array (images, classes)."
)


@dataclass(frozen=True)
class _Function:
    """A user's function of a batch of images, with its result converted to named outputs."""

    function: Callable[[np.ndarray], Any]

    def __call__(self, batch: np.ndarray) -> Any:
        """Call the function on a batch, and return its result in the form that `read` gives."""
        # Pass a copy, because the caller reuses its buffer and the function may draw on the images.
        return self.read(self.function(batch.copy()), len(batch))

    @staticmethod
    def read(result: Any, count: int) -> Any:
        """Convert any supported result for `count` images to a dict of outputs.

        A detector gives "boxes", "scores" and perhaps "labels", each a list with an array for each
        image. A classifier gives "classes", one array of shape (images, classes).
        """
        if isinstance(result, list) and result and getattr(result[0], "probs", None) is not None:
            # An Ultralytics classifier returns a list of Results.
            result = np.array([as_array(entry.probs.data) for entry in result])
        if hasattr(result, "shape"):
            scores = as_array(result)
            if scores.ndim != 2 or len(scores) != count:
                raise InputError(
                    f"The function returned one array of shape {scores.shape}. {_RESULT_FORMS}"
                )
            return {"classes": scores}
        if isinstance(result, Mapping):
            result = _parts(result)
        try:
            # A tuple holds whole batches of each part, and a list holds each image's parts.
            by_image = [
                _parts(returned)
                for returned in (zip(*result, strict=True) if isinstance(result, tuple) else result)
            ]
            images = [_arrays(*parts) for parts in by_image]
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(
                f"Can't read what the function returned ({error}). {_RESULT_FORMS}"
            ) from error
        if len(images) != count:
            raise InputError(
                f"The function returned {len(images)} results for {count} images. {_RESULT_FORMS}"
            )
        return {
            key: [outputs[key] for outputs in images]
            for key in images[0]
            if all(key in per_image for per_image in images)
        }


def _parts(result: Any) -> tuple[Any, ...]:
    """Return (boxes, scores) or (boxes, scores, class ids) from any supported container."""
    if hasattr(result, "class_id"):  # supervision's Detections
        return result.xyxy, result.confidence, result.class_id
    if is_results(result):
        return results_parts(result)
    if isinstance(result, Mapping):
        ids = [result[key] for key in _ID_KEYS if key in result]
        return result["boxes"], result["scores"], *ids[:1]
    return tuple(result)


def _arrays(boxes: Any, scores: Any, *ids: Any) -> dict[str, np.ndarray]:
    """Return one image's boxes, scores and any class ids as float32 arrays of checked shapes.

    Whether class ids are given decides how the scores are read, which works even if nothing was
    found.
    """
    boxes, scores, *labels = (
        as_array([] if part is None else part).astype(np.float32) for part in (boxes, scores, *ids)
    )
    if labels and scores.size == len(boxes):
        scores = scores.ravel()
    elif scores.ndim == 1 and not labels:
        scores = scores[:, None]  # a detector of one class
    boxes = boxes if boxes.size else np.empty((0, 4), np.float32)
    parts = dict(
        zip(("boxes", "scores", "labels")[: 2 + len(labels)], (boxes, scores, *labels), strict=True)
    )
    if (
        boxes.shape != (len(scores), 4)
        or scores.ndim > 2
        or any(ids.size != len(boxes) for ids in labels)
    ):
        raise ValueError(" and ".join(f"{name} {part.shape}" for name, part in parts.items()))
    return parts


def _source_code(function: Any) -> str:
    """Return a function's source code, or "" if it is not available."""
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


def _decoding(trial: Mapping[str, Any], request: Request) -> Decoding:
    """Choose how to read a function's outputs, from its result for the sample photo."""
    if "classes" in trial:
        return Decoding(classes="classes")
    if trial["scores"][0].ndim != 2:
        return Decoding(boxes="boxes", score="scores", label="labels")
    if trial["scores"][0].shape == (0, 1) and request.names is None:
        raise InputError(
            "The function finds nothing in a sample photo, which hides how many classes it has. "
            "Give names."
        )
    return Decoding(boxes="boxes", classes="scores")


def load_function(function: Callable[[np.ndarray], Any], request: Request) -> Runner:
    """Return a runner for a function of uint8 RGB images, after trying it on a sample photo."""
    request.refuse("A function", "cfg", "layout", "device", "decode")
    size = request.size or (_LONGEST_SIDE, _LONGEST_SIDE)
    preparation = Preparation(resize="stretch" if request.size else "shrink")
    pixels = preparation.prepare(read_image(sample_photo()), size).pixels
    result = function(pixels[None].copy())
    trial = _Function.read(result, 1)
    name = getattr(function, "__name__", type(function).__name__)
    runner = Runner(
        name=name,
        engine="python",
        # A function has no file to hash, so it is known by its code and its result for one photo.
        checksum=digest(
            name,
            _source_code(function),
            *(np.round(parts[0], 2).tolist() for parts in trial.values()),
        ),
        run=_Function(function),
        form=InputForm(channels_last=True, dtype="uint8"),
        usual_size=size,
        usual_batch=8,
        layout=Layout("function", preparation, _decoding(trial, request)),
    )
    if not (isinstance(result, list) and is_results(result[0])):
        return runner
    if request.channels is None and np.array_equal(result[0].orig_img, pixels):
        notify(
            f"{name} passes RGB arrays to Ultralytics, which takes them for BGR. Give "
            'channels="bgr", '
            "or give load_model the YOLO object itself, which also makes better maps."
        )
    assert runner.layout
    selected = runner.layout.output.model_copy(update={"nms": False})  # Ultralytics has run NMS
    layout = replace(runner.layout, output=selected)
    return replace(runner, labels=resolve_labels(result[0].names, None), layout=layout)


@dataclass(frozen=True)
class _Decoded:
    """A model whose raw outputs go through the user's `decode` function, one image at a time."""

    runner: Runner
    decode: Callable[..., Any]

    def __call__(self, tensor: np.ndarray) -> Any:
        xp = self.runner.backend() if self.runner.backend else NUMPY
        outputs = {
            name: xp.fetch(output) for name, output in self.runner.run(xp.send(tensor)).items()
        }
        height, width = tensor.shape[1:3] if self.runner.form.channels_last else tensor.shape[2:]
        images = ({k: v[index] for k, v in outputs.items()} for index in range(len(tensor)))
        return _Function.read(
            [self.decode(image_outputs, (width, height)) for image_outputs in images], len(tensor)
        )


def with_decoder(runner: Runner, decode: Callable[..., Any], request: Request) -> Runner:
    """Return a runner that reads the model's outputs with the user's `decode` function.

    A layout then says only how the input is prepared.
    """
    if not callable(decode):
        raise InputError("decode is a function of one image's outputs and the input's size.")
    run = _Decoded(runner, decode)
    size = input_size(runner, request)
    preparation = (request.layout or runner.layout or LAYOUTS["classifier-0-1"]).input
    pixels = preparation.prepare(read_image(sample_photo()), size).pixels
    trial = run(
        preparation.tensor(NUMPY, np.array([pixels] * (runner.batch or 1)), size, runner.form)
    )
    return replace(
        runner,
        checksum=digest(runner.checksum, _source_code(decode)),
        run=run,
        backend=None,
        runs_python=True,
        layout=Layout("function", preparation, _decoding(trial, request)),
    )
