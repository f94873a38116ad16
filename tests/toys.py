"""Small detectors and datasets whose right answers are known."""

import json

import numpy as np
from PIL import Image

from detexplain.adapters.detector import Detector
from detexplain.core.detections import Proposals
from detexplain.core.frame import letterbox, size_of, stretch
from scripts.benchmarks.random_weights import HEADER

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0)}
CELL = (32, 24)  # one cell of the square detector's 7x7 grid, in an image from `squares`
SQUARE_CFG = """\
[net]
width=112
height=112
channels=3

[convolutional]
filters=7
size=16
stride=16
activation=linear

[yolo]
mask=0
anchors=16,16
classes=2
"""


def write_square_detector(folder):
    """Darknet files of a model that finds each cell of a 7x7 grid that is red or green."""
    kernel, bias = np.zeros((7, 3, 16, 16), "<f4"), np.array([0, 0, 0, 0, -10, 0, 0], "<f4")
    kernel[4:] = np.array([[13, 13, 0], [6, -6, 0], [-6, 6, 0]])[:, :, None, None] / 256
    (folder / "squares.cfg").write_text(SQUARE_CFG)
    (folder / "squares.names").write_text("red\ngreen\n")
    (folder / "squares.weights").write_bytes(HEADER + bias.tobytes() + kernel.tobytes())
    return folder / "squares.weights"


def cell_box(column, row):
    return column * CELL[0], row * CELL[1], (column + 1) * CELL[0], (row + 1) * CELL[1]


def squares(*placed):
    """A 224x168 image with the given (column, row, colour) cells filled."""
    image = np.full((7 * CELL[1], 7 * CELL[0], 3), (10, 10, 90), np.uint8)
    for column, row, colour in placed:
        x0, y0, x1, y1 = cell_box(column, row)
        image[y0:y1, x0:x1] = COLOURS[colour]
    return image


def write_dataset(folder, images):
    (folder / "images").mkdir(parents=True)
    coco = {
        "info": {},
        "images": [],
        "annotations": [],
        "categories": [{"id": 1, "name": "red"}, {"id": 2, "name": "green"}],
    }
    for number in range(1, images + 1):
        placed = [(number % 7, 1, "red"), (2 * number % 7, 4, "green")][: 1 + number % 2]
        Image.fromarray(squares(*placed)).save(folder / "images" / f"{number}.png")
        coco["images"].append(
            {"id": number, "file_name": f"{number}.png", "width": 224, "height": 168}
        )
        for column, row, colour in placed:
            coco["annotations"].append(
                {
                    "id": len(coco["annotations"]) + 1,
                    "image_id": number,
                    "category_id": 1 + (colour == "green"),
                    "bbox": [*cell_box(column, row)[:2], *CELL],
                    "area": CELL[0] * CELL[1],
                    "iscrowd": 0,
                }
            )
    (folder / "coco.json").write_text(json.dumps(coco))
    return {"images": folder / "images", "annotations": folder / "coco.json"}


class Scripted(Detector):
    """One fixed box, whose objectness is any function of the pixels in 0-1. Counts its passes."""

    name, labels, engine, checksum = "scripted", ("thing", "other"), "python", "scripted"
    batch_size = threads = 1

    def __init__(self, objectness, box=(0, 0, 70, 70), padded=None):
        self.objectness, self.box, self.padded = objectness, box, padded
        self.passes = 0

    def prepare(self, image):
        return letterbox(image, self.padded, 114) if self.padded else stretch(image, size_of(image))

    def propose(self, batch):
        self.passes += len(batch)
        box, classes = np.array([self.box], "f"), np.array([[1, 0]], "f")
        return [Proposals(box, np.array([self.objectness(x / 255)], "f"), classes) for x in batch]


def white(side=70):
    return np.full((side, side, 3), 255, np.uint8)


def cell_means(pixels, grid=7):
    side = len(pixels) // grid
    return pixels.reshape(grid, side, grid, side, 3).mean(axis=(1, 3, 4)).ravel()


def peak(explanation):
    """The (x, y) of a map's highest pixel."""
    saliency = explanation.saliency
    return np.unravel_index(saliency.argmax(), saliency.shape)[::-1]


def inside(point, xyxy):
    return xyxy[0] <= point[0] <= xyxy[2] and xyxy[1] <= point[1] <= xyxy[3]
