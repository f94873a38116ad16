"""Runs a model on many images in batches and threads, reports progress and counts the passes."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Proposals
from detexplain.core.frame import Frame
from detexplain.perturb.perturbation import Perturbation
from detexplain.probe.tally import current_tally
from detexplain.system.progress import WATCHER, Advance, ignore
from detexplain.system.threads import one_blas_thread

T = TypeVar("T")


class Executor:
    """Makes every call to a model. `passes` counts the passes on perturbed images."""

    def __init__(self, model: Detector, advance: Advance = ignore) -> None:
        self.model = model
        self.passes = 0
        self._advance = WATCHER.get() or advance
        self._lock = threading.Lock()
        self._tally = current_tally()

    def plain_pass(self, frame: Frame) -> Proposals:
        """Run the model once on an unperturbed image."""
        self._tally.add(self.model.passes_per_image)
        return self.model.propose(frame.pixels[None])[0]

    def count(self, passes: int) -> None:
        """Record passes on perturbed images, and report the progress."""
        self._tally.add(passes * self.model.passes_per_image)
        with self._lock:
            self.passes += passes
            self._advance(passes)

    def run(
        self,
        perturbation: Perturbation,
        read: Callable[[int, Proposals], T],
        near: np.ndarray | None = None,
    ) -> list[T]:
        """Run the model on each perturbed image, and return `read(index, proposals)` for each.

        If `near` is given, the model may leave out the proposals that touch none of those boxes.
        """
        count = len(perturbation)
        results: list[Any] = [None] * count
        batches: queue.SimpleQueue[range] = queue.SimpleQueue()
        step = self.model.batch_size
        for start in range(0, count, step):
            batches.put(range(start, min(start + step, count)))
        stop = threading.Event()

        def work() -> None:
            while not stop.is_set():
                try:
                    batch = batches.get_nowait()
                except queue.Empty:
                    return
                proposals = self._propose(perturbation.pixels(batch), near)
                results[batch.start : batch.stop] = map(read, batch, proposals)
                self.count(len(batch))

        with one_blas_thread():
            _in_parallel(work, min(self.model.threads, batches.qsize()), stop)
        return results

    def _propose(
        self, images: np.ndarray | Sequence[np.ndarray], near: np.ndarray | None
    ) -> list[Proposals]:
        """Run one batch. A list of images is run in consecutive groups of the same shape."""
        if isinstance(images, np.ndarray):
            return self.model.propose_near(images, near)
        by_shape = groupby(images, key=np.shape)
        return [
            image_proposals
            for _, batch in by_shape
            for image_proposals in self.model.propose(np.stack(list(batch)))
        ]


def _in_parallel(work: Callable[[], None], threads: int, stop: threading.Event) -> None:
    """Run `work` in this many threads, and raise the first error that any of them meets."""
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
