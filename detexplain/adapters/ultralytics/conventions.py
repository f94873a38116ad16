"""Holds Ultralytics' conventions for inputs and outputs, and reads the metadata of its exports."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from detexplain.adapters.detector import Rules
from detexplain.adapters.tensors.decoding import Decoding, Outputs
from detexplain.adapters.tensors.infer import infer_layout, is_dense
from detexplain.adapters.tensors.layouts import LAYOUTS, Layout
from detexplain.adapters.tensors.preparation import Preparation
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import notify
from detexplain.core.frame import Size
from detexplain.io.names import resolve_labels

RULES = Rules(nms_iou=0.7, max_detections=300, multi_label=False, clip=True)
CLASSIFIER = Layout(
    "classifier-0-1",
    Preparation(resize="crop", crop=1, interpolation="antialias"),
    LAYOUTS["classifier"].output,
)
_NOT_EXPLAINED = {
    "segment": "a segmentation model. Its boxes are explained, and not its masks",
    "pose": "a pose model. Its boxes are explained, and not its keypoints",
    "obb": "a model of oriented boxes. Each is explained by the upright box around it",
}


def task_rules(name: str, task: str) -> Rules:
    """Return the post-processing rules for a task, and tell the user what is not explained."""
    if task in _NOT_EXPLAINED:
        notify(f"{name} is {_NOT_EXPLAINED[task]}.")
    upright = task != "obb"
    return Rules() if task == "classify" else replace(RULES, clip=upright, own_validation=upright)


def head_decoding(task: str, classes: int, output: str = "", **form: Any) -> Decoding:
    """Return the decoding of rows that hold a box, class scores, and then the task's extras.

    `form` overrides fields of the decoding.
    """
    end = 4 + classes
    table = {"boxes": f"{output}[0:4]", "box_format": "cxcywh", "classes": f"{output}[4:{end}]"}
    if task == "obb":
        form |= {"angle": f"{output}[{end}]", "box_format": "cxcywh"}
    return Decoding.model_validate(table | form)


def literal(text: Any) -> Any:
    """Parse a metadata value as JSON or a Python literal, or return None if it is neither.

    Ultralytics stores Python reprs, which are parsed as data and never run. A value that is not
    text is returned unchanged.
    """
    if not isinstance(text, str):
        return text
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text[: 1 << 20])
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
    return None


def with_metadata(runner: Runner, metadata: Mapping[str, Any]) -> Runner:
    """Return the runner with the names, size, rules and layout that an export's metadata gives."""
    names = literal(metadata.get("names"))
    task = metadata.get("task")
    if names and isinstance(names, list | dict):
        runner = replace(runner, labels=resolve_labels(names, None))
    match literal(metadata.get("imgsz")):
        case [int(height), int(width)] if 16 <= min(height, width) <= max(height, width) <= 4096:
            runner = replace(runner, usual_size=(width, height))
    if task == "classify":
        return replace(runner, classifier_layout=CLASSIFIER)
    if task not in ("detect", *_NOT_EXPLAINED) or not runner.labels:
        return runner
    stride = literal(metadata.get("stride"))
    stride = stride if stride in (8, 16, 32, 64) and not runner.size else None
    rules = task_rules(runner.name, task)
    if re.search("(?i)rt-?detr", f"{metadata.get('head')} {metadata.get('description')}"):
        task = "queries"
        rules = replace(rules, clip=False)
    return replace(
        runner,
        rules=rules,
        stride=stride or 1,
        layout_for=partial(_export_layout, runner.name, task, len(runner.labels), stride),
    )


def _export_layout(
    name: str, task: str, classes: int, stride: int | None, outputs: Outputs, size: Size
) -> Layout:
    """Choose an export's layout from its task and the outputs of a trial pass.

    `stride` is given for an export that takes any size. Its input is then padded only to a multiple
    of the stride.
    """
    # Boxes are in the output with three axes. Mask prototypes have four, and may come first in
    # TFLite.
    key = next((key for key, values in outputs.items() if values.ndim == 3), "")
    key = key if len(outputs) > 1 else ""
    rows = outputs[key or next(iter(outputs))][0]
    letterbox = LAYOUTS["yolov8"].input
    if task == "queries" or (task == "detect" and (rows.shape[-1] != 6 or is_dense(rows, size))):
        layout = LAYOUTS[infer_layout(name, outputs, size, channels_last=False)]
    elif task == "detect":
        layout = LAYOUTS["end2end"]
    elif is_dense(rows, size):
        decoding = head_decoding(task, classes, key, transposed=True)
        layout = Layout(f"yolov8-{task}", letterbox, decoding)
    else:
        best: dict[str, Any] = {"score": f"{key}[4]", "label": f"{key}[5]", "nms": False}
        if task == "obb":
            best |= {"angle": f"{key}[6]", "box_format": "cxcywh"}
        layout = Layout(f"end2end-{task}", letterbox, Decoding(boxes=f"{key}[0:4]", **best))
    if stride and layout.input == letterbox:
        return replace(layout, input=Preparation(resize="rectangle", stride=stride))
    return layout
