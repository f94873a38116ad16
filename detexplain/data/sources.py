"""Where an image's pixels come from. A study needs only their checksum and a way to decode them."""

import hashlib
import io
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from detexplain.core.frame import Size
from detexplain.io.files import digest, read_bytes, sha256
from detexplain.io.images import decode_image
from detexplain.io.levels import Levels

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
