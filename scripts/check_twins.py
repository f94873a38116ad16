"""How many planted twins are found, how many are false, and how the time grows.

    python -m scripts.check_twins DATA OUT.csv
    python -m scripts.check_twins DATA OUT.csv --scale 500 5000 50000

Validation is the COCO, ImageNet and moth photos of the test data. Half get a twin in training,
beside the photos of building sites. The other half are unrelated, so any twin of theirs is false.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
from PIL import Image

from detexplain.core.frame import letterbox, shrink
from detexplain.data_checks.twins import TwinFinder
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from detexplain.perturb.edits import Adjust, Move
from detexplain.perturb.patches import cut_out

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def cropped(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sides = rng.uniform(0.7, 0.9, 2)
    start = rng.random(2) * (1 - sides)
    return cut_out(photo, [*start, *(start + sides)]).copy()


def relit(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    curve = 255 * (photo / 255) ** rng.uniform(0.6, 1.6)
    return (curve * rng.uniform(0.6, 1.2) * rng.uniform(0.9, 1.1, 3)).clip(0, 255).astype(np.uint8)


def watermarked(photo: np.ndarray) -> np.ndarray:
    photo = cv2.resize(photo, (400, 300))
    for text, place, scale in (
        ("(c) PHOTO-BANK.example", (10, 288), 0.9),
        ("SAMPLE", (90, 165), 1.9),
    ):
        for colour, width in (((0, 0, 0), 6), ((255, 255, 255), 2)):
            cv2.putText(photo, text, place, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, width)
    return photo


TWINS: dict[str, Change] = {
    "recompressed": lambda photo, _: Adjust("jpeg", 25).apply(shrink(photo, 240)),
    "cropped": cropped,
    "turned": lambda photo, rng: Move(degrees=rng.choice([-15.0, 15.0])).apply(photo),
    "mirrored": lambda photo, _: photo[:, ::-1].copy(),
    "relit": relit,
}
SHARED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "nothing": lambda photo: photo,
    "a watermark": watermarked,
    "padding": lambda photo: letterbox(shrink(photo, 400), (480, 400), 114).pixels,
}


def saved(photo: np.ndarray, path: Path) -> Path:
    Image.fromarray(photo).save(path, quality=90)
    return path


def photos_of(data: Path) -> list[np.ndarray]:
    paths = [*sorted(data.glob("coco/val2017/*")), *sorted(data.glob("imagenet/*"))]
    return [
        shrink(read_image(path), 480)
        for path in (*paths, *sorted(data.glob("moths/test/images/*")))
    ]


def accuracy(data: Path, folder: Path) -> Iterator[Json]:
    photos, rng = photos_of(data), np.random.default_rng(0)
    others = [shrink(read_image(path), 480) for path in sorted(data.glob("ppe/valid/images/*"))]
    for shared, marked in SHARED.items():
        finder = TwinFinder([saved(marked(p), folder / f"v{n}.jpg") for n, p in enumerate(photos)])
        unrelated = [saved(marked(p), folder / f"u{n}.jpg") for n, p in enumerate(others)]
        for kind, change in TWINS.items():
            twins = [
                saved(marked(change(p, rng)), folder / f"t{n}.jpg")
                for n, p in enumerate(photos[::2])
            ]
            found = finder.search(twins + unrelated).twins
            yield {
                "shared": shared,
                "twin": kind,
                "planted": len(twins),
                "found": sum(image == 2 * twin.other for image, twin in found.items()),
                "unrelated": len(photos[1::2]),
                "false": sum(image % 2 for image in found),
            }


def scale(data: Path, folder: Path, counts: list[int]) -> Iterator[Json]:
    """Mosaics of four random crops, with a tenth as many in validation as in training.

    The first 50 in validation have a twin in training, ten of each kind.
    """
    photos, rng = [shrink(photo, 240) for photo in photos_of(data)], np.random.default_rng(0)

    def mosaic(path: Path) -> Path:
        chosen = (photos[index] for index in rng.integers(len(photos), size=4))
        parts = [cv2.resize(cropped(cropped(photo, rng), rng), (160, 120)) for photo in chosen]
        return saved(np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])]), path)

    training = [mosaic(folder / f"t{number}.jpg") for number in range(max(counts))]
    validation = [mosaic(folder / f"v{number}.jpg") for number in range(max(counts) // 10)]
    planted = list(zip(validation[:50], cycle(TWINS.values())))
    for number, (path, change) in enumerate(planted):
        saved(change(read_image(path), rng), training[number])
    for count in counts:
        start = time.process_time()
        found = TwinFinder(validation[: count // 10]).search(training[:count]).twins
        yield {
            "training": count,
            "validation": count // 10,
            "seconds": round(time.process_time() - start, 1),
            "planted": min(len(planted), count // 10),
            "found": sum(image == twin.other < len(planted) for image, twin in found.items()),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs=2)
    parser.add_argument("--scale", type=int, nargs="+")
    arguments = parser.parse_args()
    (data, out), rows = arguments.paths, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for row in (
            scale(data, folder, arguments.scale) if arguments.scale else accuracy(data, folder)
        ):
            rows.append(row)
            write_csv(pa.Table.from_pylist(rows), out)


if __name__ == "__main__":
    main()
