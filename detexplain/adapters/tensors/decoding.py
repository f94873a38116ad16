"""Decodes a model's output tensors into proposals: boxes, objectness and class probabilities."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt, StringConstraints, model_validator

from detexplain.core.backend import NUMPY, Backend, Tensor
from detexplain.core.boxes import corners, enclosing, overlap
from detexplain.core.detections import MAX_CONFIDENCE, MIN_OBJECTNESS, Proposals
from detexplain.core.errors import InputError
from detexplain.core.frame import Size

# A source is an output's name or index, optionally followed by columns: "logits", "1" or
# "output[4]". Columns alone, such as "[4:]", refer to the first output.
_SOURCE = r"^([^\[\]]*)(?:\[(\d{1,6})(:(\d{1,6})?)?\])?$"
Source = Annotated[str, StringConstraints(pattern=_SOURCE)]
DENSE_ROWS = 1000  # an output with more rows is a dense grid, not a list of detections or queries
Outputs = Mapping[str, Tensor]


class Decoding(BaseModel):
    """Where a model's outputs hold boxes and scores, and in which format.

    This is the [output] table of a model card.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    boxes: Source | None = None  # None for a classifier
    box_format: Literal["xyxy", "yxyx", "xywh", "cxcywh"] = "xyxy"
    box_units: Literal["pixels", "fractions", "grid"] = "pixels"
    strides: tuple[PositiveInt, ...] = (8, 16, 32)
    angle: Source | None = None  # the rotation in radians of an oriented box in cxcywh
    objectness: Source | None = None
    classes: Source | None = None  # a score for each class; or else `score` and `label`
    activation: Literal["none", "sigmoid", "softmax"] = "none"
    background: Literal["none", "first", "last"] = "none"
    binary: bool = False  # the model gives one score, for the second of two classes
    score: Source | None = None
    label: Source | None = None
    first_label: int = 0
    transposed: bool = False  # proposals run along the last axis
    batched: bool = True  # whether outputs have a batch axis
    nms: bool = True  # whether `detect` should apply NMS

    @model_validator(mode="after")
    def _complete(self) -> Self:
        """Check that the table names either class scores, or boxes with a score and a label."""
        if self.classes is None and None in (self.boxes, self.score, self.label):
            raise ValueError("give classes, or else boxes, score and label")
        return self

    def class_count(self, outputs: Outputs) -> int | None:
        """Return the number of classes that one image's outputs score, without the background.

        Return None if the outputs name only each box's best class, or are an empty list.
        """
        if self.classes is None:
            return None
        shape = self.rows(outputs, self.classes).shape
        if shape == (0, 1):
            return None
        return 2 if self.binary else shape[1] - (self.background != "none")

    def proposals(
        self, outputs: Outputs, size: Size, class_count: int, near: np.ndarray | None = None
    ) -> Proposals:
        """Decode one image's outputs, given without their batch axis, in NumPy."""
        return self.decode(NUMPY, _as_batch(outputs), size, class_count, near)[0]

    def rows(self, outputs: Outputs, source: str | None) -> np.ndarray:
        """Return the columns that `source` names in one image's outputs, a row per proposal."""
        return self._columns(NUMPY, _as_batch(outputs), source)[0]

    def decode(
        self,
        xp: Backend,
        outputs: Outputs,
        size: Size,
        class_count: int,
        near: np.ndarray | None = None,
    ) -> Proposals:
        """Decode a batch of outputs into proposals that keep the batch axis.

        With NumPy, the batch must hold one image. Weak rows are then dropped before class scores
        are decoded, and if many rows remain, so are the rows that touch none of the boxes `near`.
        """
        scores = self._columns(xp, outputs, self.classes or self.score)
        if self.boxes is None:
            ones = xp.ones_like(scores[:, :, :1])
            whole = ones * xp.constant(np.array([0, 0, *size], np.float32))
            return Proposals(whole, ones[:, :, 0], self._class_scores(xp, scores))
        boxes = self._columns(xp, outputs, self.boxes)
        if not boxes.shape[1]:
            nothing = xp.send(np.empty((boxes.shape[0], 0, class_count), np.float32))
            return Proposals(boxes, boxes[:, :, 0], nothing)
        self._check_shapes(tuple(boxes.shape[1:]), tuple(scores.shape[1:]), class_count)
        objectness = self._objectness(xp, outputs, scores)
        kept = np.flatnonzero(~(objectness[0] < MIN_OBJECTNESS)) if xp is NUMPY else None
        xyxy, oriented = self._boxes(xp, outputs, boxes, kept, size)
        if kept is not None and near is not None and len(kept) > DENSE_ROWS:
            # Rows with NaN or a confidence over 1 are kept, so that they are reported.
            far = (overlap(near, xyxy[0]) == 0).all(axis=0) & (
                objectness[0, kept] <= MAX_CONFIDENCE
            )
            rows = np.flatnonzero(~far)
            kept = kept[rows]
            xyxy = _take_rows(xp, xyxy, rows)
            oriented = _take_rows(xp, oriented, rows)
        objectness = _take_rows(xp, objectness, kept)
        scores = _take_rows(xp, scores, kept)
        if self.classes is None:
            labels = _take_rows(xp, self._columns(xp, outputs, self.label), kept)
            return Proposals(xyxy, objectness, self._one_hot(xp, labels, class_count), oriented)
        scores = self._class_scores(xp, scores)
        if self.objectness is None:  # objectness x probability must equal the model's own score
            scores = scores / xp.maximum(objectness, MIN_OBJECTNESS)[:, :, None]
        return Proposals(xyxy, objectness, scores, oriented)

    def _columns(self, xp: Backend, outputs: Outputs, source: str | None) -> Tensor:
        """Return the values that `source` names, with the shape (batch, proposals, columns)."""
        name, start, colon, stop = _parse_source(source or "")
        if name not in outputs and (not name or name.isdecimal()) and int(name or 0) < len(outputs):
            name = list(outputs)[int(name or 0)]
        if name not in outputs:
            raise InputError(f"The model has no {name!r}, only {list(outputs)}. Check --layout.")
        values = xp.cast(outputs[name], "float32")
        if self.boxes is None:
            values = xp.reshape(values, (values.shape[0], 1, -1))
        elif len(values.shape) == 2:
            values = values[:, :, None]
        elif self.transposed:
            values = xp.swapaxes(values, 1, -1)
        if len(values.shape) == 4 and values.shape[2] == 1:  # one box for all classes
            values = values[:, :, 0]
        if start and len(values.shape) == 3:
            end = (int(stop) if stop else None) if colon else int(start) + 1
            values = values[:, :, int(start) : end]
        if len(values.shape) != 3 or not values.shape[2]:
            shape = tuple(outputs[name].shape[1:])
            raise InputError(f"Can't take {source!r} from shape {shape}. Check --layout.")
        return values

    def _check_shapes(self, boxes: tuple[int, ...], scores: tuple[int, ...], names: int) -> None:
        """Raise an error unless each row has a box, and a score for each of `names` classes."""
        if boxes != (scores[0], 4):
            raise InputError(
                f"Expected 4 columns of boxes for {scores[0]} scores, found {boxes}. "
                "Check --layout."
            )
        if self.classes is not None and scores[1] != names + (self.background != "none"):
            raise InputError(
                f"The model returned {scores[1]} class scores, but has {names} names. "
                "Check --names."
            )

    def _class_scores(self, xp: Backend, raw: Tensor) -> Tensor:
        """Apply the activation to raw class scores, and drop any background column."""
        if self.activation == "softmax" and raw.shape[2] > 1:
            raw = xp.exp(xp.maximum(raw - xp.max(raw, axis=2, keepdims=True), -60))
            raw = raw / xp.sum(raw, axis=2, keepdims=True)
        elif self.activation != "none":  # a softmax over a single logit is also read as a sigmoid
            raw = _sigmoid(xp, raw)
        return xp.concatenate([1 - raw, raw], axis=2) if self.binary else self._foreground(raw)

    def _foreground(self, scores: Tensor) -> Tensor:
        """Return the scores without the background column."""
        columns = {"none": slice(None), "first": slice(1, None), "last": slice(-1)}
        return scores[:, :, columns[self.background]]

    def _objectness(self, xp: Backend, outputs: Outputs, scores: Tensor) -> Tensor:
        """Return each proposal's objectness, derived from its scores if the model gives none."""
        # A constant 1 would not do. Class vectors are compared by cosine similarity, which ignores
        # scale, so every empty proposal would then score high.
        if self.objectness is not None:
            raw = self._columns(xp, outputs, self.objectness)[:, :, 0]
        elif self.classes is None:
            return xp.max(scores, axis=2)
        elif self.activation == "softmax":
            reduce = xp.max if self.background == "none" else xp.sum
            return reduce(self._class_scores(xp, scores), axis=2)
        else:
            raw = xp.max(self._foreground(scores), axis=2)
        return _sigmoid(xp, raw) if self.activation == "sigmoid" else raw

    def _one_hot(self, xp: Backend, labels: Tensor, count: int) -> Tensor:
        """Turn class ids into one-hot vectors, and raise an error for an id that has no name."""
        matches = xp.round(labels[:, :, :1]) - self.first_label == xp.arange(count, dtype="float32")
        known = xp.any(matches, axis=2)
        if not xp.fetch(xp.all(known)):
            wrong = xp.fetch(labels)[~xp.fetch(known)][0, 0]
            raise InputError(
                f"The model returned class {wrong:g}, but it has {count} names, numbered from "
                f"{self.first_label}. Give all its names with --names."
            )
        return xp.cast(matches, "float32")

    def _boxes(
        self, xp: Backend, outputs: Outputs, boxes: Tensor, kept: np.ndarray | None, size: Size
    ) -> tuple[Tensor, Tensor | None]:
        """Return the kept boxes as corners in pixels, and any oriented boxes that they enclose."""
        chosen = _take_rows(xp, boxes, kept)
        first, second = chosen[:, :, :2], chosen[:, :, 2:]
        if self.box_units == "grid":
            cells = grid_cells(size, self.strides)
            if len(cells) != boxes.shape[1]:
                raise InputError(
                    f"Strides {self.strides} give {len(cells)} cells at {size}, but the "
                    f"model returns {boxes.shape[1]} rows. Check --layout and --size."
                )
            cells = _take_rows(xp, xp.constant(cells)[None], kept)
            origin, stride = cells[:, :, :2], cells[:, :, 2:]
            first, second = (first + origin) * stride, xp.exp(xp.minimum(second, 20)) * stride
        if self.box_format == "yxyx":
            first, second = xp.flip(first, -1), xp.flip(second, -1)
        if self.box_units == "fractions":
            sides = xp.constant(np.array(size, np.float32))
            first, second = first * sides, second * sides
        if self.angle:
            angles = _take_rows(xp, self._columns(xp, outputs, self.angle), kept)
            oriented = xp.concatenate([first, second, angles], axis=-1)
            return enclosing(oriented, xp), oriented
        if self.box_format == "cxcywh":
            return corners(first, second, xp), None
        far = first + second if self.box_format == "xywh" else second
        return xp.concatenate([first, far], axis=-1), None


def _take_rows(xp: Backend, values: Tensor | None, kept: np.ndarray | None) -> Tensor:
    """Return the proposals at the indices `kept`, or all of them if `kept` is None."""
    return values if values is None or kept is None else xp.take(values, kept, 1)


def _as_batch(outputs: Outputs) -> Outputs:
    return {name: np.asarray(values)[None] for name, values in outputs.items()}


@lru_cache(maxsize=64)
def _parse_source(source: str) -> tuple[str, str, str, str]:
    """Split a source such as "output[4:]" into its name, start, slice suffix and stop."""
    return re.findall(_SOURCE, source)[0]


def _sigmoid(xp: Backend, logits: Tensor) -> Tensor:
    return 1 / (1 + xp.exp(-xp.maximum(logits, -40)))


@lru_cache(maxsize=16)
def grid_cells(size: Size, strides: tuple[int, ...]) -> np.ndarray:
    """Return a (column, row, stride) entry for each cell of the grids, finest grid first."""
    blocks = []
    for stride in strides:
        x, y = np.meshgrid(*(np.arange(-(-side // stride)) for side in size))
        blocks.append(np.column_stack([x.ravel(), y.ravel(), np.full(x.size, stride)]))
    return np.concatenate(blocks, dtype=np.float32)
