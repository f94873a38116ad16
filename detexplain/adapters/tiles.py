"""A detector run on overlapping tiles as well as on the whole image, for small objects."""

from dataclasses import replace
from itertools import product

import numpy as np

from detexplain.adapters.detector import Detector, InputSettings
from detexplain.core.detections import Proposals
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame, Size, fit, size_of, stretch
from detexplain.io.files import digest

_OVERLAP = 1.2  # a tile's side, against that of tiles that only touch
_CUT_MARGIN = 0.01  # of a tile's side: a box that ends this near an inner edge was cut by it


class Tiled(Detector):
    """Its input is the image itself, so masks are applied once and reach every tile."""

    needs_nms = True  # tiles overlap, so even a model that needs none finds objects twice

    def __init__(self, inner: Detector, tiles: int) -> None:
        if inner.is_classifier:
            raise InputError("A classifier has no boxes to find in tiles. Leave out --tiles.")
        self._inner, self.tiles = inner, tiles
        self.take_options_of(inner)
        self.labels, self.engine, self.rules = inner.labels, inner.engine, inner.rules
        self.class_term, self.multi_label = inner.class_term, inner.multi_label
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
        if (inner := self._inner.for_passes(passes * self.passes_per_image)) is self._inner:
            return self
        tiled = Tiled(inner, self.tiles)
        tiled.take_options_of(self)
        return tiled

    def prepare(self, image: np.ndarray) -> Frame:
        # No tile could use more pixels than this.
        longest, size = self.tiles * max(self._inner.prepare(image).size), size_of(image)
        return stretch(image, fit(size, (longest, longest)) if max(size) > longest else size)

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        return [self._propose_one(image) for image in batch]

    def _propose_one(self, image: np.ndarray) -> Proposals:
        size, inner = size_of(image), self._inner
        whole, tiles = np.array([0, 0, *size]), _tiles(size, self.tiles)
        parts = []
        for windows in ([whole], tiles):  # tiles share a shape, and so a batch
            frames = [inner.prepare(image[y0:y1, x0:x1]) for x0, y0, x1, y1 in windows]
            by_tile = inner.propose(np.stack([frame.pixels for frame in frames]))
            for window, frame, proposals in zip(windows, frames, by_tile, strict=True):
                xyxy = frame.to_image(proposals.xyxy) + np.tile(window[:2], 2)
                inside = (xyxy - window) * [1, 1, -1, -1] / np.tile(window[2:] - window[:2], 2)
                cut = ((inside < _CUT_MARGIN) & (window != whole)).any(axis=1)
                parts.append(replace(proposals, xyxy=xyxy.astype(np.float32))[~cut])
        return Proposals(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.objectness for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
        )


def _tiles(size: Size, count: int) -> list[np.ndarray]:
    sides = np.maximum(np.rint(np.multiply(size, _OVERLAP / count)), 1).astype(int)
    starts = (
        np.linspace(0, whole - side, count).round() for whole, side in zip(size, sides, strict=True)
    )
    return [np.array([x, y, x + sides[0], y + sides[1]], int) for x, y in product(*starts)]
