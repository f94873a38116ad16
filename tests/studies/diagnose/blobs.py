"""A toy detector that finds coloured blobs anywhere, with faults that can be switched on."""

import json

import cv2
import numpy as np
from PIL import Image

import detexplain as dx

NAMES = ("red", "blue")
COLOURS = {"red": (220, 0, 0), "blue": (0, 0, 220), "sticker": (0, 255, 0)}


def scene(*objects, size=(200, 150)):
    image = np.full((size[1], size[0], 3), 90, np.uint8)
    for (x0, y0, x1, y1), colour in objects:
        image[y0:y1, x0:x1] = COLOURS[colour]
    return image


def detector(*, least=0, most=999, bgr=False, upright=False, twice=False, watch=list, **options):
    """Finds blobs whose width is from `least` to `most`. A green sticker swaps the classes."""

    def detect(images):
        return [one(image[..., ::-1] if bgr else image) for image in images]

    def one(image):
        watch()
        fooled = cv2.countNonZero(cv2.inRange(image, (0, 230, 0), (30, 255, 30))) > 8
        boxes, scores = [], []
        for index, (low, high) in enumerate(
            (((150, 0, 0), (255, 40, 40)), ((0, 0, 150), (40, 40, 255)))
        ):
            stats = cv2.connectedComponentsWithStats(cv2.inRange(image, low, high))[2][1:]
            for x, y, width, height, _ in stats:
                if least <= width <= most and not (upright and width > height):
                    boxes.append((x, y, x + width, y + height))
                    scores.append(0.9 * np.eye(2)[index ^ fooled])
                    if twice:  # at an IoU of 0.38
                        boxes.append((x + 0.45 * width, y, x + 1.45 * width, y + height))
                        scores.append(0.6 * np.eye(2)[index])
        return np.reshape(boxes, (-1, 4)), np.reshape(scores, (-1, 2))

    return dx.load_model(detect, names=NAMES, **options)


def write_dataset(folder, scenes, labels=None):
    """`labels` are the annotated objects of each scene, if those differ from what is drawn."""
    (folder / "images").mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": n, "name": n} for n in NAMES]}
    for number, objects in enumerate(scenes):
        Image.fromarray(scene(*objects)).save(folder / "images" / f"{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.png"})
        for (x0, y0, x1, y1), name in (labels or scenes)[number]:
            entry = {"image_id": number, "category_id": name, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            coco["annotations"].append(entry)
    (folder / "coco.json").write_text(json.dumps(coco))
    return {
        "images": folder / "images",
        "annotations": folder / "coco.json",
        "workers": 1,
        "out": folder / "run",
    }


def mixed_scenes(count):
    """Each has a large red square, and two small blue ones."""
    return [
        [
            ((20 + n, 20, 80 + n, 80), "red"),
            ((130, 20 + n, 142, 32 + n), "blue"),
            ((160, 100, 172, 112), "blue"),
        ]
        for n in range(count)
    ]
