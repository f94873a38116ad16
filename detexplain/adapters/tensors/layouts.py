"""Defines the layouts that `--layout` names. Each equals a card's [input] and [output] tables."""

from dataclasses import dataclass
from typing import Any

from detexplain.adapters.tensors.decoding import Decoding
from detexplain.adapters.tensors.preparation import IMAGENET, Preparation


@dataclass(frozen=True)
class Layout:
    """How a family of models takes its input, and how its outputs are decoded."""

    name: str
    input: Preparation
    output: Decoding


Table = dict[str, Any]
_LETTERBOX: Table = {"resize": "letterbox"}
_YOLOX: Table = {"resize": "top-left", "channels": "bgr", "divide": 1}
_DETR: Table = {"resize": "shorter-side", "interpolation": "antialias", **IMAGENET}
_CENTRES: Table = {"boxes": "[0:4]", "box_format": "cxcywh"}
_V5: Table = _CENTRES | {"objectness": "[4]", "classes": "[5:]"}
_V8: Table = _CENTRES | {"classes": "[4:]"}
_TOP_1: Table = {"score": "[4]", "label": "[5]", "nms": False}
_QUERIES: Table = {"box_format": "cxcywh", "box_units": "fractions", "nms": False}
_LOGITS: Table = _QUERIES | {"boxes": "pred_boxes", "classes": "logits", "activation": "sigmoid"}
_TENSORFLOW: Table = {"box_format": "yxyx", "box_units": "fractions"}
_CLASSIFIER: Table = {"classes": "0"}

_TABLES: dict[str, tuple[Table, Table]] = {
    "yolov5": (_LETTERBOX, _V5),
    "yolov8": (_LETTERBOX, _V8 | {"transposed": True}),
    "end2end": (_LETTERBOX, _TOP_1 | {"boxes": "[0:4]"}),
    "yolov7-nms": (_LETTERBOX, _TOP_1 | {"boxes": "[1:5]", "score": "[6]", "batched": False}),
    "yolox": (_YOLOX, _V5 | {"box_units": "grid"}),
    "yolox-decoded": (_YOLOX, _V5),
    "rtdetr": ({}, _V8 | _QUERIES),
    "rtdetr-top1": ({}, _CENTRES | _QUERIES | _TOP_1),
    "rtdetr-boxes": ({}, {"boxes": "boxes", "score": "scores", "label": "labels", "nms": False}),
    "detr": (_DETR, _LOGITS | {"activation": "softmax", "background": "last"}),
    "deformable-detr": (_DETR, _LOGITS),
    "rtdetr-logits": ({"interpolation": "antialias"}, _LOGITS),
    "darknet-keras": ({}, _V5),
    "darknet-keras-letterbox": (_LETTERBOX | {"pad": 128}, _V5),
    "yolov4-tf": ({}, _V8 | _TENSORFLOW),
    "tf-object-detection": (
        {"resize": "shrink", "divide": 1},
        _TENSORFLOW
        | {"boxes": "detection_boxes", "score": "detection_scores", "label": "detection_classes"}
        | {"first_label": 1, "nms": False},
    ),
    "classifier": ({"resize": "crop", "interpolation": "antialias", **IMAGENET}, _CLASSIFIER),
    "classifier-0-1": ({}, _CLASSIFIER),
    "classifier-0-255": ({"divide": 1}, _CLASSIFIER),
    "classifier-signed": ({"mean": (0.5,) * 3, "deviation": (0.5,) * 3}, _CLASSIFIER),
    "classifier-caffe": (
        {"channels": "bgr", "divide": 1, "mean": (103.939, 116.779, 123.68)},
        _CLASSIFIER,
    ),
}
LAYOUTS = {name: Layout(name, Preparation(**i), Decoding(**o)) for name, (i, o) in _TABLES.items()}
CLASSIFIERS = tuple(name for name in LAYOUTS if name.startswith("classifier"))
# Other names that users know the same layouts by.
ALIASES = {
    "yolov7": "yolov5",
    "yolov9": "yolov8",
    "yolo11": "yolov8",
    "yolov11": "yolov8",
} | dict.fromkeys(("yolov10", "yolo26", "nms"), "end2end")
LOGITS = Decoding(classes="0", activation="softmax")  # the decoding of a classifier's logits
