"""Compact stored forms of the two large kinds of array: float maps and photos."""

import io
import lzma

import numpy as np
from PIL import Image

# First differences along each axis suit maps with edges, and second differences suit smooth maps.
_ORDERS = (1, 2)
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 4, "lc": 1, "pb": 0}]


def pack_map(values: np.ndarray) -> bytes:
    """Compress a float32 map losslessly, to about a third of its zipped size.

    Neighbouring floats have neighbouring bit patterns, so differences of those patterns are small
    integers. Grouped by byte, their high bytes are almost all zero.
    """
    candidates = [_differences(values.astype("<f4").view("<i4"), order) for order in _ORDERS]
    best = int(np.argmin([np.log2(1.0 + candidate).sum() for candidate in candidates]))
    planes = candidates[best].view(np.uint8).reshape(-1, 4).T
    start = np.array([*values.shape, _ORDERS[best]], "<i4").tobytes()
    return start + lzma.compress(planes.tobytes(), filters=_FILTERS)


def unpack_map(content: bytes) -> np.ndarray:
    """Restore a map that `pack_map` compressed, bit for bit."""
    height, width, order = np.frombuffer(content[:12], "<i4").tolist()
    planes = lzma.LZMADecompressor().decompress(content[12:], 4 * height * width)
    folded = np.frombuffer(planes, np.uint8).reshape(4, -1).T.copy().view("<u4")
    bits = ((folded >> 1) ^ -(folded & 1)).view("<i4").reshape(height, width)
    for axis in (0, 1) * order:
        bits = np.cumsum(bits, axis=axis, dtype=np.int32)
    return bits.view(np.float32)


def _differences(bits: np.ndarray, order: int) -> np.ndarray:
    """Return the differences along both axes, zigzag-encoded so that -1 is a small number too."""
    for axis in (0, 1) * order:
        bits = np.diff(bits, axis=axis, prepend=np.int32(0))
    return np.ascontiguousarray((bits << 1) ^ (bits >> 31)).view("<u4")


def pack_photo(pixels: np.ndarray, quality: int = 85) -> bytes:
    """Encode a photo as JPEG.

    A lossy format is enough, because stored photos are only displayed. Encoding a decoded photo
    again loses almost nothing.
    """
    buffer = io.BytesIO()
    # With optimize=True, Pillow's buffer is too small for a noisy picture.
    Image.fromarray(pixels).save(buffer, "jpeg", quality=quality, subsampling=0)
    return buffer.getvalue()


def unpack_photo(content: bytes) -> np.ndarray:
    return np.array(Image.open(io.BytesIO(content), formats=["JPEG"]))
