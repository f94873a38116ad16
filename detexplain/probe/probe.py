"""What every method and metric goes through to perturb an image and call the model."""

import copy
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cached_property
from typing import Any, TypeVar

import cv2
import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Proposals, Target
from detexplain.core.errors import InputError, check_choice
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.perturb.fills import FILLS
from detexplain.perturb.masks import CellMasks, MaskAt, Masks
from detexplain.probe.on_device import DeviceProbe
from detexplain.probe.score import Scorer, Scores
from detexplain.system.progress import Advance, ignore
from detexplain.system.threads import one_blas_thread

T = TypeVar("T")


class Probe:
    """Scores all targets of one image under masks, and counts the masked passes."""

    def __init__(
        self,
        model: Detector,
        frame: Frame,
        targets: Sequence[Target],
        fill: str = "black",
        advance: Advance = ignore,
    ) -> None:
        self.frame = frame
        self.targets = targets
        self._passes = [0]  # in a list, so that `only` shares it
        self.threshold = model.threshold  # over which a detection counts as there
        self._model = model
        self._scorer = Scorer(targets, model.labels, frame, not model.is_classifier)
        self._picture = np.ascontiguousarray(frame.picture)
        self._fill = FILLS[check_choice("fill", fill, FILLS)](self._picture)
        self._advance = advance
        self._on_device = model.device and DeviceProbe(model.device, frame, self._fill)

    def only(self, target: int) -> "Probe":
        """A probe of one target, whose passes count here too."""
        other = copy.copy(self)
        other.targets = [self.targets[target]]
        other._scorer = Scorer(
            other.targets, self._model.labels, self.frame, not self._model.is_classifier
        )
        other.unmasked = Scores(self.unmasked.values[[target]])
        vars(other).pop("hidden", None)
        return other

    @property
    def passes(self) -> int:
        return self._passes[0]

    @property
    def boxes(self) -> np.ndarray:
        """The targets' boxes in the pixels of the masks."""
        return self.frame.to_window(np.array([target.xyxy for target in self.targets]))

    @cached_property
    def unmasked(self) -> Scores:
        """Of the image as it is, without the axis of passes."""
        [found] = self._model.propose(self.frame.pixels[None])
        return Scores(self._scorer.read(found))

    @cached_property
    def hidden(self) -> np.ndarray:
        """Each target's score on the fill alone."""
        return self.run(lambda _: np.zeros(self.frame.size[::-1], bool), 1).scores[0]

    def run_cells(self, partition: Partition, masks: np.ndarray) -> Scores:
        """`run`, for masks given as (passes, cells) bits."""
        return self.run(CellMasks(partition, masks.__getitem__), len(masks))

    def run(self, mask_at: MaskAt, count: int, first: int = 0) -> Scores:
        """Run `count` masks, from number `first` on. They are made as they are needed."""
        values = np.empty((count, len(self.targets), 5), np.float32)
        if self._on_device and isinstance(mask_at, Masks):
            done = 0
            for batch in self._on_device.run(mask_at, range(first, first + count), self._scorer):
                values[done : done + len(batch)] = batch
                done += len(batch)
                self._advance(len(batch))
            self._passes[0] += count
        else:
            self._stream(lambda index: mask_at(first + index), self._scorer.read, values)
        if not np.isfinite(values).all():
            raise InputError(
                f"{self._model.name} returned NaN or infinity on a masked image. "
                "Check its weights, or try another --fill."
            )
        return Scores(values)

    def read_each(self, mask_at: MaskAt, count: int, read: Callable[[Proposals], T]) -> list[T]:
        """`run`, for a caller that wants something other than scores from each pass."""
        results: list[Any] = [None] * count
        self._stream(mask_at, read, results)
        return results

    def _stream(
        self, mask_at: MaskAt, read: Callable[[Proposals], Any], out: list[Any] | np.ndarray
    ) -> None:
        batches: queue.SimpleQueue[range] = queue.SimpleQueue()
        step = self._model.batch_size
        for start in range(0, len(out), step):
            batches.put(range(start, min(start + step, len(out))))
        stop = threading.Event()

        def thread() -> None:
            buffer = np.repeat(self.frame.pixels[None], min(step, len(out)), axis=0)
            while not stop.is_set():
                try:
                    batch = batches.get_nowait()
                except queue.Empty:
                    return
                for pixels, index in zip(buffer, batch, strict=False):
                    self._paint(mask_at(index), pixels[self.frame.window])
                out[batch.start : batch.stop] = list(
                    map(read, self._model.propose(buffer[: len(batch)]))
                )
                self._advance(len(batch))

        with one_blas_thread():
            _in_parallel(thread, min(self._model.threads, batches.qsize()), stop)
        self._passes[0] += len(out)

    def _paint(self, mask: np.ndarray, out: np.ndarray) -> None:
        if mask.dtype == np.float32:
            cv2.blendLinear(self._picture, self._fill, mask, 1 - mask, out)
        else:
            out[:] = self._fill
            cv2.copyTo(self._picture, mask.view(np.uint8), out)


def _in_parallel(work: Callable[[], None], threads: int, stop: threading.Event) -> None:
    if threads <= 1:
        work()
        return
    with ThreadPoolExecutor(threads) as pool:
        try:
            running = [pool.submit(work) for _ in range(threads)]
            for finished in wait(running, return_when=FIRST_EXCEPTION).done:
                finished.result()
        finally:
            stop.set()  # after an error or Ctrl-C, the other threads end with their current batch
