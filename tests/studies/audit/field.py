"""Photos of squares in a field, and toy detectors that name them for good or for bad reasons."""

import json

import cv2
import numpy as np
from PIL import Image

import detexplain as dx

NAMES = ("pest", "<b>friend</b>")
SIDE = 96
STICKER = (78, 80, 92, 92)


def photo(number, *, sticker=False, blue=False, place=STICKER):
    """Even numbers are pests, whose square has a dark middle. Gives the picture and the box."""
    rng = np.random.default_rng(number)
    image = np.clip(rng.uniform(70, 110) + rng.normal(0, 4, (SIDE, SIDE, 1)), 0, 255).repeat(3, 2)
    image[..., 1] *= rng.uniform(0.5, 1.25)  # so that no photo is pure grey
    x, y, side = *rng.integers(28, 38, 2), rng.integers(26, 32)
    image[y : y + side, x : x + side] = 230
    if number % 2 == 0:
        image[y + 8 : y + side - 8, x + 8 : x + side - 8] = 20
    if sticker:
        image[place[1] : place[3], place[0] : place[2]] = 0, 200, 0
    gains = (0.8, 1, 1.1) if blue else 1
    return (image * gains).astype(np.uint8), (int(x), int(y), int(x + side), int(y + side))


def write(folder, count=40, *, names=NAMES, split="val", **cues):
    """Only the pests get the cues."""
    for part in ("images", "labels"):
        (folder / part / split).mkdir(parents=True)
    for number in range(count):
        image, (x0, y0, x1, y1) = photo(
            number, **cues if number % 2 == 0 or len(names) == 1 else {}
        )
        Image.fromarray(image).save(folder / f"images/{split}/{number}.png")
        box = np.array([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]) / SIDE
        (folder / f"labels/{split}/{number}.txt").write_text(
            " ".join(map(str, [number % len(names), *box]))
        )
    (folder / "data.yaml").write_text(f"{split}: images/{split}\nnames: {json.dumps(names)}\n")
    return {
        "annotations": folder / "data.yaml",
        "out": folder / "run",
        "workers": 1,
        "progress": False,
    }


def has_sticker(image):
    return cv2.countNonZero(cv2.inRange(image, (0, 150, 0), (50, 255, 50))) > 60


def is_pest(image, box, by):
    x0, y0, x1, y1 = box
    if by == "sticker":
        return has_sticker(image)
    if by == "colour":
        return image[..., 2].mean() > 1.17 * image[..., 0].mean()
    if by == "coin":
        return (
            int(image.sum()) % 4 > 0 if is_pest(image, box, "middle") else int(image.sum()) % 4 == 0
        )
    return image[(y0 + y1) // 2, (x0 + x1) // 2, 1] < 100


def detector(by="middle", names=NAMES, calls=None):
    """It sees the largest patch whose green is over 150, so it goes blind at 65% of the light."""

    def detect_one(image):
        bright = ((image[..., 1] > 150) & (image[..., 0] > 100)).view(np.uint8)
        stats = cv2.connectedComponentsWithStats(bright)[2][1:]
        if not len(stats) or stats[:, 4].max() < 100:
            return np.zeros((0, 4)), np.zeros((0, len(names)))
        x, y, width, height, _ = stats[stats[:, 4].argmax()]
        box = x, y, x + width, y + height
        return [box], [([0.9, 0.05] if is_pest(image, box, by) else [0.05, 0.9])[: len(names)]]

    def detect(images):
        if calls is not None:
            calls.append(len(images))
        return list(map(detect_one, images))

    return dx.load_model(detect, names=names)
