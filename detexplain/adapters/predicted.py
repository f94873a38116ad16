"""What stands for the model in a run of stored predictions."""

from collections.abc import Sequence

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Proposals
from detexplain.core.errors import InputError
from detexplain.core.frame import Frame, size_of

# Each image's stored detections are held against the file instead.
PREDICTIONS_CHECKSUM = "predictions"


class Predicted(Detector):
    """It has a name and classes, and makes no pass."""

    engine, checksum, needs_nms = "none", PREDICTIONS_CHECKSUM, False

    def __init__(self, name: str, labels: Sequence[str], is_classifier: bool = False) -> None:
        self.name, self.labels = name, tuple(labels)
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
