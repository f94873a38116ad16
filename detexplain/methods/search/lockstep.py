"""Runs several boxes' searches side by side, so that they share batches and passes.

A search looks for the cells of an image whose hiding lowers one box's score the most. It is a
generator, which yields a `MaskRequest` whenever it needs the model, and is sent the scores.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

from detexplain.core.partition import Partition, partition_of
from detexplain.experiment.masks import masked_confidences
from detexplain.probe.probe import Probe

T = TypeVar("T")


@dataclass(frozen=True)
class MaskRequest:
    """A search's request for the score under each of some masks over its box's cells."""

    masks: np.ndarray
    # With a fill for each mask, the answer is the box's confidence after NMS under that fill.
    fills: tuple[str, ...] = ()


Steps = Generator[MaskRequest, np.ndarray, T]  # a search, paused whenever it needs passes


def _resume(
    searches: Sequence[Steps[T]], answers: dict[int, Any], results: dict[int, T]
) -> dict[int, MaskRequest]:
    """Send each search its answer, and return the next request of each.

    The return value of a search that ends is put in `results`.
    """
    requests = {}
    for index, answer in answers.items():
        try:
            requests[index] = searches[index].send(answer)
        except StopIteration as stop:
            results[index] = stop.value
    return requests


def together(*searches: Steps[T]) -> Steps[list[T]]:
    """Merge several searches of one box into one, and return all their results.

    Each search must ask for one confidence at a time. Merged, they fill a batch of passes.
    """
    results: dict[int, T] = {}
    requests = _resume(searches, dict.fromkeys(range(len(searches))), results)
    while requests:
        masks = np.concatenate([request.masks for request in requests.values()])
        answers = yield MaskRequest(
            masks, sum((request.fills for request in requests.values()), ())
        )
        requests = _resume(searches, dict(zip(requests, answers[:, None], strict=True)), results)
    return [results[index] for index in range(len(searches))]


class Lockstep:
    """Answers the searches of all boxes. Each pass is scored for every box, and none is rerun."""

    def __init__(self, probe: Probe, partitions: Sequence[Partition]) -> None:
        self._probe = probe
        # Each joint cell lies within one cell of every box's partition, so one table can paint the
        # masks of all boxes.
        joint = partitions[0]
        for other in partitions[1:]:
            joint = partition_of(joint.labels.astype(np.int64) * other.cells + other.labels)
        first_pixels = np.unique(joint.labels, return_index=True)[1]
        self._joint = joint
        # For each box, which of its own cells contains each joint cell.
        self._owners = [partition.labels.ravel()[first_pixels] for partition in partitions]
        self._answers: dict[tuple[str | None, bytes], np.ndarray] = {}

    def run(self, searches: Sequence[Steps[T]]) -> list[T]:
        """Run one search per box to its end, and return their results in order."""
        results: dict[int, T] = {}
        requests = _resume(searches, dict.fromkeys(range(len(searches))), results)
        while requests:
            requests = _resume(searches, self._answer(requests), results)
        return [results[box] for box in range(len(searches))]

    def _answer(self, requests: dict[int, MaskRequest]) -> dict[int, np.ndarray]:
        """Run the requested masks that are not cached yet, and return each box's answers."""
        keys = {
            box: list(
                zip(
                    request.fills or repeat(None),
                    (mask.tobytes() for mask in request.masks[:, self._owners[box]]),
                    strict=False,
                )
            )
            for box, request in requests.items()
        }
        new = dict.fromkeys(
            key for box_keys in keys.values() for key in box_keys if key not in self._answers
        )
        for batch in ([key for key in new if not key[0]], [key for key in new if key[0]]):
            if not batch:
                continue
            masks = np.array([np.frombuffer(bits, bool) for _, bits in batch])
            fills = [fill for fill, _ in batch if fill]
            if fills:
                scores = masked_confidences(self._probe, self._joint, masks, fills)
            else:
                scores = self._probe.run_cells(self._joint, masks).scores
            self._answers.update(zip(batch, scores, strict=True))
        return {
            box: np.array([self._answers[key][box] for key in asked]) for box, asked in keys.items()
        }


class MaskedScores:
    """Gives one box's score as a function of which cells are shown, and counts the passes."""

    def __init__(self, cells: Partition, whole: float) -> None:
        self.shares = cells.areas / cells.areas.sum()  # each cell's share of the image
        self.whole = whole  # the score with nothing hidden
        self.seen: dict[bytes, float] = {}
        self._confirming = 0

    @property
    def passes(self) -> int:
        return len(self.seen) + self._confirming

    def is_new(self, mask: np.ndarray) -> bool:
        """Return whether scoring this mask would cost a pass."""
        return mask.tobytes() not in self.seen and not mask.all()

    def scores(self, masks: np.ndarray) -> Steps[np.ndarray]:
        """Return the score under each mask, requesting only the scores that are not yet known."""
        new = {mask.tobytes(): mask for mask in masks if self.is_new(mask)}
        if new:
            answers = yield MaskRequest(np.array(list(new.values())))
            self.seen.update(zip(new, answers.tolist(), strict=True))
        return np.array([self.seen.get(mask.tobytes(), self.whole) for mask in masks])

    def confidence(self, mask: np.ndarray, fill: str) -> Steps[float]:
        """Request and return the box's confidence after NMS, under one mask and fill."""
        self._confirming += 1
        return float((yield MaskRequest(mask[None], (fill,)))[0])
