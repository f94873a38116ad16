"""Clocks and memory gauges. Linux and macOS only."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: object, **options: object) -> tuple[T, float]:
    start = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - start


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    return timed(work, *arguments, **options)[1]


_pool = cache(ThreadPoolExecutor)


def repeat(work: Callable[[], object], count: int, threads: int) -> None:
    """Call `work` that often, from `threads` threads at once."""
    sum(_pool(threads).map(lambda _: work() is None, range(count)))


def run_process(
    command: Sequence[object], variables: Mapping[str, str] | None = None
) -> tuple[str, float, float]:
    """Its output, its seconds and its peak megabytes. If it fails, so does this process."""
    words = list(map(str, command))
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            words, stdout=output, stderr=errors, env={**os.environ, **(variables or {})}
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        spent = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{errors.read()[-3000:]}\nThis failed: {' '.join(words)}")
        return (
            output.read(),
            spent,
            usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
        )
