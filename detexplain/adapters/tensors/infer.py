"""Infers a model's layout from its outputs for a photo, or asks the user if they are ambiguous."""

import numpy as np

from detexplain.adapters.tensors.decoding import Outputs, grid_cells
from detexplain.core.errors import InputError
from detexplain.core.frame import Size

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
FRACTION = 3  # no box in fractions of the image reaches this, and some box in pixels does
_LOG_SIZE = 20  # no undecoded offset or logarithm of a size reaches this, and some pixel box does


def infer_layout(name: str, outputs: Outputs, size: Size, channels_last: bool) -> str:
    """Return the name of the only layout that fits the outputs, or raise an error with advice."""
    candidates = _candidates(outputs, size, channels_last)
    if len(candidates) == 1:
        return candidates[0]
    shapes = ", ".join(f"{key} {values.shape}" for key, values in outputs.items())
    if candidates:
        advice = f"That could be {' or '.join(candidates)}: choose with --layout, or write a card."
    elif all(values.ndim == 5 for values in outputs.values()):
        advice = "Those are heads without their decoding: export it again with --grid."
    else:
        advice = (
            "That is no known layout. If it holds decoded boxes, name one with --layout, or "
            "describe it in a card. If not, write a function that decodes it, and give that in "
            "Python: load_model(..., decode=...)."
        )
    raise InputError(f"{name} returns {shapes}. {advice}")


def _candidates(outputs: Outputs, size: Size, channels_last: bool) -> list[str]:
    """Return the names of all layouts that fit the outputs' names, shapes and values."""
    if {"detection_boxes", "detection_scores", "detection_classes"} <= outputs.keys():
        return ["tf-object-detection"]
    if {"logits", "pred_boxes"} <= outputs.keys():
        logits = outputs["logits"][0]
        empty_queries = np.mean(logits.argmax(axis=1) == logits.shape[1] - 1)
        if empty_queries > 0.5 and np.median(logits[:, -1]) > 0:
            return ["detr"]
        return ["detr", "deformable-detr", "rtdetr-logits"]
    # Older YOLOv5 exports also return each head before decoding.
    tensors = [values for values in outputs.values() if values.ndim != 5]
    if len(tensors) != 1:
        return []
    [values] = tensors
    numbered = (
        values.shape[1:] == (7,) and _all_whole(values[:, [0, 5]]) and _all_in_0_to_1(values[:, 6])
    )
    if numbered and (not len(values) or values[:, 1:5].max() > FRACTION):
        return ["yolov7-nms"]
    if values.ndim in (2, 4) and values.size == len(values) * values.shape[1]:
        return ["classifier"]
    if values.ndim != 3 or values.shape[2] < 5:
        return []
    rows = values[0].astype(np.float32)
    return _dense_layouts(rows, size) or _sparse_layouts(rows, channels_last)


def is_dense(output: np.ndarray, size: Size) -> bool:
    """Return whether one image's output has a column for each cell of YOLOv8's grids."""
    cells = (len(grid_cells(size, strides)) for strides in _STRIDES)
    return output.ndim == 2 and len(output) > 4 and output.shape[1] in cells


def _dense_layouts(rows: np.ndarray, size: Size) -> list[str]:
    """Return the fitting layouts that have a row for each grid cell, or for each anchor of one."""
    cells = [len(grid_cells(size, strides)) for strides in _STRIDES]
    if is_dense(rows, size) and _all_in_0_to_1(rows[4:]):
        return ["yolov8"]
    if rows.shape[1] < 6 or not _all_in_0_to_1(rows[:, 4:]):
        return []
    decoded = rows[:, :4].max() > _LOG_SIZE or (
        rows[:, :4].min() > -0.1 and rows[:, :2].max() < 1.1
    )
    if len(rows) in [3 * count for count in cells] and decoded:
        return ["yolov5"]
    if len(rows) in cells and not _all_whole(rows[:, 5]):
        if rows[:, :4].max() > _LOG_SIZE:
            return ["yolox-decoded", "yolov5"]
        if not _all_in_0_to_1(np.abs(rows[:, :4]) / 1.5):
            return ["yolox"]
    return []


def _sparse_layouts(rows: np.ndarray, channels_last: bool) -> list[str]:
    """Return the fitting layouts that have a row for each query, or for each filtered box."""
    tensorflow_port = ["yolov4-tf"] if channels_last else []
    if not len(rows):
        return ["end2end", "yolov4-tf"] if rows.shape[1] == 6 else tensorflow_port
    in_pixels = rows[:, :4].max() > FRACTION
    as_corners = (rows[:, 2:4] >= rows[:, :2]).all()
    if rows.shape[1] == 6 and _all_whole(rows[:, 5]) and _all_in_0_to_1(rows[:, 4]):
        if not rows.any() or (in_pixels and as_corners):
            return ["end2end"]
        return [] if in_pixels or as_corners else ["rtdetr-top1"]
    if not _all_in_0_to_1(rows[:, 4:]):
        return []
    if in_pixels:
        return [] if as_corners else ["yolov5", "yolox-decoded"]
    if as_corners:
        return tensorflow_port
    # Normalised YOLO exports look the same, but have thousands of rows.
    return ["rtdetr"] if len(rows) <= 1000 else []


def _all_in_0_to_1(values: np.ndarray) -> bool:
    """Return whether all values lie between 0 and 1, allowing for rounding."""
    return bool(((values > -1e-3) & (values < 1.001)).all())


def _all_whole(values: np.ndarray) -> bool:
    return bool((np.abs(values - np.rint(values)) < 1e-8).all())
