"""Running several boxes' searches side by side, so that their steps share batches and passes."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from detexplain.core.partition import Partition, partition_of
from detexplain.probe.probe import Probe

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """Masks over one box's own cells. The answer is a score for each."""

    masks: np.ndarray
    # With a fill, the answer is the box's confidence after NMS, on the image under that fill.
    fill: str | None = None


Steps = Generator[Request, np.ndarray, T]  # a search, paused whenever it needs passes


class Lockstep:
    """Every pass is scored for every box, and no mask is run twice."""

    def __init__(self, probe: Probe, partitions: Sequence[Partition]) -> None:
        self._probe = probe
        # Cells that cut across no box's own, so that one table paints all their masks.
        joint = partitions[0]
        for other in partitions[1:]:
            joint = partition_of(joint.labels.astype(np.int64) * other.cells + other.labels)
        first_pixels = np.unique(joint.labels, return_index=True)[1]
        self._joint, self._owners = (
            joint,
            [partition.labels.ravel()[first_pixels] for partition in partitions],
        )
        self._answers: dict[tuple[str | None, bytes], np.ndarray] = {}

    def run(self, searches: Sequence[Steps[T]]) -> list[T]:
        results: dict[int, T] = {}
        answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
        while answers:
            requests = {}
            for box, answer in answers.items():
                try:
                    requests[box] = searches[box].send(answer)
                except StopIteration as stop:
                    results[box] = stop.value
            answers = self._answer(requests)
        return [results[box] for box in range(len(searches))]

    def _answer(self, requests: dict[int, Request]) -> dict[int, np.ndarray]:
        keys = {
            box: [(request.fill, mask.tobytes()) for mask in request.masks[:, self._owners[box]]]
            for box, request in requests.items()
        }
        new = dict.fromkeys(
            key for box_keys in keys.values() for key in box_keys if key not in self._answers
        )
        for fill in dict.fromkeys(fill for fill, _ in new):
            batch = [key for key in new if key[0] == fill]
            masks = np.array([np.frombuffer(bits, bool) for _, bits in batch])
            if fill is None:
                scores = self._probe.run_cells(self._joint, masks).scores
            else:
                scores = self._probe.detect_cells(self._joint, masks, fill)
            self._answers.update(zip(batch, scores, strict=True))
        return {
            box: np.array([self._answers[key][box] for key in asked]) for box, asked in keys.items()
        }


class Game:
    """One box's score as a function of which cells are shown. Counts its passes."""

    def __init__(self, cells: Partition, whole: float) -> None:
        self.shares, self.whole = cells.areas / cells.areas.sum(), whole
        self.seen: dict[bytes, float] = {}
        self._confirming = 0

    @property
    def passes(self) -> int:
        return len(self.seen) + self._confirming

    def scores(self, masks: np.ndarray) -> Steps[np.ndarray]:
        new = {
            key: mask
            for mask in masks
            if (key := mask.tobytes()) not in self.seen and not mask.all()
        }
        if new:
            answers = yield Request(np.array(list(new.values())))
            self.seen.update(zip(new, answers.tolist(), strict=True))
        return np.array([self.seen.get(mask.tobytes(), self.whole) for mask in masks])

    def confidence(self, mask: np.ndarray, fill: str) -> Steps[float]:
        self._confirming += 1
        return float((yield Request(mask[None], fill))[0])
