"""How a model's output tensors become proposals."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt, StringConstraints, model_validator

from detexplain.core.boxes import corners
from detexplain.core.detections import MIN_OBJECTNESS, Proposals
from detexplain.core.errors import InputError
from detexplain.core.frame import Size

# An output's name or number, then any columns: "logits", "1", "output[4]", or "[4:]" of the first.
_SOURCE = r"^([^\[\]]*)(?:\[(\d{1,6})(:(\d{1,6})?)?\])?$"
Source = Annotated[str, StringConstraints(pattern=_SOURCE)]
Outputs = Mapping[str, np.ndarray]


class Decoding(BaseModel):
    """The [output] table of a card."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    boxes: Source | None = None  # none for a classifier
    box_format: Literal["xyxy", "yxyx", "xywh", "cxcywh"] = "xyxy"
    box_units: Literal["pixels", "fractions", "grid"] = "pixels"
    strides: tuple[PositiveInt, ...] = (8, 16, 32)
    objectness: Source | None = None
    classes: Source | None = None  # a score for each class; or else `score` and `label`
    activation: Literal["none", "sigmoid", "softmax"] = "none"
    background: Literal["none", "first", "last"] = "none"
    score: Source | None = None
    label: Source | None = None
    first_label: int = 0
    transposed: bool = False  # proposals run along the last axis
    batched: bool = True  # whether outputs have a batch axis
    nms: bool = True  # whether `detect` should apply it

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.classes is None and None in (self.boxes, self.score, self.label):
            raise ValueError("give classes, or else boxes, score and label")
        return self

    def class_count(self, outputs: Outputs) -> int | None:
        """None where the outputs name only each box's best class, or are an empty list."""
        if self.classes is None or (shape := self.rows(outputs, self.classes).shape) == (0, 1):
            return None
        return shape[1] - (self.background != "none")

    def proposals(self, outputs: Outputs, size: Size, class_count: int) -> Proposals:
        """From one image's outputs, without their batch axis."""
        if self.boxes is None:
            scores = self._class_scores(self.rows(outputs, self.classes))
            return Proposals(np.array([[0, 0, *size]], np.float32), np.ones(1, np.float32), scores)
        boxes = self.rows(outputs, self.boxes)
        if not len(boxes):
            return Proposals(boxes, boxes[:, 0], np.empty((0, class_count), np.float32))
        source = self.score if self.classes is None else self.classes
        scores = self.rows(outputs, source)
        if boxes.shape != (len(scores), 4):
            raise InputError(
                f"Expected 4 columns of boxes for {len(scores)} scores, found {boxes.shape}. "
                "Check --layout."
            )
        if self.classes is not None:
            if scores.shape[1] != class_count + (self.background != "none"):
                raise InputError(
                    f"The model returned {scores.shape[1]} class scores, but has "
                    f"{class_count} names. Check --names."
                )
            scores = self._class_scores(scores)
        objectness = self._objectness(outputs, scores)
        kept = np.flatnonzero(~(objectness < MIN_OBJECTNESS))
        objectness, scores = objectness[kept], scores[kept]
        if self.classes is None:
            scores = self._one_hot(self.rows(outputs, self.label)[kept, 0], class_count)
        elif self.objectness is None:
            scores = scores / objectness[:, None]  # so that confidence stays the model's own score
        return Proposals(self._corners(boxes, kept, size), objectness, scores)

    def rows(self, outputs: Outputs, source: str | None) -> np.ndarray:
        """The columns that `source` names, with a row for each proposal."""
        name, start, colon, stop = re.findall(_SOURCE, source or "")[0]
        if name not in outputs and (not name or name.isdecimal()) and int(name or 0) < len(outputs):
            name = list(outputs)[int(name or 0)]
        if name not in outputs:
            raise InputError(f"The model has no {name!r}, only {list(outputs)}. Check --layout.")
        values = np.asarray(outputs[name], np.float32)
        if self.boxes is None:
            values = values.reshape(1, -1)
        elif values.ndim == 1:
            values = values[:, None]
        elif self.transposed:
            values = values.T
        if values.ndim == 3 and values.shape[1] == 1:  # one box for all classes
            values = values[:, 0]
        if start and values.ndim == 2:
            values = values[
                :, int(start) : (int(stop) if stop else None) if colon else int(start) + 1
            ]
        if values.ndim != 2 or not values.shape[1]:
            raise InputError(
                f"Can't take {source!r} from shape {outputs[name].shape}. Check --layout."
            )
        return values

    def _class_scores(self, raw: np.ndarray) -> np.ndarray:
        if self.activation == "softmax" and raw.shape[1] > 1:
            raw = np.exp(np.maximum(raw - raw.max(axis=1, keepdims=True), -60))
            raw /= raw.sum(axis=1, keepdims=True)
        elif self.activation != "none":  # one logit is a yes against a no
            raw = _sigmoid(raw)
        return {"none": raw, "first": raw[:, 1:], "last": raw[:, :-1]}[self.background]

    def _objectness(self, outputs: Outputs, scores: np.ndarray) -> np.ndarray:
        if self.objectness is not None:
            raw = self.rows(outputs, self.objectness)[:, 0]
            return _sigmoid(raw) if self.activation == "sigmoid" else raw
        # A cosine ignores scale, so with an objectness of 1 every empty proposal would score high.
        if self.activation == "softmax" and self.background != "none":
            return scores.sum(axis=1)
        return scores.max(axis=1)

    def _one_hot(self, labels: np.ndarray, count: int) -> np.ndarray:
        indices = np.rint(np.nan_to_num(labels, nan=-1e9)).astype(int) - self.first_label
        if len(wrong := labels[(indices < 0) | (indices >= count)]):
            raise InputError(
                f"The model returned class {wrong[0]:g}, but it has {count} names, numbered from "
                f"{self.first_label}. Give all its names with --names."
            )
        return (indices[:, None] == np.arange(count)).astype(np.float32)

    def _corners(self, boxes: np.ndarray, kept: np.ndarray, size: Size) -> np.ndarray:
        first, second = boxes[kept, :2], boxes[kept, 2:]
        if self.box_units == "grid":
            cells = grid_cells(size, self.strides)
            if len(cells) != len(boxes):
                raise InputError(
                    f"Strides {self.strides} give {len(cells)} cells at {size}, but the "
                    f"model returns {len(boxes)} rows. Check --layout and --size."
                )
            origin, stride = cells[kept, :2], cells[kept, 2:]
            first, second = (first + origin) * stride, np.exp(np.minimum(second, 20)) * stride
        match self.box_format:
            case "cxcywh":
                xyxy = corners(first, second)
            case "xywh":
                xyxy = np.hstack([first, first + second])
            case "yxyx":
                xyxy = np.hstack([first[:, ::-1], second[:, ::-1]])
            case _:
                xyxy = np.hstack([first, second])
        return xyxy * np.tile(size, 2).astype(np.float32) if self.box_units == "fractions" else xyxy


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(logits, -40)))


@lru_cache(maxsize=16)
def grid_cells(size: Size, strides: tuple[int, ...]) -> np.ndarray:
    """A row of column, row and stride for each cell, finest grid first."""
    blocks = []
    for stride in strides:
        x, y = np.meshgrid(*(np.arange(-(-side // stride)) for side in size))
        blocks.append(np.column_stack([x.ravel(), y.ravel(), np.full(x.size, stride)]))
    return np.concatenate(blocks, dtype=np.float32)
