"""Converting every accepted form of image to 8-bit RGB, with its EXIF rotation applied."""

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
# The formats are listed so that no file reaches a decoder that starts another program, as the EPS
# decoder starts Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    Image.DecompressionBombError,
)


def read_image(image: ImageLike, levels: Levels = None) -> np.ndarray:
    """Return a path, a PIL image or an array as uint8 RGB of shape (height, width, 3)."""
    if isinstance(image, str | os.PathLike):
        return decode_image(image, os.fspath(image), levels=levels)
    if isinstance(image, Image.Image):
        return _from_array(
            _pixel_values(ImageOps.exif_transpose(image), levels), "the image", levels
        )
    if hasattr(image, "__array__"):
        return _from_array(np.asarray(image), "the image", levels)
    raise InputError(f"An image is a path, a PIL image or an array, not {type(image).__name__}.")


def sample_photo() -> Path:
    """Return the path of matplotlib's public-domain portrait of Grace Hopper.

    The file is found without importing matplotlib.
    """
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
    """Decode an image file to uint8 RGB, and apply its EXIF rotation.

    `drawn_size` is the image size that the labels were drawn on. If only the unrotated image has
    that size, the rotation is skipped.
    """
    try:
        with _open(source) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise InputError(
                    f"it has {stored.width}x{stored.height} pixels, over the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels. Shrink or tile it"
                )
            pages = getattr(stored, "n_frames", 1)
            if pages > 1 and stored.format != "MPO":
                notify(
                    f"Only page 1 of {pages} of {name} is read. Save other pages or frames as "
                    "files of their own."
                )
            if stored.mode in ("RGB", "RGBA") and ";16" in str(stored.tile):
                return _from_array(_decode_16_bit_colour(stored), name, levels)
            upright = ImageOps.exif_transpose(stored)
            if stored.size == drawn_size != upright.size:
                notify(f"{name} is read without its EXIF rotation. Its boxes were drawn that way.")
                upright = stored
            return _from_array(_pixel_values(upright, levels), name, levels)
    except UnidentifiedImageError as error:
        raise InputError(
            f"Can't read the image {name}: it is empty, or not one of {', '.join(_FORMATS)}, HEIC."
        ) from error
    except MemoryError as error:
        raise InputError(f"The image {name} does not fit in memory. Shrink or tile it.") from error
    except _DECODING_ERRORS as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Can't read the image {name}: {cause}.") from error


def small_grey(path: PathLike, side: int) -> np.ndarray:
    """Read an image as greyscale with its EXIF rotation applied, and at reduced size if possible.

    The decoder may shrink the image to any size from `side` up, which is far faster for a large
    JPEG.
    """
    try:
        with _open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise ValueError("it is too large")
            stored.draft("L", (side, side))
            upright = ImageOps.exif_transpose(stored)
            deep = upright.mode.startswith(("I", "F"))
            grey = np.asarray(upright if deep else upright.convert("L"))
            return to_bytes(grey, os.fspath(path), "auto")
    except _DECODING_ERRORS as error:
        raise InputError(f"Can't read the image {path}: {error}.") from error


def has_over_8_bits(path: PathLike) -> bool:
    """Return whether an image file has more than 8 bits a channel. An unreadable file has not."""
    try:
        with _open(path) as stored:
            return stored.mode.startswith(("I", "F")) or ";16" in str(stored.tile)
    except (InputError, *_DECODING_ERRORS):
        return False


def upright_size(path: PathLike) -> tuple[int, int] | None:
    """Read an image's size after EXIF rotation from its header. Return None if it is unreadable."""
    try:
        with _open(path) as image:
            # Pillow already reports a TIFF's rotated size, and it would decode a whole PNG to look
            # for EXIF data.
            tagged = "exif" in image.info and image.format not in ("TIFF", "HEIF")
            turned = tagged and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except _DECODING_ERRORS:
        return None


@contextmanager
def _open(source: PathLike | BinaryIO) -> Iterator[ImageFile.ImageFile]:
    """Open an image as `Image.open` does, but without Pillow's limit on the number of pixels.

    That limit is lower than `MAX_PIXELS`, and can only be changed for the whole process.
    """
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


def _decode_16_bit_colour(image: Any) -> np.ndarray:
    """Decode a 16-bit colour image with OpenCV, because Pillow would keep only the high bytes."""
    image.fp.seek(0)
    values = cv2.imdecode(
        np.frombuffer(image.fp.read(), np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    )
    if values is None:
        raise OSError("it is damaged")
    return values[..., ::-1]


def _pixel_values(image: Image.Image, levels: Levels) -> np.ndarray:
    """Return a PIL image's pixels as an RGB array, or as one channel if it has over 8 bits."""
    # Pillow's conversion to RGB would clip float and integer modes to 255.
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
    """Convert a grey, RGB or RGBA array, channels first or last, to uint8 (height, width, 3)."""
    shape = array.shape
    channels = (1, 3, 4)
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
    """Resize a float map bilinearly to (width, height).

    Pillow sums in double precision, so equal values stay exactly equal. OpenCV adds rounding
    noise, which would scatter tied pixels in a ranking.
    """
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.array(image.resize(size, Image.Resampling.BILINEAR))
