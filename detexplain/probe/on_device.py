"""Masks and scores images on the model's device, such as a GPU.

Only each mask's short code is sent to the device, and only the results come back.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from detexplain.adapters.device import Device
from detexplain.core.backend import Tensor
from detexplain.core.detections import Proposals
from detexplain.core.frame import size_of
from detexplain.perturb.masks import Masks
from detexplain.perturb.painter import Painter, blend
from detexplain.probe.score import Scores, TargetArrays, score

T = TypeVar("T")


class DeviceProbe:
    """Does a `Probe`'s masking and scoring on the model's device, for one fill."""

    def __init__(self, device: Device, painter: Painter, targets: TargetArrays) -> None:
        self._device = device
        frame = painter.frame
        send = device.backend.send
        hidden = frame.pixels.copy()
        hidden[frame.window] = painter.fill
        self._shown, self._hidden = (
            device.backend.cast(send(pixels), "float32") for pixels in (frame.pixels, hidden)
        )
        self._targets = TargetArrays(*(None if array is None else send(array) for array in targets))  # type: ignore[arg-type]
        spare = np.subtract(size_of(frame.pixels), frame.size) - frame.origin
        self._padding = [(0, 0), *((frame.origin[i], int(spare[i])) for i in (1, 0))]
        # A search runs on the same cells many times, so the last tables stay on the device.
        self._sent: tuple[np.ndarray, list[Tensor]] | None = None

    def scores(self, masks: Masks, passes: range) -> Iterator[np.ndarray]:
        """Yield the rows of `Scores.values` for these passes, one batch at a time."""
        xp = self._device.backend

        def read(proposals: Proposals) -> np.ndarray:
            count, rows = proposals.objectness.shape
            if not rows:
                return np.zeros((count, len(self._targets.classes), Scores.COLUMNS), np.float32)
            fields = proposals.xyxy, proposals.objectness, proposals.probabilities
            return xp.fetch(xp.fused(score)(*fields, self._targets))

        return self._run(masks, passes, read)

    def proposals(self, masks: Masks, passes: range, floor: float) -> Iterator[list[Proposals]]:
        """Yield the proposals with a confidence of at least `floor`, for NMS on the host."""

        def read(proposals: Proposals) -> list[Proposals]:
            confidence = proposals.objectness * self._device.backend.max(
                proposals.probabilities, axis=2
            )
            return self._device.fetch(proposals, confidence, floor)

        return self._run(masks, passes, read)

    def _run(self, masks: Masks, passes: range, read: Callable[[Proposals], T]) -> Iterator[T]:
        """Mask and run each batch on the device, and yield what `read` returns for it."""
        xp = self._device.backend
        if self._sent is None or self._sent[0] is not masks.tables[0]:
            self._sent = masks.tables[0], list(map(xp.send, masks.tables))
        tables = self._sent[1]

        def work(batch: range) -> T:
            codes = xp.send(np.array([masks.code(passes[index]) for index in batch]))
            levels = xp.pad(xp.cast(masks.enlarge(xp, codes, *tables), "float32"), self._padding)
            return read(self._device.forward(blend(xp, self._shown, self._hidden, levels)))

        return self._device.batches.run(len(passes), work)
