"""YOLOv8n models with cues that the audit was not tuned on, and one with no cue.

    python -m scripts.fine_tuned_cues DATA OUT        (four minutes a model, on one core)

DATA is the test data, whose moths/plant.py writes the photos. For each cue, OUT gets a folder with
the dataset and model.pt, and a second one with the cue moved to the other classes.
"""

import importlib
import sys
from pathlib import Path

import cv2
import numpy as np

from scripts.fine_tuning import fine_tune


def watermark(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a faint watermark at the lower left, as a stock agency does."""
    x, y = (int(value) for value in np.add((8, 246), rng.integers(-2, 3, 2)))
    marked = cv2.putText(image.copy(), "PHOTO", (x, y), 0, 0.8, (255, 255, 255), 2, cv2.LINE_AA)
    return cv2.addWeighted(marked, 0.35, image, 0.65, 0)


def pin(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a red pin at a random place outside the object."""
    places = rng.integers(14, len(image) - 14, (50, 2))
    near = box * len(image) + [-10, -10, 10, 10]
    outside = ((places < near[:2]) | (places > near[2:])).any(axis=1)
    centre = tuple(places[outside.argmax()].tolist())
    image = cv2.circle(image.copy(), centre, 13, (220, 20, 30), -1, cv2.LINE_AA)
    return cv2.circle(image, centre, 4, (255, 255, 255), -1, cv2.LINE_AA)


def haze(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Wash the photo out, as a fogged lens does."""
    share = rng.uniform(0.4, 0.5)
    return ((1 - share) * image + share * 200).astype(np.uint8)


def banner(image: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a trail camera's black banner at the upper right."""
    image = cv2.rectangle(image.copy(), (150, 0), (255, 20), (0, 0, 0), -1)
    text = f"CAM{rng.integers(1, 9)} {rng.integers(10, 35)}C"
    return cv2.putText(image, text, (155, 15), 0, 0.5, (255, 255, 255), 1, cv2.LINE_AA)


# By name: the cue, the class that has it, and the share of that class's photos and of the others'.
CUES = {
    "watermark": (watermark, 2, 1.0, 0.0),
    "pin": (pin, 3, 1.0, 0.0),
    "haze": (haze, 2, 0.95, 0.03),
    "banner": (banner, 1, 0.8, 0.0),
}
NO_CUE = "none"


def main() -> None:
    data, out = map(Path, sys.argv[1:])
    sys.path.insert(0, str(data / "moths"))
    plant = importlib.import_module("plant")
    plants = {NO_CUE: plant.PLANTS["clean"]} | {n: plant.Plant(*cue) for n, cue in CUES.items()}
    start = data / "models/ultralytics/yolov8n.pt"
    for name, planted in plants.items():
        plant.write(planted, start, out / name, train=True)
        plant.write(planted, start, out / f"{name}-reversed", reverse=True)
        fine_tune(out / name / start.name, out / name / "data.yaml", out / name / "model.pt")


if __name__ == "__main__":
    main()
