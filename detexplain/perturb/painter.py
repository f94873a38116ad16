"""Applies masks to a model's input."""

import threading

import cv2
import numpy as np

from detexplain.core.backend import Backend, Tensor
from detexplain.core.errors import check_choice
from detexplain.core.frame import Frame
from detexplain.perturb.fills import FILLS

_BLEND_GUARD = 1e-5  # OpenCV's blend adds this to the sum of the weights, which settles ties


def blend(xp: Backend, shown: Tensor, hidden: Tensor, masks: Tensor) -> Tensor:
    """Mix the shown and hidden pixels by the masks, on any backend.

    On the host, `Painter` computes the same on bytes with OpenCV, many times faster.
    """
    masks = masks[..., None]
    return xp.round((shown * masks + hidden * (1 - masks)) / (1 + _BLEND_GUARD))


class Painter:
    """Replaces the hidden pixels of one frame by a fill. Padding is left as it is."""

    def __init__(self, frame: Frame, fill: str) -> None:
        self.frame = frame
        self._picture = np.ascontiguousarray(frame.picture)
        self.fill = FILLS[check_choice("fill", fill, FILLS)](self._picture)
        self._buffers = threading.local()  # allocating a batch for each pass would cost 3% more

    def paint(self, masks: list[np.ndarray]) -> np.ndarray:
        """Return a batch of masked inputs. The same thread's next call overwrites the batch."""
        if len(getattr(self._buffers, "batch", ())) < len(masks):
            self._buffers.batch = np.repeat(self.frame.pixels[None], len(masks), axis=0)
        batch = self._buffers.batch[: len(masks)]
        for pixels, mask in zip(batch, masks, strict=True):
            window = pixels[self.frame.window]
            if mask.dtype == np.float32:
                cv2.blendLinear(self._picture, self.fill, mask, 1 - mask, window)
            else:
                window[:] = self.fill
                cv2.copyTo(self._picture, mask.view(np.uint8), window)
        return batch
