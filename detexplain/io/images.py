"""Every accepted form of image, turned into upright 8-bit RGB."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from detexplain.core.errors import InputError, notify, require
from detexplain.io.files import PathLike
from detexplain.io.levels import Levels, to_bytes

ImageLike = PathLike | Image.Image | np.ndarray
MAX_PIXELS = 200_000_000
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".mpo",
    ".png",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
    ".heif",
)
# Named, so that no file reaches a decoder that starts another program (EPS runs Ghostscript).
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)


def read_image(image: ImageLike, levels: Levels = None) -> np.ndarray:
    """A path, a PIL image or an array, as uint8 RGB of shape (height, width, 3)."""
    if isinstance(image, str | os.PathLike):
        return decode_image(image, os.fspath(image), levels=levels)
    if isinstance(image, Image.Image):
        return _from_array(_values(ImageOps.exif_transpose(image), levels), "the image", levels)
    if hasattr(image, "__array__"):
        return _from_array(np.asarray(image), "the image", levels)
    raise InputError(f"An image is a path, a PIL image or an array, not {type(image).__name__}.")


def sample_photo() -> Path:
    """matplotlib's public-domain portrait of Grace Hopper, found without importing it."""
    spec = importlib.util.find_spec("matplotlib")
    return (
        Path(spec.origin if spec and spec.origin else "matplotlib").with_name("mpl-data")
        / "sample_data"
        / "grace_hopper.jpg"
    )


def decode_image(
    source: PathLike | BinaryIO,
    name: str,
    drawn_size: tuple[int, int] | None = None,
    levels: Levels = None,
) -> np.ndarray:
    """Decode a file. Its EXIF rotation is ignored if only the stored size is `drawn_size`."""
    try:
        with _open(source) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise InputError(
                    f"it has {stored.width}x{stored.height} pixels, over the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels. Shrink or tile it"
                )
            if (pages := getattr(stored, "n_frames", 1)) > 1 and stored.format != "MPO":
                notify(
                    f"Only page 1 of {pages} of {name} is read. Save other pages or frames as "
                    f"files of their own."
                )
            if stored.mode in ("RGB", "RGBA") and ";16" in str(stored.tile):
                return _from_array(_deep_colour(stored), name, levels)
            upright = ImageOps.exif_transpose(stored)
            if stored.size == drawn_size != upright.size:
                notify(f"{name} is read without its EXIF rotation. Its boxes were drawn that way.")
                upright = stored
            return _from_array(_values(upright, levels), name, levels)
    except UnidentifiedImageError as error:
        raise InputError(
            f"Can't read the image {name}: it is empty, or not one of {', '.join(_FORMATS)}, HEIC."
        ) from error
    except MemoryError as error:
        raise InputError(f"The image {name} does not fit in memory. Shrink or tile it.") from error
    except _DAMAGE as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Can't read the image {name}: {cause}.") from error


def small_grey(path: PathLike, side: int) -> np.ndarray:
    """Upright and grey, at any size from `side` up. A large JPEG decodes far faster so."""
    try:
        with _open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise ValueError("it is too large")
            stored.draft("L", (side, side))
            upright = ImageOps.exif_transpose(stored)
            deep = upright.mode.startswith(("I", "F"))
            grey = np.asarray(upright if deep else upright.convert("L"))
            return to_bytes(grey, os.fspath(path), "auto")
    except _DAMAGE as error:
        raise InputError(f"Can't read the image {path}: {error}.") from error


def upright_size(path: PathLike) -> tuple[int, int] | None:
    """An image file's size after its EXIF rotation, from its header. None if it can't be read."""
    try:
        with _open(path) as image:
            # Pillow turns a TIFF's size itself, and would decode a whole PNG to seek EXIF.
            tagged = "exif" in image.info and image.format not in ("TIFF", "HEIF")
            turned = tagged and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except _DAMAGE:
        return None


@contextmanager
def _open(source: PathLike | BinaryIO) -> Iterator[ImageFile.ImageFile]:
    """`Image.open` without its size limit, which is below ours and can only be set globally."""
    Image.init()
    with ExitStack() as stack:
        file = source
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(Path(file).open("rb"))
        start = file.read(32)
        file.seek(0)
        if start[4:8] == b"ftyp" and any(brand in start for brand in _HEIC_BRANDS):
            yield require("pillow_heif", "heif").HeifImageFile(file)
            return
        for reader, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
            if accepts and accepts(start) is True:
                yield reader(file, "")
                return
        raise UnidentifiedImageError


def _deep_colour(image: Any) -> np.ndarray:
    """Pillow would keep only the high byte of each 16-bit colour."""
    image.fp.seek(0)
    values = cv2.imdecode(
        np.frombuffer(image.fp.read(), np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    )
    if values is None:
        raise OSError("it is damaged")
    return values[..., ::-1]


def _values(image: Image.Image, levels: Levels) -> np.ndarray:
    # Pillow's conversion would clip these to 255.
    if image.mode == "F" or (image.mode.startswith("I") and levels):
        return np.asarray(image)
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise InputError("Its values need more than 16 bits. Stretch them with --levels auto.")
        return values.astype(np.uint16)
    if "transparency" in image.info:
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: np.ndarray, name: str, levels: Levels) -> np.ndarray:
    shape, channels = array.shape, (1, 3, 4)
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and shape[-1] not in channels:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in channels or array.size == 0:
        raise InputError(f"Expected an image of shape (height, width, 3), found {shape}.")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise InputError(f"The image is over {MAX_PIXELS // 10**6} megapixels. Shrink or tile it.")
    array = to_bytes(array[..., :3], name, levels)
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))


def resize_map(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A float map, resized bilinearly to (width, height).

    Pillow sums in double precision, so equal values stay exactly equal. OpenCV adds rounding
    noise, which would scatter tied pixels in a ranking.
    """
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.array(image.resize(size, Image.Resampling.BILINEAR))
