"""DETR's preparation and output, around its ONNX graph."""

import json
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from detexplain.adapters.detr.graph import DetrGraph, sine_positions
from detexplain.adapters.onnx_session import Session
from detexplain.core.boxes import corners
from detexplain.core.detections import Proposals, prune
from detexplain.core.detector import Detector
from detexplain.core.errors import InputError
from detexplain.core.files import checksum, read_text
from detexplain.core.frame import Frame, Size, size_of
from detexplain.core.labels import Names, resolve_labels

_STRIDE = 32
_LONGEST = 1333 / 800  # times the shorter side, as in training
_positions = lru_cache(maxsize=4)(sine_positions)


def softmax_proposals(logits: np.ndarray, boxes: np.ndarray, size: Size) -> Proposals:
    """One image's queries, whose last logit is "no object" and whose boxes are in 0-1."""
    weights = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True))
    classes = np.maximum(weights[:, :-1].sum(axis=1), 1e-300)
    return prune(
        (corners(boxes[:, :2], boxes[:, 2:]) * np.tile(size, 2)).astype(np.float32),
        (classes / weights.sum(axis=1)).astype(np.float32),
        (weights[:, :-1] / classes[:, None]).astype(np.float32),
    )


class Detr(Detector):
    engine = "onnxruntime"
    needs_nms = False
    multi_label = False

    def __init__(self, weights: Path, config: Path, names: Names | None, size: Size) -> None:
        if size[0] != size[1]:
            raise InputError(
                "DETR keeps an image's proportions: give --size its shorter side alone."
            )
        by_index = json.loads(read_text(config, "config"))["id2label"]
        own = [by_index[str(index)] for index in range(len(by_index))]
        self.name = weights.stem
        self.labels = resolve_labels(own if names is None else names, len(own))
        self.checksum = checksum(weights, size)
        self._shorter = size[0]
        # At full size, a pass holds hundreds of megabytes.
        self._session = Session(DetrGraph(load_file(weights)).build(), max_lanes=4)

    @property
    def lanes(self) -> int:
        return self._session.lanes

    def prepare(self, image: np.ndarray) -> Frame:
        original = size_of(image)
        scale = min(self._shorter / min(original), round(_LONGEST * self._shorter) / max(original))
        # The longer side is rounded down, as the model's own processor does.
        width, height = (
            max(1, round(side * scale) if side == min(original) else int(side * scale + 1e-9))
            for side in original
        )
        pixels = np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
        return Frame(pixels, (0, 0), (width, height), original)

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        width, height = size = size_of(batch[0])
        positions = _positions(-(-height // _STRIDE), -(-width // _STRIDE))
        outputs = self._session.run(pixels=batch, positions=positions)
        return [
            softmax_proposals(logits, boxes, size) for logits, boxes in zip(*outputs, strict=True)
        ]
