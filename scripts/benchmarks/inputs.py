"""The weights, image and boxes that every contender gets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats  # noqa: F401  (before any clock starts, like every contender's imports)
from skimage.segmentation import slic  # noqa: F401

import detexplain as dx
from detexplain.io.images import read_image
from detexplain.metrics.evaluate import CURVES
from scripts.benchmarks.random_weights import write_random_weights

PASSES = 764
CELLS = 7


@dataclass(frozen=True)
class Inputs:
    data: Path
    image: Path
    out: Path

    def model(self, name: str = "yolov4-tiny", **options: Any) -> Any:
        if name != "yolov4":
            return dx.load_model(self.data / "models" / name, **options)
        cfg, weights = self.data / "models" / "cfg" / "yolov4.cfg", self.out / "random.weights"
        if not weights.exists():
            write_random_weights(cfg, weights, 1.1)  # this gain keeps activations near 1
        return dx.load_model(weights, cfg=cfg, size=416, **options)

    def pixels(self, model: Any) -> np.ndarray:
        """At the model's own size, so that nobody masks more pixels than it sees."""
        return model.prepare(read_image(self.image)).pixels

    def boxes(self, model: Any, count: int) -> list[dx.Target]:
        detections = model.detect(self.pixels(model), threshold=0, top=count)
        return list(detections)

    def quality(self, model: Any, saliency: np.ndarray) -> dict[str, float | None]:
        """Of a map of the best box. Blur is a fill that no contender has seen."""
        pixels, boxes, values = self.pixels(model), self.boxes(model, 1), dict[str, float | None]()
        for fill in ("black", "blur"):
            [evaluation] = dx.evaluate(
                model, pixels, saliency, targets=boxes, metrics=CURVES, fill=fill
            )
            values |= {f"{name} {fill}": getattr(evaluation, name) for name in CURVES}
        return values

    @property
    def sample(self) -> Path:
        """Where `hsic` leaves its masks and scores, for both estimators."""
        return self.out / "hsic.npz"
