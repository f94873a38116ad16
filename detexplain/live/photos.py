"""The photos of a live page: the run's own, and those that are dropped on it."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.errors import InputError
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.data.folder import is_image
from detexplain.io.files import atomic_write, slug
from detexplain.io.images import decode_image, read_image
from detexplain.io.levels import parse_levels
from detexplain.report.explanations import UPLOADS
from detexplain.runs.run import Run


class UnknownPhoto(InputError):
    """A request names something that is not among the run's images."""


@dataclass(frozen=True)
class PhotoSource:
    name: str
    path: str  # for commands
    image: ImageId | None = None  # of its record, unless it was dropped on the page


class Photos:
    """A request names a photo by a key in this table, and never by a path."""

    def __init__(self, run: Run[Any, Any]) -> None:
        self._run, self._levels = run, parse_levels(run.manifest.settings.get("levels"))
        uploads = (
            path for path in sorted(run.path.glob(f"{UPLOADS}/[!.]*")) if not path.is_symlink()
        )
        self.known = {
            f"{UPLOADS}/{path.name}": PhotoSource(path.name, str(path)) for path in uploads
        }
        for record in run.folder.records():
            self.known[str(record.image)] = PhotoSource(
                record.file, run.located(record.path), record.image
            )

    def __getitem__(self, key: str) -> PhotoSource:
        if key not in self.known:
            raise UnknownPhoto("The run has no such image. Reload the page.")
        return self.known[key]

    def pixels(self, key: str) -> np.ndarray:
        """As the model got them."""
        if (known := self[key]).image is None:
            return read_image(known.path, self._levels)
        record = self._run.folder.read(known.image)
        if (pixels := self._run.open_image(record) if record else None) is None:
            raise InputError(
                f"{known.path} is gone, or is no longer the file that the run saw. Put it back, or "
                "run the same command on its new place, to try the model on it."
            )
        return pixels

    def truth(self, key: str) -> Sequence[TrueBox]:
        """Return the photo's labels, if the run has any."""
        image = self[key].image
        record = None if image is None else self._run.folder.read(image)
        return (record and record.truth) or ()

    def shown(self, key: str) -> np.ndarray:
        """Those, or else whatever the run kept of them."""
        try:
            return self.pixels(key)
        except InputError:
            image = self[key].image
            if image is None or not (
                record := self._run.folder.read(image, maps=True, pictures=True)
            ):
                raise
            return self._run.photo(record).pixels

    def add(self, name: str, content: bytes) -> str:
        decode_image(io.BytesIO(content), name, None, self._levels)
        suffix = Path(name).suffix.lower() if is_image(name) else ".png"
        stem = f"{slug(Path(name).stem)}-{hashlib.sha256(content).hexdigest()[:8]}"
        with atomic_write(path := self._run.path / UPLOADS / f"{stem}{suffix}") as file:
            file.write(content)
        self.known[key := f"{UPLOADS}/{path.name}"] = PhotoSource(path.name, str(path))
        return key
