"""The one way to change an image for the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from detexplain.core.frame import Frame
from detexplain.perturb.masks import MaskAt
from detexplain.perturb.painter import Painter


class Perturbation(Protocol):
    """A numbered series of changed copies of one image. Threads ask for them in any order."""

    def __len__(self) -> int: ...

    def pixels(self, indices: range) -> np.ndarray | Sequence[np.ndarray]:
        """The model's input for each: one batch, or a list if their shapes may differ."""

    def frame(self, index: int) -> Frame:
        """How one of those inputs was prepared."""

    def move(self, index: int, xyxy: np.ndarray) -> np.ndarray:
        """Where boxes of the original image lie in one of those inputs."""


@dataclass(frozen=True)
class Masking:
    """Masks, under which boxes stay where they are."""

    painter: Painter
    mask_at: MaskAt
    count: int

    def __len__(self) -> int:
        return self.count

    def pixels(self, indices: range) -> np.ndarray:
        return self.painter.paint(list(map(self.mask_at, indices)))

    def frame(self, index: int) -> Frame:
        return self.painter.frame

    def move(self, index: int, xyxy: np.ndarray) -> np.ndarray:
        return self.painter.frame.to_input(xyxy)


@dataclass(frozen=True)
class ShiftedMasking:
    """Masks with a fill each, after which the picture moves by whole pixels within its window."""

    painters: Sequence[Painter]
    mask_at: MaskAt
    shifts: Sequence[tuple[int, int]]

    def __len__(self) -> int:
        return len(self.painters)

    def pixels(self, indices: range) -> np.ndarray:
        return np.array([self._pixels(index) for index in indices])

    def _pixels(self, index: int) -> np.ndarray:
        [pixels] = self.painters[index].paint([self.mask_at(index)]).copy()
        (x, y), frame = self.shifts[index], self.frame(index)
        if x or y:
            matrix = np.array([[1, 0, x], [0, 1, y]], float)
            pixels[frame.window] = cv2.warpAffine(
                pixels[frame.window], matrix, frame.size, borderMode=cv2.BORDER_REPLICATE
            )
        return pixels

    def frame(self, index: int) -> Frame:
        return self.painters[index].frame

    def move(self, index: int, xyxy: np.ndarray) -> np.ndarray:
        return self.frame(index).to_input(xyxy) + np.tile(self.shifts[index], 2)
