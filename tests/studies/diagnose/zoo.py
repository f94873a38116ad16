"""A toy detector that a patch far from the box can fool, and a dataset of its mistakes."""

import json

import numpy as np
from PIL import Image

import detexplain as dx

ANIMAL, PATCH = (20, 20, 70, 70), (125, 85, 150, 115)


def scene(patch=False, animal=True):
    image = np.full((120, 160, 3), 60, np.uint8)
    for (x0, y0, x1, y1), colour, drawn in ((ANIMAL, 255, animal), (PATCH, (255, 0, 0), patch)):
        image[y0:y1, x0:x1] = colour if drawn else 60
    return image


def detector(effect, names=("zebra", "cat")):
    """Sees a zebra in the white square. The red patch has one `effect` on that."""

    def detect(images):
        found = []
        for image in images / 255:
            image = np.pad(image, ((0, 120), (0, 160), (0, 0)))  # a zoomed view is smaller
            animal = image[20:70, 20:70, 2].mean()
            patch = np.mean(image[85:115, 125:150, 0] - image[85:115, 125:150, 1] > 0.5)
            box, scores = np.array(ANIMAL, float), np.array([0.9, 0.1]) * animal
            if effect == "flip":
                scores = np.array([0.8 - 0.6 * patch, 0.2 + 0.6 * patch]) * animal
            elif effect == "stubborn":
                scores = scores[::-1]
            elif effect == "shift":
                box += 25 * patch
            elif effect == "hide":
                scores *= 1 - 0.9 * patch
            elif effect == "imagine":
                scores = np.array([0.9 * patch, 0])
            found.append(([box], [scores]))
        return found

    return dx.load_model(detect, names=names)


def write_zoo(folder, count, names=("zebra", "cat")):
    """Images with the patch, which is a cat. In every third, the square is not annotated."""
    (folder / "images").mkdir(parents=True)
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": i, "name": n} for i, n in enumerate(names)],
    }
    for number in range(count):
        Image.fromarray(scene(patch=True)).save(folder / "images" / f"{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.png"})
        for category, (x0, y0, x1, y1) in list(enumerate((ANIMAL, PATCH)))[number % 3 == 2 :]:
            coco["annotations"].append(
                {"image_id": number, "category_id": category, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            )
    (folder / "coco.json").write_text(json.dumps(coco))
    return {"images": folder / "images", "annotations": folder / "coco.json"}
