"""Brings a served folder's report up to date in another process, so that nothing waits for it."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from detexplain.core.errors import InputError, first_line
from detexplain.report.requested import write_explanations_report
from detexplain.studies.table import open_run

_QUIET = 1  # seconds from a change until the report is written, so that quick changes share a write


class ReportWriter:
    """Rewrites report.html after changes. A write that has begun outlives the server."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._changed = threading.Condition()
        self._is_behind = False
        self._is_closed = False
        self._is_writing = False
        self.failure: str | None = None  # why the last write failed
        self._thread = threading.Thread(target=self._keep_up, daemon=True)
        self._thread.start()

    def request(self) -> None:
        """Note that the folder has changed."""
        with self._changed:
            self._is_behind = True
            self._changed.notify()

    def close(self, *, wait: bool) -> bool:
        """Write any last changes, and return whether a write is still going on."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
            is_busy = self._is_behind or self._is_writing
            if self._is_behind and not wait:
                self._is_behind = False
                _start(self._folder, subprocess.DEVNULL)
        if wait:
            self._thread.join()
        return is_busy and not wait

    def _keep_up(self) -> None:
        """Write the report each time that it is behind, until the writer is closed."""
        while True:
            # A file takes the message, since a pipe would break once the server has gone.
            with tempfile.TemporaryFile() as messages:
                with self._changed:
                    self._changed.wait_for(lambda: self._is_behind or self._is_closed)
                    self._changed.wait_for(lambda: self._is_closed, _QUIET)
                    if not self._is_behind:
                        return
                    self._is_behind = False
                    self._is_writing = True
                    process = _start(self._folder, messages.fileno())
                has_failed = process.wait() != 0
                self._is_writing = False
                messages.seek(0)
                lines = messages.read().decode(errors="replace").splitlines()
            self.failure = None
            if has_failed:
                self.failure = (
                    f"report.html lacks the newest results. {''.join(lines[-1:])} Once that is "
                    "settled, detexplain report writes it again."
                )


def _start(folder: Path, messages: int) -> subprocess.Popen[bytes]:
    """Start a process that writes the report, and that Ctrl-C in the terminal does not reach."""
    return subprocess.Popen(
        [sys.executable, "-P", "-W", "ignore", "-m", __spec__.name, str(folder)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=messages,
        # With -P, a file in the working directory can't stand in for a module.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _write(folder: Path) -> None:
    """Write the report of a run or of a folder of explanations."""
    if not (folder / "run.json").exists():
        write_explanations_report(folder)
        return
    run = open_run(folder)
    with run.folder.reporting():
        run.write_unlocked()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(19)  # the model's jobs go first
    try:
        _write(Path(sys.argv[1]))
    except InputError as error:
        sys.exit(first_line(error))
