"""Holds an unedited image together with the model's output on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Detections, Proposals
from detexplain.core.frame import Frame
from detexplain.probe.executor import Executor


@dataclass(frozen=True, eq=False)
class ModelImage:
    """An image as a model sees it. The model runs on it once, when its output is first needed."""

    model: Detector
    pixels: np.ndarray
    given_frame: Frame | None = None  # if set, it replaces the model's own preprocessing

    @cached_property
    def frame(self) -> Frame:
        """The image after the model's preprocessing."""
        return self.given_frame or self.model.prepare(self.pixels)

    @cached_property
    def proposals(self) -> Proposals:
        """The model's boxes before NMS."""
        return Executor(self.model).plain_pass(self.frame)

    def detect(self, **options: Any) -> Detections:
        """Return the detections, under any of the options that `Detector.detect` takes."""
        return self.model.select(self.proposals, self.frame, **options)
