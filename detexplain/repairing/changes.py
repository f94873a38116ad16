"""The record of what a repair changes, and of what it can't."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from detexplain.repairing.source import DatasetPhoto

# Takes a training photo, its pixels and a generator that is seeded for it, and edits the pixels.
PhotoEditor = Callable[[DatasetPhoto, np.ndarray, np.random.Generator], np.ndarray]


class NotRepairable(Exception):
    """A repair can't be made. The message says why, and what would allow it."""


@dataclass(frozen=True)
class DatasetChange:
    """One change that a repair makes."""

    kind: str
    text: str
    count: int  # the images or labels that it touches
    editor: PhotoEditor | None = None
    examples: list[DatasetPhoto] = field(default_factory=list)  # for the page
