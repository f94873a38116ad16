"""Defines the form in which perturbed copies of an image are handed to the executor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from detexplain.perturb.masks import MaskAt
from detexplain.perturb.painter import Painter


class Perturbation(Protocol):
    """A numbered series of changed copies of one image. Threads ask for them in any order."""

    def __len__(self) -> int: ...

    def pixels(self, indices: range) -> np.ndarray | Sequence[np.ndarray]:
        """Return the model's input for each copy: one batch, or a list if their shapes differ."""


@dataclass(frozen=True)
class Masking:
    """The model's input under each of `count` masks."""

    painter: Painter
    mask_at: MaskAt
    count: int

    def __len__(self) -> int:
        return self.count

    def pixels(self, indices: range) -> np.ndarray:
        return self.painter.paint(list(map(self.mask_at, indices)))


@dataclass(frozen=True)
class MixedMasking:
    """The model's input under masks that each have their own fill, and so their own painter."""

    painters: Sequence[Painter]
    mask_at: MaskAt

    def __len__(self) -> int:
        return len(self.painters)

    def pixels(self, indices: range) -> np.ndarray:
        # A painter reuses its buffer, so each result is copied before the next one is painted.
        return np.array([self.painters[i].paint([self.mask_at(i)])[0].copy() for i in indices])
