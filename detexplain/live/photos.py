"""The photos of a live page: the run's own images, and photos that the user uploads."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    """The name and the location of one photo."""

    name: str
    path: str  # used in the commands that the page prints
    image: ImageId | None = None  # the id of its record, or None for an upload
    frame: int | None = None  # which frame, if the file is a video


class Photos:
    """The photos that a page may ask for. A request names one by its key, never by a path."""

    def __init__(self, run: Run[Any, Any]) -> None:
        self._run = run
        self._levels = parse_levels(run.manifest.settings.get("levels"))
        uploads = (
            path for path in sorted(run.path.glob(f"{UPLOADS}/[!.]*")) if not path.is_symlink()
        )
        self.known = {
            f"{UPLOADS}/{path.name}": PhotoSource(path.name, str(path)) for path in uploads
        }
        self.videos: dict[str, int] = run.manifest.details.get("videos", {})  # and their lengths
        self._of_video: dict[str, PhotoSource] = {}
        for record in run.folder.records():
            source = PhotoSource(record.file, run.located(record.path), record.image)
            if record.file in self.videos and record.size:
                self._of_video[record.file] = source
                source = self[str(record.image)]
            self.known[str(record.image)] = source

    def __getitem__(self, key: str) -> PhotoSource:
        """Return a known photo, or for a key like "cars.mp4#12", that frame of a known video."""
        if key in self.known:
            return self.known[key]
        video, _, number = key.rpartition("#")
        if not (video in self._of_video and number.isdecimal() and len(number) < 10):
            raise UnknownPhoto("The run has no such image. Reload the page.")
        if (frame := int(number)) >= self.videos[video]:
            raise UnknownPhoto(f"{video} has the frames 0 to {self.videos[video] - 1:,}.")
        return replace(self._of_video[video], name=f"{video}, frame {frame:,}", frame=frame)

    def pixels(self, key: str) -> np.ndarray:
        """Return the photo's pixels as the model got them, or raise InputError if they are gone."""
        known = self[key]
        if known.image is None:
            return read_image(known.path, self._levels)
        record = self._run.folder.read(known.image)
        pixels = self._run.open_frame(record, known.frame or 0) if record else None
        if pixels is None:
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
        """Return the original pixels, or the run's stored copy if the file is gone or changed."""
        try:
            return self.pixels(key)
        except InputError:
            image, frame = self[key].image, self[key].frame
            if image is None or frame is not None:
                raise
            record = self._run.folder.read(image, maps=True, pictures=True)
            if not record:
                raise
            return self._run.photo(record).pixels

    def add(self, name: str, content: bytes) -> str:
        """Save an uploaded photo in the run folder, and return its key."""
        decode_image(io.BytesIO(content), name, None, self._levels)  # raises unless it is an image
        suffix = Path(name).suffix.lower() if is_image(name) else ".png"
        stem = f"{slug(Path(name).stem)}-{hashlib.sha256(content).hexdigest()[:8]}"
        path = self._run.path / UPLOADS / f"{stem}{suffix}"
        with atomic_write(path) as file:
            file.write(content)
        key = f"{UPLOADS}/{path.name}"
        self.known[key] = PhotoSource(path.name, str(path))
        return key
