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
from detexplain.io.images import decode_image
from detexplain.io.levels import Levels
from detexplain.io.video import read_photo_or_frame
from detexplain.live.models import LiveModel
from detexplain.report.explanations import photo_key, saved_results
from detexplain.report.requested import UPLOADS
from detexplain.runs.reopen import typed_in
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
    classes: Sequence[str] = ()  # of its labels and detections


class Photos:
    """The photos that a page may ask for. A request names one by its key, never by a path."""

    def __init__(self, folder: Path, run: Run[Any, Any] | None) -> None:
        """List the photos of a run or, with no run, those that `explain` was given."""
        self._folder = folder
        self._run = run
        self.videos: dict[str, int] = {}  # each video's number of frames
        self._of_video: dict[str, PhotoSource] = {}
        uploads = (p for p in sorted(folder.glob(f"{UPLOADS}/[!.]*")) if not p.is_symlink())
        self.known = {f"{UPLOADS}/{p.name}": PhotoSource(p.name, str(p)) for p in uploads}
        if run:
            self._add_records(run)
        else:
            self._add_explained()

    def _add_records(self, run: Run[Any, Any]) -> None:
        manifest = run.manifest
        self.videos = manifest.details.get("videos", {})
        for record in run.folder.records():
            source = PhotoSource(record.file, run.located(record.path), record.image)
            if record.file in self.videos and record.size:
                self._of_video[record.file] = source
                source = self[str(record.image)]
            classes = {box.label for box in record.truth or ()}
            if record.detections is not None:
                shown = record.detections.above(manifest.threshold).classes
                classes |= {manifest.model.labels[number] for number in shown.tolist()}
            self.known[str(record.image)] = replace(source, classes=sorted(classes))

    def _add_explained(self) -> None:
        for result in saved_results(self._folder):
            if (made := result.origin.get("origin")) and (key := photo_key(result.origin)):
                path = typed_in(self._folder, made["folder"], result.origin["image"])
                frame = made["frame"]
                name = Path(path).name + ("" if frame is None else f", frame {frame:,}")
                classes = {dict(result.tags)["class"]}
                classes.update(self.known[key].classes if key in self.known else ())
                self.known[key] = PhotoSource(name, path, None, frame, sorted(classes))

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

    def pixels(self, key: str, model: LiveModel | None = None) -> np.ndarray:
        """Return the photo's pixels as a model got them, or raise InputError if they are gone."""
        known = self[key]
        if known.image is None or self._run is None:
            return read_photo_or_frame(known.path, known.frame, _levels(model))
        pixels = None
        if record := self._run.folder.read(known.image):
            # The two runs of a comparison may read a 16-bit image differently.
            reader = (model and model.run) or self._run
            pixels = reader.open_frame(replace(record, path=known.path), known.frame or 0)
        if pixels is None:
            raise InputError(
                f"{known.path} is gone, or is no longer the file that the run saw. Put it back, or "
                "run the same command on its new place, to try the model on it."
            )
        return pixels

    def truth(self, key: str) -> Sequence[TrueBox]:
        """Return the photo's labels, if the run has any."""
        image = self[key].image
        record = None if image is None or self._run is None else self._run.folder.read(image)
        return (record and record.truth) or ()

    def shown(self, key: str) -> np.ndarray:
        """Return the original pixels, or the run's stored copy if the file is gone or changed."""
        try:
            return self.pixels(key)
        except InputError:
            image, frame = self[key].image, self[key].frame
            if image is None or frame is not None or self._run is None:
                raise
            record = self._run.folder.read(image, maps=True, pictures=True)
            if not record:
                raise
            return self._run.photo(record).pixels

    def add(self, name: str, content: bytes, model: LiveModel | None) -> str:
        """Save an uploaded photo in the run folder, and return its key."""
        decode_image(
            io.BytesIO(content), name, None, _levels(model)
        )  # raises unless it is an image
        suffix = Path(name).suffix.lower() if is_image(name) else ".png"
        stem = f"{slug(Path(name).stem)}-{hashlib.sha256(content).hexdigest()[:8]}"
        path = self._folder / UPLOADS / f"{stem}{suffix}"
        with atomic_write(path) as file:
            file.write(content)
        key = f"{UPLOADS}/{path.name}"
        self.known[key] = PhotoSource(path.name, str(path))
        return key


def _levels(model: LiveModel | None) -> Levels:
    """Return how a 16-bit photo is stretched: as the model gets it, or else just to be seen."""
    return model.detector.levels if model else "auto"
