"""Runs long jobs on the model one at a time, and lets quick requests go ahead of them."""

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

_KEPT = 50  # how many finished jobs are remembered


def message_of(error: Exception) -> str:
    """Return the page's message for an error. An unexpected error also prints its traceback."""
    if isinstance(error, InputError):
        return str(error)
    traceback.print_exception(error)
    return (
        f"That failed with {type(error).__name__}: {first_line(error)}. The run is as it was, and "
        "the terminal shows where in the model or the server that happened."
    )


class Turns:
    """A lock on the model that serves urgent callers first. Most engines allow only one caller."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._busy = False
        self._urgent = 0  # how many urgent callers are waiting

    @contextmanager
    def turn(self, *, urgent: bool) -> Iterator[None]:
        """Hold the model for the length of a `with` block."""
        self._acquire(urgent)
        try:
            yield
        finally:
            self._release()

    def make_way(self) -> None:
        """Let any urgent callers go first. The running job calls this between passes."""
        if self._urgent:
            self._release()
            self._acquire(urgent=False)

    def _acquire(self, urgent: bool) -> None:
        with self._changed:
            self._urgent += urgent
            self._changed.wait_for(lambda: not self._busy and (urgent or not self._urgent))
            self._busy = True
            self._urgent -= urgent

    def _release(self) -> None:
        with self._changed:
            self._busy = False
            self._changed.notify_all()


@dataclass
class LiveJob:
    """The progress and the outcome of one background job, which the page polls."""

    most_passes: int
    passes: int = 0
    cancelled: bool = False
    result: Json | None = None
    failure: str | None = None
    is_over: bool = False


class Jobs:
    """A queue of background jobs, which one thread runs in order."""

    def __init__(self) -> None:
        self.turns = Turns()
        self._jobs: dict[str, LiveJob] = {}
        self._worker = ThreadPoolExecutor(1)

    def start(self, work: Callable[[], Json], most_passes: int) -> str:
        """Queue a job, and return its id."""
        name = uuid.uuid4().hex
        job = LiveJob(most_passes)
        finished = [other for other, known in list(self._jobs.items()) if known.is_over]
        for other in finished[:-_KEPT]:
            self._jobs.pop(other, None)
        self._jobs[name] = job
        self._worker.submit(self._run, job, work)
        return name

    def __getitem__(self, name: str) -> LiveJob:
        if name not in self._jobs:
            raise InputError("The server knows no such job. Start it again.")
        return self._jobs[name]

    def cancel_all(self) -> None:
        """Tell every job to stop after the passes that it is making."""
        for job in list(self._jobs.values()):
            job.cancelled = True

    def close(self) -> None:
        """Cancel every job, and wait for the worker thread to stop."""
        self.cancel_all()
        self._worker.shutdown()

    def _run(self, job: LiveJob, work: Callable[[], Json]) -> None:
        def watch(passes: int) -> None:
            """Count finished passes, give way to urgent requests, and stop if cancelled."""
            job.passes += passes
            self.turns.make_way()
            if job.cancelled:
                raise CancelledError

        WATCHER.set(watch)
        try:
            with self.turns.turn(urgent=False):
                watch(0)
                job.result = work()
        except CancelledError:
            pass
        except Exception as error:  # a user's model may raise anything
            job.failure = message_of(error)
        finally:
            job.is_over = True
