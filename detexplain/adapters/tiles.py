"""Runs a detector on overlapping tiles as well as on the whole image, to find small objects."""

from dataclasses import replace
from itertools import product

import numpy as np

from detexplain.adapters.detector import Detector, InputSettings
from detexplain.core.detections import Proposals
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame, Size, fit, size_of, stretch
from detexplain.io.files import digest

_OVERLAP = 1.2  # a tile's side, relative to the side of tiles that would only touch
# A box that ends within this fraction of a tile's side from an inner edge was cut by that edge.
_CUT_MARGIN = 0.01


class Tiled(Detector):
    """A detector that merges another detector's proposals for the whole image and for its tiles.

    Its input is the untiled image, so a mask is applied once and reaches every tile.
    """

    needs_nms = True  # tiles overlap, so even a model that needs none finds objects twice

    def __init__(self, inner: Detector, tiles: int) -> None:
        if inner.is_classifier:
            raise InputError("A classifier has no boxes to find in tiles. Leave out --tiles.")
        self._inner = inner
        self.tiles = tiles
        self.take_options_of(inner)
        self.labels = inner.labels
        self.engine = inner.engine
        self.rules = inner.rules
        self.class_term = inner.class_term
        self.multi_label = inner.multi_label
        self.checksum_is_complete = inner.checksum_is_complete
        self.checksum = digest(inner.checksum, "tiles", tiles)

    @property
    def threads(self) -> int:
        return self._inner.threads

    @property
    def on_gpu(self) -> bool:
        return self._inner.on_gpu

    @property
    def details(self) -> str:
        return f"{self._inner.details}, whole and in {self.tiles}x{self.tiles} tiles"

    @property
    def input_settings(self) -> InputSettings:
        return self._inner.input_settings

    def _reloaded(self, changes: InputSettings) -> Detector:
        return Tiled(self._inner.with_input(changes), self.tiles)

    @property
    def takes_gpu(self) -> bool:
        return self._inner.takes_gpu

    def for_passes(self, passes: int) -> Detector:
        inner = self._inner.for_passes(passes * self.passes_per_image)
        if inner is self._inner:
            return self
        tiled = Tiled(inner, self.tiles)
        tiled.take_options_of(self)
        return tiled

    def prepare(self, image: np.ndarray) -> Frame:
        # A larger image is shrunk, because the inner model would shrink each of its tiles anyway.
        longest = self.tiles * max(self._inner.prepare(image).size)
        size = size_of(image)
        return stretch(image, fit(size, (longest, longest)) if max(size) > longest else size)

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        return [self._propose_one(image) for image in batch]

    def _propose_one(self, image: np.ndarray) -> Proposals:
        """Return the proposals of the whole image and its tiles, without boxes cut by a tile."""
        size = size_of(image)
        inner = self._inner
        whole = np.array([0, 0, *size])
        tiles = _tiles(size, self.tiles)
        parts = []
        for windows in ([whole], tiles):  # all tiles have one shape, so they run as one batch
            frames = [inner.prepare(image[y0:y1, x0:x1]) for x0, y0, x1, y1 in windows]
            by_tile = inner.propose(np.stack([frame.pixels for frame in frames]))
            for window, frame, proposals in zip(windows, frames, by_tile, strict=True):
                xyxy = frame.to_image(proposals.xyxy) + np.tile(window[:2], 2)
                margins = (xyxy - window) * [1, 1, -1, -1] / np.tile(window[2:] - window[:2], 2)
                cut = ((margins < _CUT_MARGIN) & (window != whole)).any(axis=1)
                parts.append(replace(proposals, xyxy=xyxy.astype(np.float32))[~cut])
        return Proposals(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.objectness for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
        )


def _tiles(size: Size, count: int) -> list[np.ndarray]:
    """Return the corners (x0, y0, x1, y1) of `count` by `count` equal, overlapping tiles."""
    sides = np.maximum(np.rint(np.multiply(size, _OVERLAP / count)), 1).astype(int)
    starts = (
        np.linspace(0, whole - side, count).round() for whole, side in zip(size, sides, strict=True)
    )
    return [np.array([x, y, x + sides[0], y + sides[1]], int) for x, y in product(*starts)]
