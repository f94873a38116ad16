"""The weights, image and boxes that every contender gets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import detexplain as dx
from detexplain.core.images import read_image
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
        found = model.detect(self.pixels(model), threshold=0, top=count)
        return list(found)

    def quality(self, model: Any, saliency: np.ndarray) -> dict[str, float | None]:
        """Of a map of the best box."""
        names = ["deletion", "insertion"]
        [found] = dx.evaluate(
            model, self.pixels(model), saliency, targets=self.boxes(model, 1), metrics=names
        )
        return {name: getattr(found, name) for name in names}

    @property
    def sample(self) -> Path:
        """Where `hsic` leaves its masks and scores, for both estimators."""
        return self.out / "hsic.npz"
