"""Counts every pass that a piece of work makes, so that no caller adds them up by hand."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class PassCount:
    """A count of forward passes, which several threads may add to."""

    def __init__(self) -> None:
        self.passes = 0
        self._lock = threading.Lock()

    def add(self, passes: int) -> None:
        with self._lock:
            self.passes += passes


_CURRENT: ContextVar[PassCount | None] = ContextVar("tally", default=None)


def current_tally() -> PassCount:
    """Return the tally of the enclosing `counting_passes`, or one that nobody reads."""
    return _CURRENT.get() or PassCount()


@contextmanager
def counting_passes() -> Iterator[PassCount]:
    """Count the passes of every executor that is created inside this block."""
    tally = PassCount()
    token = _CURRENT.set(tally)
    try:
        yield tally
    finally:
        _CURRENT.reset(token)
