"""Any Python function from a batch of images to boxes and scores."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Decoding
from detexplain.adapters.tensors.detector import Runner, TensorModel
from detexplain.adapters.tensors.layouts import Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.signature import as_array
from detexplain.core.errors import InputError
from detexplain.io.files import digest
from detexplain.io.images import read_image, sample_photo

_LONGEST = 1280
_ID_KEYS = ("labels", "class_ids", "class_id", "classes")
_FORMS = (
    "For each image, return (boxes, scores) of shapes (n, 4) and (n, classes), or (boxes, scores, "
    "class ids) of shapes (n, 4), (n,) and (n,). A classifier returns one array (images, classes)."
)


@dataclass(frozen=True)
class _Function:
    function: Callable[[np.ndarray], Any]

    def __call__(self, batch: np.ndarray) -> Any:
        """Each part of the result as a list over images, or a classifier's scores."""
        result = self.function(
            batch.copy()
        )  # the probe reuses its buffer, and a function may draw on it
        if hasattr(result, "shape"):
            scores = as_array(result)
            if scores.ndim != 2 or len(scores) != len(batch):
                raise InputError(
                    f"The function returned one array of shape {scores.shape}. {_FORMS}"
                )
            return {"classes": scores}
        if isinstance(result, Mapping):
            result = _parts(result)
        try:
            # A tuple holds whole batches of each part, and a list holds each image's parts.
            by_image = [
                _parts(one)
                for one in (zip(*result, strict=True) if isinstance(result, tuple) else result)
            ]
            images = [_arrays(*parts) for parts in by_image]
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(
                f"Can't read what the function returned ({error}). {_FORMS}"
            ) from error
        if len(images) != len(batch):
            raise InputError(
                f"The function returned {len(images)} results for {len(batch)} images. {_FORMS}"
            )
        return {
            key: [one[key] for one in images]
            for key in images[0]
            if all(key in one for one in images)
        }


def _parts(result: Any) -> tuple[Any, ...]:
    if hasattr(result, "class_id"):  # supervision's Detections
        return result.xyxy, result.confidence, result.class_id
    if isinstance(result, Mapping):
        ids = [result[key] for key in _ID_KEYS if key in result]
        return result["boxes"], result["scores"], *ids[:1]
    return tuple(result)


def _arrays(boxes: Any, scores: Any, *ids: Any) -> dict[str, np.ndarray]:
    """The number of parts tells the form, even where nothing was found."""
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


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


def load_function(function: Callable[[np.ndarray], Any], request: Request) -> TensorModel:
    request.refuse("A function", "cfg", "layout")
    size = request.size or (_LONGEST, _LONGEST)
    preparation, run = (
        Preparation(resize="stretch" if request.size else "shrink"),
        _Function(function),
    )
    trial = run(preparation.prepare(read_image(sample_photo()), size).pixels[None])
    if "classes" in trial:
        decoding = Decoding(classes="classes")
    elif trial["scores"][0].ndim == 2:
        decoding = Decoding(boxes="boxes", classes="scores")
        if trial["scores"][0].shape == (0, 1) and request.names is None:
            raise InputError(
                "The function finds nothing in a sample photo, which hides how "
                "many classes it has. Give names."
            )
    else:
        decoding = Decoding(boxes="boxes", score="scores", label="labels")
    name = getattr(function, "__name__", type(function).__name__)
    runner = Runner(
        name=name,
        engine="python",
        # A function has no file to hash, so it is known by its code and its result for one photo.
        checksum=digest(
            name, _source(function), *(np.round(parts[0], 2).tolist() for parts in trial.values())
        ),
        run=run,
        channels_last=True,
        dtype=np.dtype(np.uint8),
        usual_size=size,
        usual_batch=8,
        layout=Layout("function", preparation, decoding),
    )
    return TensorModel(runner, request)
