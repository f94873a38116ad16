"""Sends images to a worker pool a few at a time, and stores each result as it arrives."""

from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any

from detexplain.core.errors import InputError
from detexplain.data.dataset import ImageId, Sample
from detexplain.io.files import write_text
from detexplain.runs.folder import RunFolder
from detexplain.runs.pools import Pool
from detexplain.runs.record import Record
from detexplain.runs.work import Job, Task, failure, is_done, job_with
from detexplain.system.progress import Advance

JobFields = Mapping[ImageId, Mapping[str, Any]]  # per-image overrides of the job's fields
# If this many first images fail in the same way, the model is probably at fault, not the images.
_STOP_AFTER = 3


class Dispatcher:
    """Runs one job on many images through a pool, and writes the records to the run folder."""

    def __init__(
        self, job: Job, pool: Pool, folder: RunFolder[Any], advance: Advance, fields: JobFields
    ) -> None:
        self._fields = fields
        self._job = job
        self._pool = pool
        self._folder = folder
        self._advance = advance
        self._any_succeeded = False
        self._failures: list[Record[Any]] = []
        # Images that failed in an earlier run are no evidence that the model is broken.
        self._retried: set[ImageId] = set()

    def run(self, samples: Iterable[Sample]) -> None:
        """Process the samples, recording a failure for any image whose worker dies twice."""
        # One dying worker can make other images fail too, so each lost image is retried alone.
        lost = self._work_through(samples, alone=False)
        for task, error in self._work_through([task.sample for task, _ in lost], alone=True):
            cause = f"{type(error).__name__}: {str(error).strip()[-200:]}"
            message = f"Its worker died twice. If memory ran out, use fewer. ({cause})"
            self._store(failure(task.record, message, killed_worker=True))

    def _work_through(
        self, samples: Iterable[Sample], *, alone: bool
    ) -> list[tuple[Task, BaseException]]:
        """Process the samples, one at a time if `alone`, and return the tasks whose worker died."""
        running: dict[Future[Record[Any]], Task] = {}
        lost = []

        def collect() -> None:
            """Wait until at least one task ends, and store the results that are ready."""
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                if error := future.exception():
                    lost.append((task, error))
                else:
                    self._store(future.result())

        for sample in samples:
            self._stop_if_all_fail()
            if task := self._task(sample):
                running[self._pool.submit(task)] = task
            while len(running) >= (1 if alone else self._pool.capacity):
                collect()
        while running:
            collect()
        return lost

    def _task(self, sample: Sample) -> Task | None:
        """Return the task for an image, or None if the image is finished or can't be read."""
        record = self._folder.read(sample.id, maps=True)
        fields = self._fields.get(sample.id, {})
        if is_done(job_with(self._job, fields), record):  # another process finished it meanwhile
            self._advance(1)
            return None
        record = record or Record(image=sample.id, file=sample.name, payload=self._folder.payload())
        if record.error:
            self._retried.add(sample.id)
        try:
            if sample.source is None:
                raise InputError(f"The image {sample.name} is not in the image folder.")
            source = sample.source.portable()
            return Task(replace(sample, source=source), record, fields)
        except InputError as error:
            self._store(failure(record, error))
            return None

    def _store(self, record: Record[Any]) -> None:
        """Write a record, advance the progress bar, and remember the latest failures."""
        self._folder.add(record)
        self._advance(1)
        if not record.error:
            self._any_succeeded = True
        elif record.image not in self._retried:
            self._failures = [*self._failures[1 - _STOP_AFTER :], record]

    def _stop_if_all_fail(self) -> None:
        """Raise InputError if no image has succeeded and the last few failed for one reason."""
        if self._any_succeeded or len(self._failures) < _STOP_AFTER:
            return
        # Bad images give different messages, since each message names its image. One bug gives
        # the same stack every time, so tracebacks are compared without their messages.
        causes = {
            (r.traceback or "").rpartition(str(r.error))[0] or r.error for r in self._failures
        }
        if len(causes) == 1:
            last = self._failures[-1]
            where = ""
            if last.traceback:
                path = self._folder.path / "traceback.txt"
                write_text(path, last.traceback)
                where = f" The traceback is in {path}."
            raise InputError(
                f"Stopped, since the first {_STOP_AFTER} images all failed with {last.error!r}."
                f"{where} Fix the model, or if only those images are at fault, run this again."
            )
