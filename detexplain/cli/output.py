"""Plain-text output: results go to standard output, and everything else to standard error."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, TextIO

from detexplain.io.files import printable

_results: ContextVar[TextIO | None] = ContextVar("results", default=None)


def _write(text: str, stream: TextIO) -> None:
    """Print a line, escaping any character that the stream can't show or encode."""
    text = printable(text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def results_alone_on_stdout() -> Iterator[None]:
    """Send all that libraries, models and workers print to standard error instead.

    Otherwise their lines would come between a program and the JSON that it reads.
    """
    with ExitStack() as stack:
        results: TextIO = sys.stdout
        if sys.stdout is sys.__stdout__:  # native code and child processes write to its descriptor
            results.flush()
            results = stack.enter_context(os.fdopen(os.dup(1), "w", encoding=results.encoding))
            os.dup2(2, 1)
            stack.callback(os.dup2, results.fileno(), 1)
        stack.callback(_results.reset, _results.set(results))
        stack.enter_context(redirect_stdout(sys.stderr))
        yield


def show(text: str) -> None:
    """Print a result on standard output."""
    _write(text, _results.get() or sys.stdout)


def say(text: str) -> None:
    """Print a message on standard error."""
    _write(text, sys.stderr)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False), file=_results.get(), flush=True)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns, never wrapped or cut, so that paths can be copied and searched."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        show("  ".join(map(str.ljust, row, widths)).rstrip())


def box_text(xyxy: Sequence[float]) -> str:
    """Format a box in whole pixels, in the form that --box takes."""
    return ",".join(str(round(value)) for value in xyxy)
