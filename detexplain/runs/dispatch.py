"""Feeding images to a pool a few at a time, and storing each result as it comes."""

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

JobFields = Mapping[ImageId, Mapping[str, Any]]  # of the job, that are one image's own
_STOP_AFTER = 3  # first images that fail alike, which points to the model and not to them


class Dispatcher:
    def __init__(
        self, job: Job, pool: Pool, folder: RunFolder[Any], advance: Advance, fields: JobFields
    ) -> None:
        self._fields = fields
        self._job, self._pool, self._folder, self._advance = job, pool, folder, advance
        self._any_succeeded = False
        self._failures: list[Record[Any]] = []
        self._retried: set[ImageId] = set()  # these failed before, so say nothing of the model

    def run(self, samples: Iterable[Sample]) -> None:
        # One dying worker can take others' images with it, so each gets a second try alone.
        lost = self._work_through(samples, alone=False)
        for task, error in self._work_through([task.sample for task, _ in lost], alone=True):
            cause = f"{type(error).__name__}: {str(error).strip()[-200:]}"
            message = f"Its worker died twice. If memory ran out, use fewer. ({cause})"
            self._store(failure(task.record, message, killed_worker=True))

    def _work_through(
        self, samples: Iterable[Sample], *, alone: bool
    ) -> list[tuple[Task, BaseException]]:
        """Returns the tasks whose worker died."""
        running: dict[Future[Record[Any]], Task] = {}
        lost = []

        def collect() -> None:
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
        record = self._folder.read(sample.id, maps=True)
        fields = self._fields.get(sample.id, {})
        if is_done(job_with(self._job, fields), record):  # by another run, since the plan was made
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
        self._folder.add(record)
        self._advance(1)
        if not record.error:
            self._any_succeeded = True
        elif record.image not in self._retried:
            self._failures = [*self._failures[1 - _STOP_AFTER :], record]

    def _stop_if_all_fail(self) -> None:
        if self._any_succeeded or len(self._failures) < _STOP_AFTER:
            return
        # A bad image's message names it. A traceback's last frame is the same for one bug.
        causes = {
            (r.traceback or "").rpartition(str(r.error))[0] or r.error for r in self._failures
        }
        if len(causes) == 1:
            last, where = self._failures[-1], ""
            if last.traceback:
                write_text(path := self._folder.path / "traceback.txt", last.traceback)
                where = f" The traceback is in {path}."
            raise InputError(
                f"Stopped, since the first {_STOP_AFTER} images all failed with {last.error!r}."
                f"{where} Fix the model, or if only those images are at fault, run this again."
            )
