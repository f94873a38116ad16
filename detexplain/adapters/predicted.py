"""Provides a stand-in for the model in a run that reads stored predictions."""

from collections.abc import Sequence

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Proposals
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame, size_of

# There are no weights to hash. Each image's stored detections are compared with the file instead.
PREDICTIONS_CHECKSUM = "predictions"


class Predicted(Detector):
    """A model that has a name and classes, but no network to run."""

    engine = "none"
    checksum = PREDICTIONS_CHECKSUM
    needs_nms = False

    def __init__(self, name: str, labels: Sequence[str], is_classifier: bool = False) -> None:
        self.name = name
        self.labels = tuple(labels)
        self.class_term = "probability" if is_classifier else "cosine"

    @property
    def passes_per_image(self) -> int:
        return 0

    def prepare(self, image: np.ndarray) -> Frame:
        return Frame(image, (0, 0), size_of(image), size_of(image))

    def propose(self, batch: np.ndarray) -> list[Proposals]:
        raise InputError(f"{self.name} holds only predictions. Give --model in its place.")

    def __str__(self) -> str:
        return f"{self.name}: stored predictions, with no model"
