"""Measure what a field study says of footage whose truth is known.

python -m scripts.check_field moths DATA OUT.csv    the moths' test photos, changed in known ways
python -m scripts.check_field street DATA OUT.csv   each tried change, with its F1 by street.csv
"""

import csv
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
from PIL import Image

import detexplain as dx
from detexplain.core.detections import DetectionTable
from detexplain.core.frame import shrink
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.scoreboard import Scoreboard, overall
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from detexplain.perturb.edits import Move
from detexplain.studies.field.advice import TRIED_FRAMES
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.payload import spread_frames, trial_table

SEEDS = (0, 1, 2)
PUBLISHED_NAMES = (
    "Asian Corn Borer Larvae",
    "Asian Corn Borer Moth",
    "Fall Armyworm Larvae",
    "Fall Armyworm Moth",
)
Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]
# By name: what is done to each photo, and the difference that should then be named first.
CHANGES: dict[str, tuple[Change, list[str]]] = {
    "unchanged": (lambda photo, rng: photo, []),
    "darkened": (
        lambda photo, rng: (photo * rng.uniform(0.2, 0.4)).astype(np.uint8),
        ["brightness"],
    ),
    "blurred": (
        lambda photo, rng: cv2.GaussianBlur(photo, (0, 0), rng.uniform(3, 5)),
        ["sharpness"],
    ),
    "shrunk into a grey frame": (
        lambda photo, rng: Move(scale=rng.uniform(0.3, 0.45)).apply(photo),
        ["object size"],
    ),
    "shrunk to fewer pixels": (
        lambda photo, rng: shrink(photo, int(rng.integers(80, 120))),
        ["resolution"],
    ),
    "turned over": (lambda photo, rng: photo[::-1, ::-1], ["orientation"]),
}


def write_changed(photos: Path, change: str, folder: Path, seed: int) -> None:
    """Write a changed copy of each photo."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    for path in sorted(photos.iterdir()):
        Image.fromarray(CHANGES[change][0](read_image(path), rng)).save(
            folder / path.name, quality=95
        )


def moths(data: Path) -> Iterator[Json]:
    """Yield the differences that are named for each change and seed, with the published model."""
    model = dx.load_model(data / "moths/models/published.onnx")
    with tempfile.TemporaryDirectory() as folder:
        # One run folder for each seed keeps the labelled images' passes from change to change.
        for seed, (change, (_, expected)) in product(SEEDS, CHANGES.items()):
            photos = Path(folder, f"{change} {seed}")
            write_changed(data / "moths/test/images", change, photos, seed)
            options: Json = {
                "annotations": data / "moths/data.yaml",
                "trials": "none",
                "seed": seed,
            }
            run = dx.field(
                model, images=photos, out=Path(folder, str(seed)), **options, progress=False
            )
            differences = run.summary["differences"]
            named = [difference["name"] for difference in differences]
            lost = round(differences[0]["lost"] or 0, 2) if differences else None
            row = {"change": change, "seed": seed, "named": "; ".join(named), "lost": lost}
            yield row | {"right": int(named[:1] == expected)}


def _f1(truth: list[list[TrueBox]], footage: Footage, tables: list[DetectionTable]) -> float:
    """Return the F1 of the people in some frames, in points."""
    person = footage.labels.index("person")
    pairs = zip(truth, tables, strict=True)
    images = [ScoredImage(boxes, t[t.classes == person], footage.labels) for boxes, t in pairs]
    return round(100 * (overall(Scoreboard(images).f1_counts(footage.threshold)) or 0), 1)


def street(data: Path) -> Iterator[Json]:
    """Yield each change's F1 on the tried frames, by the labels that the study never saw."""
    truth = defaultdict(list)
    for row in csv.DictReader((data / "video/street.csv").read_text("utf-8").splitlines()):
        x0, y0, x1, y1 = (float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax"))
        truth[int(row["frame"])].append(TrueBox((x0, y0, x1, y1), "person", False))
    for name in ("yolo-fastest-1.1", "yolox-nano", "ultralytics/yolov8n.pt"):
        with tempfile.TemporaryDirectory() as out:
            run = dx.field(
                data / "models" / name,
                images=data / "video/street.mp4",
                out=out,
                expect="person",
                progress=False,
            )
            summary, footage = run.summary, run.footage
        frames = spread_frames(footage.stretches, TRIED_FRAMES)
        f1 = partial(_f1, [truth[frame.number] for frame in frames], footage)
        stops = sum(finding["severity"] == "stop" for finding in summary["findings"])
        for trial in summary["trials"]:
            tables = [
                footage.records[f.record].tables[trial_table(trial["name"], f.number)]
                for f in frames
            ]
            row = {"model": name, "stops": stops, "f1": f1([frame.boxes for frame in frames])}
            yield row | {
                "change": trial["name"],
                "f1_with_it": f1(tables),
                "advised": int(trial["advised"]),
            }


def main() -> None:
    name, data, out = sys.argv[1:]
    warnings.simplefilter("ignore", dx.Notice)
    rows = []
    for row in {"moths": moths, "street": street}[name](Path(data)):
        rows.append(row)
        write_csv(pa.Table.from_pylist(rows), Path(out))


if __name__ == "__main__":
    main()
