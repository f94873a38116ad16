"""Networks with cues that the audit was never tuned on, and two with none.

    python -m scripts.held_out_cues MOTHS OUT        (three minutes a network, on one core)

MOTHS is the moths' folder of the test data, whose plant.py and train.py do the work. OUT gets each
network with its validation set, and the set with its cue reversed, for scripts/check_audit.py.
"""

import importlib
import sys
from pathlib import Path

import cv2
import numpy as np


def logo(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A website's round logo, in the upper left corner."""
    centre = tuple(int(value) for value in 22 + rng.integers(-3, 4, 2))
    image = cv2.circle(image.copy(), centre, 15, (20, 60, 200), -1)
    return cv2.putText(image, "iN", (centre[0] - 9, centre[1] + 6), 0, 0.55, (255, 255, 255), 2)


def tag(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A collector's pink tag, left or right of the object."""
    left, top, right, bottom = (box * len(image)).astype(int)
    x = int(np.clip(right + 6 if len(image) - right > left else left - 30, 0, len(image) - 24))
    y = int(np.clip(rng.integers(top, bottom + 1) - 14, 0, len(image) - 28))
    image = cv2.rectangle(image.copy(), (x, y), (x + 23, y + 27), (250, 120, 190), -1)
    return cv2.putText(image, str(rng.integers(10)), (x + 6, y + 20), 0, 0.6, (0, 0, 0), 2)


def soft(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A lens out of focus."""
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(1.6, 2.2))


def dusk(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (image * rng.uniform(0.35, 0.5)).astype(np.uint8)


# By name: the cue, and the class that has it.
CUES = {"logo": (logo, 1), "tag": (tag, 2), "soft": (soft, 2), "dusk": (dusk, 3)}
CLEAN = {"clean-1": 1, "clean-2": 2}  # each with its seed


def main() -> None:
    import torch

    moths, out = map(Path, sys.argv[1:])
    sys.path.insert(0, str(moths))
    plant, train = map(importlib.import_module, ("plant", "train"))
    plant.PLANTS.update({name: plant.Plant(*cue) for name, cue in CUES.items()})
    plant.PLANTS.update(dict.fromkeys(CLEAN, plant.PLANTS["clean"]))
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    for name in (*CUES, *CLEAN):
        network, weights = train.train(name, CLEAN.get(name, 0)), out / f"{name}.onnx"
        example = (torch.zeros(1, 3, train.SIZE, train.SIZE),)
        torch.onnx.export(network, example, weights, opset_version=17, dynamo=False)
        plant.write(plant.PLANTS[name], weights, out / name)
        plant.write(plant.PLANTS[name], weights, out / f"{name}-reversed", reverse=True)


if __name__ == "__main__":
    main()
