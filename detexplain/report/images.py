"""Pictures as data addresses, small enough that a page of hundreds stays light."""

import base64
import io

import numpy as np
from matplotlib import colormaps
from PIL import Image

from detexplain.core.frame import fit, shrink
from detexplain.explanation.explanation import Explanation
from detexplain.viz.figure import display_map, opacity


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
    """The map in colour, clear where it is weak. Also tells whether its colours show signs."""
    heat, norm, colours = display_map(
        explanation.scene(), fit(explanation.image_size, (320, 320)), signed
    )
    levels = np.asarray(norm(heat))
    layer = colormaps[colours](levels, bytes=True)
    layer[..., 3] = 255 * opacity(levels, colours)
    return encode(layer, 320, most_bytes), colours != "inferno"


def region_layer(mask: np.ndarray, shown: bool, most_bytes: int) -> str:
    """A veil over what was hidden."""
    layer = np.zeros((*mask.shape, 4), np.uint8)
    layer[..., :3] = (0, 0, 0) if shown else (230, 159, 0)
    layer[..., 3] = 255 * (mask != shown)
    return encode(layer, 320, most_bytes)
