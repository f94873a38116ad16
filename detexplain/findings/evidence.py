"""Saves the pictures and the tests that support findings, as files in the run folder."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from detexplain.core.boxes import Corners
from detexplain.findings import replay
from detexplain.findings.finding import Picture
from detexplain.io.files import atomic_write
from detexplain.io.packing import pack_photo
from detexplain.viz.outlines import Colour, outlined

_FOLDER = "evidence"
_SIDE = 400


class Evidence:
    """Saves and cleans up the pictures and the tests of one check."""

    def __init__(self, run: Path, check: str) -> None:
        self.run = run
        self._check = check

    def save(
        self,
        pixels: np.ndarray,
        caption: str,
        image: str,
        boxes: Iterable[tuple[Sequence[float], Colour]] = (),
        crop: Corners | None = None,
    ) -> Picture:
        """Save a small JPEG with the boxes outlined, and return a reference for a finding."""
        outlines = [(np.array(xyxy), colour) for xyxy, colour in boxes]
        content = pack_photo(outlined(pixels, outlines, _SIDE, 2), quality=82)
        # Files are named by content, so an old finding never gets a stopped run's new picture.
        name = f"{_FOLDER}/{self._check}-{hashlib.sha256(content).hexdigest()[:12]}.jpg"
        path = self.run / name
        if not (path.is_file() and path.read_bytes() == content):
            with atomic_write(path) as file:
                file.write(content)
        return Picture(name, caption, image, crop)

    def save_tests(self, tests: Iterable[replay.PairedTest]) -> str:
        """Save the tests behind a finding, and return the value for `Finding.tests`."""
        return replay.write_tests(self.run, self._check, tests)

    def keep_only(self, pictures: Iterable[Picture], tests: Iterable[str | None] = ()) -> None:
        """Delete this check's files, except for these pictures and tests."""
        kept = {self.run / name for name in (*(p.file for p in pictures), *tests) if name}
        for pattern in (f"{_FOLDER}/{self._check}-*.jpg", f"{replay.FOLDER}/{self._check}-*.npz"):
            for path in set(self.run.glob(pattern)) - kept:
                path.unlink(missing_ok=True)
