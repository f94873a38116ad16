"""Adjusts a layout to the user's options, and to what the model returns for a sample photo."""

from dataclasses import replace
from typing import Any

import numpy as np

from detexplain.adapters.request import Request
from detexplain.adapters.tensors.decoding import Decoding, Outputs
from detexplain.adapters.tensors.infer import FRACTION, is_dense
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import InputError, notify
from detexplain.core.frame import Size
from detexplain.io.names import resolve_labels
from detexplain.io.validation import validate

_ALL_SCORES = "detection_multiclass_scores"
_PADDED = ("letterbox", "rectangle", "top-left")


def input_size(runner: Runner, request: Request) -> Size:
    """Return the model's fixed, requested or usual size, rounded up to a multiple of its stride."""
    if runner.size and request.size not in (None, runner.size):
        raise InputError(
            f"{runner.name} takes only {runner.size[0]}x{runner.size[1]} images. Leave out --size, "
            "or export it again."
        )
    size = runner.size or request.size or runner.usual_size
    if size is None:
        raise InputError(
            f"{runner.name} takes any size, and doesn't say which it was trained at. Give --size, "
            "such as 640 for most YOLOs or 224 for most classifiers."
        )
    width, height = (side + -side % runner.stride for side in size)
    if (width, height) != size:
        notify(f"{runner.name} needs multiples of {runner.stride}, so it gets {width}x{height}.")
    return width, height


def as_requested(layout: Layout, runner: Runner, request: Request) -> Layout:
    """Return the layout with a card's keys applied to it, and then the user's options."""
    for key, schema, overrides in (
        ("input", Preparation, request.input),
        ("output", Decoding, request.output),
    ):
        base = getattr(layout, key)
        checked = validate(schema, base.model_dump(exclude_unset=True) | overrides, f"[{key}]")
        table = base.model_copy(update={name: getattr(checked, name) for name in overrides})
        layout = replace(layout, **{key: table})
    resize = layout.input.resize
    if request.resize and not (request.resize == "letterbox" and resize in _PADDED):
        resize = request.resize  # type: ignore[assignment]
    if runner.size and resize in ("shorter-side", "shrink"):
        resize = "stretch"
    changes = {"resize": resize, "channels": request.channels or layout.input.channels}
    return replace(layout, input=layout.input.model_copy(update=changes))


def refined(layout: Layout, trial: Outputs, size: Size, request: Request) -> Layout:
    """Return the layout with the details that only a trial pass reveals, unless a card sets them.

    Examples are whether a classifier returns logits, and whether boxes are fractions of the image.
    """
    decoding = layout.output
    changes: dict[str, Any] = {}
    if decoding.boxes is None:
        scores = decoding.rows(trial, decoding.classes)
        if "activation" not in decoding.model_fields_set and (
            scores.min() < 0 or scores.max() > 1.001
        ):
            changes["activation"] = "softmax"
        if scores.size == 1 and request.names and len(resolve_labels(request.names, None)) == 2:
            changes["binary"] = True
    elif request.output:
        return layout
    elif decoding == LAYOUTS["end2end"].output and is_dense(next(iter(trial.values())), size):
        # YOLO26 and YOLOv10 are exported with either of their two heads.
        return refined(
            replace(layout, name="yolov8", output=LAYOUTS["yolov8"].output), trial, size, request
        )
    elif _ALL_SCORES in trial:
        # A box comes once for each of its classes, each time with all scores, so it needs NMS.
        changes = {"classes": _ALL_SCORES, "background": _background(trial), "nms": True}
    else:
        if decoding.objectness and (decoding.rows(trial, decoding.objectness) == 1).all():
            changes["objectness"] = None  # YOLOv6 fills that column with ones
        yolo = layout.name.startswith(("yolov5", "yolov8", "end2end"))
        if yolo and 0 < np.abs(decoding.rows(trial, decoding.boxes)).max(initial=0) < FRACTION:
            changes["box_units"] = "fractions"  # Ultralytics' TFLite exports give fractions
    return replace(layout, output=decoding.model_copy(update=changes))


def _background(trial: Outputs) -> str:
    """Return "first" if the class scores start with a background column, or else "none".

    Faster R-CNN and SSD have that column, and EfficientDet and CenterNet may not. The reading that
    better reproduces the detections' own scores wins.
    """
    scores = trial["detection_scores"]
    ids = trial["detection_classes"].astype(int)
    table = np.pad(trial[_ALL_SCORES], [(0, 0), (1, max(ids.max(initial=0), 1))])
    rows = np.flatnonzero(scores > 0)
    without, with_one = (np.abs(table[rows, ids[rows] + i] - scores[rows]).sum() for i in (0, 1))
    return "none" if without < with_one else "first"
