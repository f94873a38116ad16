"""Every accepted form of image, turned into upright 8-bit RGB."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from detexplain.core.errors import InputError, notify
from detexplain.io.files import PathLike

ImageLike = PathLike | Image.Image | np.ndarray
MAX_PIXELS = 200_000_000
# Named, so that no file reaches a decoder that starts another program (EPS runs Ghostscript).
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def read_image(image: ImageLike) -> np.ndarray:
    """A path, a PIL image or an array, as uint8 RGB of shape (height, width, 3)."""
    if isinstance(image, str | os.PathLike):
        return decode_image(image, os.fspath(image))
    if isinstance(image, Image.Image):
        return _from_pil(ImageOps.exif_transpose(image))
    if hasattr(image, "__array__"):
        return _from_array(np.asarray(image))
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
    source: PathLike | BinaryIO, name: str, drawn_size: tuple[int, int] | None = None
) -> np.ndarray:
    """Decode a file. Its EXIF rotation is ignored if only the stored size is `drawn_size`."""
    try:
        with _open(source) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise InputError(
                    f"it has {stored.width}x{stored.height} pixels, over the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels. Shrink or tile it"
                )
            upright = ImageOps.exif_transpose(stored)
            if stored.size == drawn_size != upright.size:
                notify(f"{name} is read without its EXIF rotation, as its boxes were drawn.")
                return _from_pil(stored)
            return _from_pil(upright)
    except UnidentifiedImageError as error:
        raise InputError(
            f"Can't read the image {name}: it is empty, or not one of {', '.join(_FORMATS)}."
        ) from error
    except _DAMAGE as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Can't read the image {name}: {cause}.") from error


def upright_size(path: PathLike) -> tuple[int, int] | None:
    """An image file's size after its EXIF rotation, from its header. None if it can't be read."""
    try:
        with _open(path) as image:
            # Pillow turns a TIFF's size itself, and would decode a whole PNG to seek EXIF.
            tagged = "exif" in image.info and image.format != "TIFF"
            turned = tagged and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except _DAMAGE:
        return None


@contextmanager
def _open(source: PathLike | BinaryIO) -> Iterator[Image.Image]:
    """`Image.open` without its size limit, which is below ours and can only be set globally."""
    Image.init()
    with ExitStack() as stack:
        file = source
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(Path(file).open("rb"))
        start = file.read(16)
        file.seek(0)
        for reader, accepts in (Image.OPEN[name] for name in _FORMATS):
            if accepts and accepts(start) is True:
                yield reader(file, "")
                return
        raise UnidentifiedImageError


def _from_pil(image: Image.Image) -> np.ndarray:
    # Pillow's conversion would clip these to 255.
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise InputError("Its values need more than 16 bits. Rescale them to 8 or 16.")
        return _from_array(values.astype(np.uint16))
    if image.mode == "F":
        return _from_array(np.asarray(image))
    if "transparency" in image.info:
        image = image.convert("RGBA")
    return _from_array(np.asarray(image.convert("RGB")))


def _from_array(array: np.ndarray) -> np.ndarray:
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
    array = _to_bytes(array[..., :3])
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))


def _to_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "biuf":
        raise InputError(f"Expected an image of numbers, found {array.dtype}.")
    low, high = array.min(), array.max()
    if array.dtype == np.uint16:
        top = 65535
    elif array.dtype.kind in "bf" and high < 2:  # just over 1 is refused, not read as black
        top = 1
    else:
        top = 255
    if not (low >= 0 and high <= top * 1.001):
        raise InputError(
            f"Expected pixel values in 0-255, or floats in 0-1, found {low:g} to {high:g}. "
            "Pass the image as it is before normalisation, or clip it."
        )
    return np.rint(array * np.float32(255 / top)).astype(np.uint8)


def resize_map(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A float map, resized bilinearly to (width, height).

    Pillow sums in double precision, so equal values stay exactly equal. OpenCV adds rounding
    noise, which would scatter tied pixels in a ranking.
    """
    image = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.array(image.resize(size, Image.Resampling.BILINEAR))
