"""Where an image's pixels come from. A study needs only their checksum and a way to decode them."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from detexplain.core.errors import InputError
from detexplain.core.frame import Size
from detexplain.io.files import digest, read_bytes, sha256
from detexplain.io.images import decode_image
from detexplain.io.levels import Levels
from detexplain.io.video import read_frames

MAX_IMAGE_BYTES = 1 << 30


class ImageSource(Protocol):
    """One image, wherever it is stored."""

    @property
    def location(self) -> str:
        """Return the path that names the image on a command line, or "" if it has none."""

    def checksum(self) -> str:
        """Return a digest that changes whenever the pixels do."""

    def portable(self) -> "ImageSource":
        """Return a copy that a worker on another machine can read."""

    def pixels(self, name: str, drawn_size: Size | None, levels: Levels) -> np.ndarray:
        """Return the image as uint8 RGB. `drawn_size` is the size that its labels were drawn on."""


@dataclass(frozen=True)
class ImageFile:
    """An image file. The portable copy that is sent to a worker also holds the file's bytes."""

    path: Path
    content: bytes | None = field(default=None, repr=False, compare=False)

    @property
    def location(self) -> str:
        return str(self.path)

    def checksum(self) -> str:
        if self.content is None:
            return sha256(self.path)
        return hashlib.sha256(self.content).hexdigest()

    def portable(self) -> "ImageFile":
        return replace(self, content=read_bytes(self.path, "image", MAX_IMAGE_BYTES))

    def pixels(self, name: str, drawn_size: Size | None, levels: Levels) -> np.ndarray:
        file = self.path if self.content is None else io.BytesIO(self.content)
        return decode_image(file, name, drawn_size, levels)


@dataclass(frozen=True)
class AbsentPhoto:
    """An image that is known only from its labels, which is enough to score stored predictions."""

    name: str
    size: Size
    location: str = ""

    def checksum(self) -> str:
        return digest("absent photo", ascii(self.name))

    def portable(self) -> "AbsentPhoto":
        return self

    def pixels(self, name: str, drawn_size: Size | None, levels: Levels) -> np.ndarray:
        """Return a grey picture of the right size, which takes no memory."""
        return np.broadcast_to(np.uint8(128), (self.size[1], self.size[0], 3))


@dataclass(frozen=True, eq=False)
class ImageArray:
    """An image that is already decoded, such as a frame of a video."""

    values: np.ndarray = field(repr=False)  # uint8 RGB
    location: str = ""

    def checksum(self) -> str:
        return digest(self.values.shape, hashlib.sha256(self.values.tobytes()).hexdigest())

    def portable(self) -> "ImageArray":
        return self

    def pixels(self, name: str, drawn_size: Size | None, levels: Levels) -> np.ndarray:
        return self.values


@dataclass(frozen=True, eq=False)
class VideoClip:
    """Consecutive frames of a video. As an image, it is the first of them."""

    path: Path
    video_checksum: str
    start: int
    count: int
    fps: float
    # Whether a worker may be on another machine, so that the portable copy must hold the frames.
    travels: bool = False
    decoded: tuple[np.ndarray, ...] | None = field(default=None, repr=False)

    @property
    def location(self) -> str:
        return str(self.path)

    @property
    def numbers(self) -> range:
        return range(self.start, self.start + self.count)

    def checksum(self) -> str:
        return f"{self.video_checksum}+{self.start}+{self.count}"

    def portable(self) -> "VideoClip":
        if not self.travels:
            return self
        return replace(self, decoded=tuple(pixels for _, pixels in self.frames(self.numbers)))

    def frames(self, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the numbered frames of the video, which must lie in the clip."""
        if self.decoded is None:
            return read_frames(self.path, numbers)
        held = dict(zip(self.numbers, self.decoded, strict=False))
        return ((number, held[number]) for number in numbers if number in held)

    def pixels(self, name: str, drawn_size: Size | None, levels: Levels) -> np.ndarray:
        for _, pixels in self.frames([self.start]):
            return pixels
        raise InputError(f"{name} is damaged at frame {self.start:,}, which can't be read.")
