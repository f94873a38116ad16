"""The probe's masking and scoring in `keras.ops`: only codes go in, and only scores come out.

Each step mirrors its NumPy form, in `Painter` and `Scorer`, and the tests hold the two together.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from detexplain.core.boxes import MATCH_IOU
from detexplain.core.detections import MIN_OBJECTNESS
from detexplain.core.device import Device, Tensor
from detexplain.core.frame import Frame, size_of
from detexplain.perturb.masks import Masks
from detexplain.probe.score import Scorer

_BLEND_GUARD = 1e-5  # which OpenCV's blend adds to the weights' sum, and which settles ties


class DeviceProbe:
    def __init__(self, device: Device, frame: Frame, fill: np.ndarray) -> None:
        self._device, self._ops = device, device.ops
        hidden = frame.pixels.copy()
        hidden[frame.window] = fill
        self._shown, self._hidden = (self._send(x.astype("f")) for x in (frame.pixels, hidden))
        spare = np.subtract(size_of(frame.pixels), frame.size) - frame.origin
        self._padding = [(0, 0), *((frame.origin[i], int(spare[i])) for i in (1, 0))]
        # A search runs on the same cells many times, so the last tables stay on the device.
        self._sent: tuple[np.ndarray, list[Tensor]] | None = None

    def run(self, masks: Masks, passes: range, scorer: Scorer) -> Iterator[np.ndarray]:
        """`Scores.values`, a batch at a time."""
        if self._sent is None or self._sent[0] is not masks.tables[0]:
            self._sent = masks.tables[0], list(map(self._send, masks.tables))
        tables, target_arrays = self._sent[1], list(map(self._send, scorer.target_arrays))

        def work(batch: range) -> Tensor:
            codes = self._send(np.array([masks.code(passes[index]) for index in batch]))
            pixels = self._paint(masks.enlarge(self._ops, codes, *tables))
            return self._device.fused(_read)(self._device.forward(pixels), *target_arrays)

        return self._device.in_batches(len(passes), work)

    def _send(self, array: np.ndarray) -> Tensor:
        # Not every backend can index with unsigned or 64-bit integers.
        kind = {"b": bool, "f": np.float32}.get(array.dtype.kind, np.int32)
        return self._ops.convert_to_tensor(array.astype(kind))

    def _paint(self, masks: Tensor) -> Tensor:
        ops = self._ops
        masks = ops.pad(ops.cast(masks, "float32"), self._padding)[..., None]
        return ops.round((self._shown * masks + self._hidden * (1 - masks)) / (1 + _BLEND_GUARD))


def _read(
    ops: Any,
    rows: Tensor,
    xyxy: Tensor,
    directions: Tensor,
    classes: Tensor,
    plain: Tensor,
    rivals: Tensor,
) -> Tensor:
    """From (passes, proposals, 5 + classes) to (passes, targets, 5)."""
    objectness, probabilities = rows[:, :, 4:5], rows[:, :, 5:]
    overlaps = _iou(ops, rows[:, :, None, :2], rows[:, :, None, 2:4], xyxy)
    weights = ops.where(objectness < MIN_OBJECTNESS, 0.0, overlaps * objectness)
    own = ops.take(probabilities, classes, axis=2)
    lengths = ops.sqrt(ops.sum(probabilities * probabilities, axis=2, keepdims=True))
    cosines = ops.matmul(probabilities, ops.transpose(directions)) / ops.maximum(lengths, 1e-20)
    terms = ops.where(plain, own, cosines)
    scores = weights * terms

    best = ops.argmax(scores, axis=1)[:, None]
    parts = scores, overlaps, terms, ops.broadcast_to(objectness, ops.shape(scores))
    score, *factors = (ops.take_along_axis(part, best, axis=1)[:, 0] for part in parts)
    factors = [ops.where(score > 0, factor, 0.0) for factor in factors]
    matches = ops.logical_and(overlaps >= MATCH_IOU, weights > 0)
    confidence = ops.max(ops.where(matches, own * objectness, 0.0), axis=1)
    against = ops.max(weights * ops.take(probabilities, ops.maximum(rivals, 0), axis=2), axis=1)
    score = score - ops.where(rivals >= 0, against, 0.0)
    # Some backends' argmax passes over NaN, which must be reported.
    score = ops.where(ops.any(ops.isnan(scores), axis=1), np.nan, score)
    return ops.stack([score, *factors, confidence], axis=-1)


def _iou(ops: Any, centres: Tensor, sizes: Tensor, xyxy: Tensor) -> Tensor:
    low, high = xyxy[:, :2], xyxy[:, 2:]
    sides = ops.minimum(centres + sizes / 2, high) - ops.maximum(centres - sizes / 2, low)
    shared, *areas = (s[..., 0] * s[..., 1] for s in (ops.relu(sides), sizes, high - low))
    return shared / ops.maximum(areas[0] + areas[1] - shared, 1e-12)
