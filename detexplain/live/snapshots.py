"""Reads a served folder, and reads it again when it has changed without keeping a page waiting."""

import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detexplain.live.photos import Photos
from detexplain.report.explanations import explanations_page
from detexplain.report.page import Page
from detexplain.runs.run import Run
from detexplain.studies.field import marks
from detexplain.studies.table import open_run

# The modification times of these paths tell whether a run has changed.
_WATCHED = ("run.json", "records", "extended", marks.NAME)
_PATIENCE = 1.5  # how many seconds a reload waits for the new counts


@dataclass(frozen=True)
class Snapshot:
    """A folder's findings, tables and list of boxes at one time. Cards are always read afresh."""

    stamp: tuple[int, ...]
    run: Run[Any, Any] | None  # None for a folder of explanations
    page: Page
    photos: Photos


class Snapshots:
    """Keeps the newest snapshot of a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._reading: Future[None] | None = None
        self.newest = self._read()

    def refresh(self) -> bool:
        """Read the folder again if it has changed, and return whether `newest` is up to date.

        A large run takes many seconds to sum up. That then goes on in the background.
        """
        with self._lock:
            if self._reading is None or self._reading.done():
                if self._stamp() == self.newest.stamp:
                    return True
                self._reading = Future()
                threading.Thread(target=self._replace, args=[self._reading], daemon=True).start()
            reading = self._reading
        if wait([reading], _PATIENCE).done:
            reading.result()
        return reading.done()

    def _replace(self, reading: Future[None]) -> None:
        try:
            self.newest = self._read()
        except Exception as error:  # the request that waits for it reports it
            reading.set_exception(error)
        else:
            reading.set_result(None)

    def _stamp(self) -> tuple[int, ...]:
        paths = [self._folder / part for part in _WATCHED] + sorted(self._folder.glob("[!.]*.npz"))
        return tuple(path.stat().st_mtime_ns for path in paths if path.exists())

    def _read(self) -> Snapshot:
        stamp = self._stamp()
        run = open_run(self._folder) if (self._folder / "run.json").exists() else None
        page = run.page() if run else explanations_page(self._folder)
        return Snapshot(stamp, run, page, Photos(self._folder, run))
