"""Feeding images to a pool a few at a time, and storing each result as it comes."""

from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from detexplain.core.errors import InputError
from detexplain.data.dataset import Sample
from detexplain.io.files import read_bytes
from detexplain.runs.folder import RunFolder
from detexplain.runs.pools import Pool
from detexplain.runs.record import Record
from detexplain.runs.work import Job, Task, failure, is_done
from detexplain.system.progress import Advance

MAX_IMAGE_BYTES = 1 << 30


def dispatch(
    job: Job, samples: Iterable[Sample], pool: Pool, folder: RunFolder, advance: Advance
) -> None:
    def store(record: Record) -> None:
        folder.add(record)
        advance(1)

    def work_through(samples: Iterable[Sample], alone: bool) -> list[tuple[Sample, BaseException]]:
        """Returns the images whose worker died."""
        running: dict[Future[Record], Sample] = {}
        lost = []

        def collect() -> None:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                sample = running.pop(future)
                if error := future.exception():
                    lost.append((sample, error))
                else:
                    store(future.result())

        for sample in samples:
            earlier = folder.read(sample.id, maps=True)
            if is_done(job, earlier):  # by another run on this folder, since the plan was made
                advance(1)
                continue
            try:
                task = Task(sample, _content(sample), earlier)
            except InputError as error:
                store(failure(sample, error))
                continue
            running[pool.submit(task)] = sample
            while len(running) >= (1 if alone else pool.workers):
                collect()
        while running:
            collect()
        return lost

    # One dying worker can take others' images with it, so each gets a second try alone.
    lost = work_through(samples, alone=False)
    for sample, error in work_through([sample for sample, _ in lost], alone=True):
        cause = f"{type(error).__name__}: {str(error).strip()[-200:]}"
        store(failure(sample, f"Its worker died twice. If memory ran out, use fewer. ({cause})"))


def _content(sample: Sample) -> bytes:
    if sample.path is None:
        raise InputError(f"The image {sample.name} is not in the image folder.")
    return read_bytes(sample.path, "image", MAX_IMAGE_BYTES)
