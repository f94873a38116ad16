"""Pictures as data addresses, small enough that a page of hundreds stays light."""

import base64
import io

import numpy as np
from PIL import Image

from detexplain.core.frame import shrink
from detexplain.explanation.explanation import Explanation
from detexplain.viz.overlay import tinted


def address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def encode(pixels: np.ndarray, longest: int, most_bytes: int) -> str:
    """As WebP, shrunk until it fits."""
    while True:
        buffer = io.BytesIO()
        Image.fromarray(shrink(pixels, longest)).save(
            buffer, "webp", quality=72, alpha_quality=40, method=2
        )
        if buffer.tell() <= most_bytes or longest <= 48:
            return address(buffer.getvalue(), "webp")
        longest = int(longest * max(0.5, 0.95 * (most_bytes / buffer.tell()) ** 0.5))


def map_layer(explanation: Explanation, signed: bool, most_bytes: int) -> tuple[str, bool]:
    """The photo, tinted by the map. Also tells whether its colours show signs."""
    scene = explanation.scene(signed=signed)
    whole = np.array([0, 0, *scene.image_size], float)
    return encode(tinted(scene, whole, 480), 480, most_bytes), scene.signed


def region_layer(mask: np.ndarray, shown: bool, most_bytes: int) -> str:
    """A veil over what was hidden."""
    layer = np.zeros((*mask.shape, 4), np.uint8)
    layer[..., :3] = (0, 0, 0) if shown else (230, 159, 0)
    layer[..., 3] = 255 * (mask != shown)
    return encode(layer, 320, most_bytes)
