"""Small datasets with training splits, and ways to read what a repair wrote."""

import json

import cv2
import numpy as np
from PIL import Image

import detexplain as dx
from tests.studies.audit import field

QUIET = {"workers": 1, "progress": False}
NAMES = ("a", "b", "c")


def files_of(folder):
    """Return the content of every file under a folder, by its relative path."""
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def write_yolo(folder, photos, names=field.NAMES):
    """Write (split, name, pixels, label text) rows as a YOLO dataset, and return its data.yaml."""
    for split, name, pixels, text in photos:
        for part in ("images", "labels"):
            (folder / part / split).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"images/{split}/{name}.png")
        (folder / f"labels/{split}/{name}.txt").write_text(text)
    index = f"train: images/train\nval: images/val\nnames: {json.dumps(names)}\n"
    (folder / "data.yaml").write_text(index)
    return folder / "data.yaml"


def label_row(number, xyxy, size):
    x0, y0, x1, y1 = np.divide(xyxy, size * 2)
    return f"{number} {(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}"


def pests(folder, moves=False, **cues):
    """Write 40 validation and 80 training photos, of which only the pests have the cues."""
    photos = []
    for number in range(120):
        x, y = np.random.default_rng(number).choice([2, 80], 2)
        place = {"place": (x, y, x + 14, y + 12)} if moves else {}
        pixels, box = field.photo(number, **cues | place if number % 2 == 0 else {})
        row = label_row(number % 2, box, (field.SIDE, field.SIDE))
        photos.append(("val" if number < 40 else "train", number, pixels, row))
    return write_yolo(folder, photos)


def trained_on(data):
    """Yield each training photo of a repaired YOLO dataset, and whether it shows a pest."""
    for path in sorted(data.parent.glob("train/images/*")):
        text = (data.parent / "train/labels" / path.name).with_suffix(".txt").read_text()
        yield np.asarray(Image.open(path)), text.startswith("0")


def video_frames(seed, count):
    """Return frames of a camera that pans slowly over a scene with much detail."""
    rng = np.random.default_rng(seed)
    scene = np.full((200, 260 + count, 3), 128, np.uint8)
    for _ in range(150):
        x, y, width, height = *rng.integers(0, (260 + count, 200)), *rng.integers(6, 40, 2)
        cv2.rectangle(scene, (x, y), (x + width, y + height), rng.integers(0, 256, 3).tolist(), -1)
    return [scene[:, start : start + 256] for start in range(count)]


def leaking_audit(folder, videos):
    """Audit a dataset whose every fourth frame went to validation. A video shows one class."""
    photos = [
        ("train" if number % 4 else "val", f"{video}-{number}", frame, f"{label} 0.5 0.5 0.5 0.5")
        for video, (label, count) in enumerate(videos)
        for number, frame in enumerate(video_frames(video, count))
    ]
    return audit_of(write_yolo(folder / "source", photos, NAMES), folder / "run")


def audit_of(data, out):
    model = dx.load_model(lambda images: [([], [], [])] * len(images), names=NAMES)
    return dx.audit(model, annotations=data, out=out, checks="data", **QUIET)
