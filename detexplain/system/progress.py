"""Progress bars on standard error, with the time left."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
_LOG_SECONDS = 15
# This callback is told the size of every batch of forward passes that the current context starts.
# It may block to pause the work, or raise to stop it.
WATCHER: ContextVar[Advance | None] = ContextVar("watcher", default=None)


def ignore(count: int) -> None:
    """Discard a progress update. This is the callback to use when no progress is shown."""


def duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_bar(title: str, total: int, unit: str, show: bool | None) -> Iterator[Advance]:
    """Show progress, and yield a function that any thread can call to count finished work.

    `show=None` shows a bar only in terminals and notebooks. With `show=True`, any other output,
    such as a log file, gets an occasional line instead of a bar.
    """
    if show is False or not total:
        yield ignore
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield _logger(title, total, unit) if show else ignore
        return
    counted = [progress.MofNCompleteColumn(), progress.TextColumn(unit)]
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *([progress.DownloadColumn()] if unit == "bytes" else counted),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=1800,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)


def _logger(title: str, total: int, unit: str) -> Advance:
    """Return a progress callback that prints the count and the time left at intervals."""
    due = time.monotonic() + 3
    done = 0
    # The rate is measured from the first update's time and count, to exclude the workers' start-up.
    first: tuple[float, int] | None = None

    def advance(count: int) -> None:
        nonlocal due, done, first
        done += count
        now = time.monotonic()
        first = first or (now, done)
        if now >= max(due, first[0] + 2) and first[1] < done < total:
            due = now + _LOG_SECONDS
            left = duration((now - first[0]) * (total - done) / (done - first[1]))
            print(f"{title}: {done:,} of {total:,} {unit}, {left} left", file=sys.stderr)

    return advance
