"""Long work on the model: one job at a time, which a quick question can always get ahead of."""

import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from detexplain.core.errors import InputError, first_line
from detexplain.io.archive import Json
from detexplain.system.progress import WATCHER

_KEPT = 50  # finished jobs


def message_of(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    traceback.print_exception(error)
    return (
        f"That failed with {type(error).__name__}: {first_line(error)}. The run is as it was, and "
        "the terminal shows where in the model or the server that happened."
    )


class Turns:
    """Most engines take one caller at a time."""

    def __init__(self) -> None:
        self._changed, self._busy, self._urgent = threading.Condition(), False, 0

    @contextmanager
    def turn(self, *, urgent: bool) -> Iterator[None]:
        self._take(urgent)
        try:
            yield
        finally:
            self._give()

    def make_way(self) -> None:
        """Called between passes by the job whose turn it is."""
        if self._urgent:
            self._give()
            self._take(urgent=False)

    def _take(self, urgent: bool) -> None:
        with self._changed:
            self._urgent += urgent
            self._changed.wait_for(lambda: not self._busy and (urgent or not self._urgent))
            self._busy, self._urgent = True, self._urgent - urgent

    def _give(self) -> None:
        with self._changed:
            self._busy = False
            self._changed.notify_all()


@dataclass
class LiveJob:
    most_passes: int
    passes: int = 0
    cancelled: bool = False
    result: Json | None = None
    failure: str | None = None
    is_over: bool = False


class Jobs:
    def __init__(self) -> None:
        self.turns, self._jobs = Turns(), dict[str, LiveJob]()
        self._worker = ThreadPoolExecutor(1)

    def start(
        self, work: Callable[[], Json], most_passes: int, then: Callable[[], None] | None = None
    ) -> str:
        """`then` follows a job that succeeds, once its result can be read and the model is free."""
        name, job = uuid.uuid4().hex, LiveJob(most_passes)
        over = [other for other, known in list(self._jobs.items()) if known.is_over]
        for other in over[:-_KEPT]:
            self._jobs.pop(other, None)
        self._jobs[name] = job
        self._worker.submit(self._run, job, work, then)
        return name

    def __getitem__(self, name: str) -> LiveJob:
        if name not in self._jobs:
            raise InputError("The server knows no such job. Start it again.")
        return self._jobs[name]

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.cancelled = True
        self._worker.shutdown()

    def _run(self, job: LiveJob, work: Callable[[], Json], then: Callable[[], None] | None) -> None:
        def watch(passes: int) -> None:
            job.passes += passes
            self.turns.make_way()
            if job.cancelled:
                raise CancelledError

        WATCHER.set(watch)
        try:
            with self.turns.turn(urgent=False):
                watch(0)
                job.result = work()
            if then:
                then()
        except CancelledError:
            pass
        except Exception as error:  # a user's model may raise anything
            job.failure = message_of(error)
        finally:
            job.is_over = True
