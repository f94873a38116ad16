"""The model's own quality: average precision from pycocotools, or a classifier's accuracy."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox

AP_THRESHOLD = 0.005
Scored = Iterable[tuple[Sequence[TrueBox], DetectionTable]]  # each image's truth and detections


def average_precision(images: Scored, labels: Sequence[str]) -> dict[str, float] | None:
    """COCO's AP and AP50, from 0 to 1. None if no true box is of a class that the model has."""
    return mean_over_classes(class_average_precision(images, labels))


def mean_over_classes(by_class: dict[str, np.ndarray]) -> dict[str, float] | None:
    if not by_class:
        return None
    by_iou = np.mean(list(by_class.values()), axis=0)
    return {"ap": float(by_iou.mean()), "ap50": float(by_iou[0])}


def class_average_precision(images: Scored, labels: Sequence[str]) -> dict[str, np.ndarray]:
    """For each class that has true boxes, its AP at each IoU from 0.5 to 0.95."""
    truth: dict[str, list[dict[str, Any]]] = defaultdict(list)
    found: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for image, (boxes, detections) in enumerate(images):
        for box in boxes:
            truth[box.label].append(_annotation(image, box.xyxy) | {"iscrowd": int(box.crowd)})
        for xyxy, score, index in zip(
            detections.xyxy.tolist(),
            detections.confidence.tolist(),
            detections.classes,
            strict=True,
        ):
            found[labels[index]].append(_annotation(image, xyxy) | {"score": score})

    # One class at a time, because pycocotools' tables for all of them take gigabytes.
    return {
        label: _precision(boxes, found[label])
        for label, boxes in truth.items()
        if label in labels and not all(box["iscrowd"] for box in boxes)
    }


def accuracy(images: Scored, labels: Sequence[str]) -> dict[str, float] | None:
    """A classifier's top-1 accuracy, over the images that have one label which it knows."""
    right = [
        len(found) > 0 and labels[found.classes[0]] == truth[0].label
        for truth, found in images
        if len(truth) == 1 and truth[0].label in labels
    ]
    return {"accuracy": float(np.mean(right))} if right else None


def _annotation(image: int, xyxy: Sequence[float]) -> dict[str, Any]:
    x0, y0, x1, y1 = xyxy
    return {"image_id": image, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0], "area": 1}


def _precision(truth: list[dict[str, Any]], results: list[dict[str, Any]]) -> np.ndarray:
    """One class's AP at each IoU threshold."""
    images = [{"id": image} for image in {entry["image_id"] for entry in truth + results}]

    def indexed(entries: list[dict[str, Any]]) -> COCO:
        coco = COCO()
        numbered = [entry | {"id": number} for number, entry in enumerate(entries, 1)]
        coco.dataset = {"images": images, "categories": [{"id": 1}], "annotations": numbered}
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(indexed(truth), indexed(results), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.params.maxDets = [len(results) + 1]  # each image's are capped already
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation.eval["precision"][:, :, 0, 0, 0].mean(axis=1)
