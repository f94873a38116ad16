"""The cases that time a repair, and the jobs of a live page."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from PIL import Image

import detexplain as dx
from detexplain.io.archive import Json
from detexplain.perturb.edits import Move
from scripts.benchmarks.inputs import Inputs
from scripts.benchmarks.timing import seconds

_REPAIRED_IMAGES = 150


def repair(inputs: Inputs) -> Json:
    """Time the repair of a leak, for a dataset and for one with ten times its images.

    Each image is a mosaic of pieces of COCO photos, and every fifth has a copy in validation.
    """
    photos = [Image.open(p).convert("RGB") for p in sorted(inputs.data.glob("coco/val2017/*.jpg"))]
    pieces = [np.asarray(photo.resize((160, 160))) for photo in photos]
    model = dx.load_model(lambda images: [([], [], [])] * len(images), names=["a", "b"])
    times = {}
    for name, count in (("seconds", _REPAIRED_IMAGES), ("tenfold", 10 * _REPAIRED_IMAGES)):
        with tempfile.TemporaryDirectory() as folder:
            data = _write_mosaics(Path(folder, "source"), pieces, count)
            run = dx.audit(
                model, annotations=data, out=Path(folder, "run"), checks="data", limit=20
            )
            times[name] = seconds(dx.repair, run, out=Path(folder, "new"), progress=False)
    return times


def _write_mosaics(folder: Path, pieces: list[np.ndarray], count: int) -> Path:
    """Write a YOLO dataset with leaks, and return its data.yaml."""
    rng = np.random.default_rng(0)
    for split in ("train", "val"):
        for part in ("images", "labels"):
            (folder / part / split).mkdir(parents=True)
    for number in range(count):
        tiles = [
            Move(degrees=rng.uniform(0, 360), scale=rng.uniform(2, 4)).apply(pieces[index])[
                ::3, ::3
            ]
            for index in rng.integers(len(pieces), size=16)
        ]
        mosaic = np.vstack([np.hstack(tiles[row : row + 4]) for row in range(0, 16, 4)])
        for split in ("train", "val") if number % 5 == 0 else ("train",):
            Image.fromarray(mosaic).save(folder / f"images/{split}/{number}.jpg")
            (folder / f"labels/{split}/{number}.txt").write_text(f"{number % 2} 0.5 0.5 0.5 0.5")
    (folder / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b]\n")
    return folder / "data.yaml"


def live(inputs: Inputs) -> Json:
    """Time a second job's start, Cancel and Ctrl-C, on the live page of a diagnosis of COCO."""
    source = inputs.out / "diagnosis"
    model = inputs.data / "models/yolo-fastest-1.1"
    run = dx.diagnose(model, annotations=inputs.data / "coco", out=source, explain=0, trials="none")
    first, second, third = (
        {"image": str(image), "box": [50, 50, 200, 200], "label": "person"}
        for image in run.images[:3]
    )
    with tempfile.TemporaryDirectory(dir=inputs.out) as parent:
        folder = Path(shutil.copytree(source, parent, dirs_exist_ok=True))
        words = [sys.executable, "-m", "detexplain", "view", str(folder), "--no-browser"]
        server = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
        assert server.stdout is not None
        root, token = server.stdout.readline().strip().split("?")

        def ask(path: str, **question: object) -> Json:
            with urlopen(f"{root}{path}?{token}", json.dumps(question).encode()) as answer:
                return dict(json.load(answer))

        def until(job: Json, key: str, cancel: bool = False) -> None:
            while not ask("job", **job, cancel=cancel)[key]:
                time.sleep(0.005)

        until(ask("explain", **first), "is_over")
        start = time.perf_counter()
        until(job := ask("explain", **second), "passes")
        times = {"seconds": time.perf_counter() - start}
        until(job, "is_over")
        time.sleep(3)  # by now the report is being written
        until(job := ask("explain", **third), "passes")
        times["cancel"] = seconds(until, job, "is_over", cancel=True)
        until(ask("explain", **third), "passes")
        server.send_signal(signal.SIGINT)
        times["interrupt"] = seconds(server.wait)
        deadline = time.monotonic() + 120
        while (kept := _requested(folder)) < 2 and time.monotonic() < deadline:
            time.sleep(0.5)
        with dx.load_run(folder).folder.reporting():  # waits for the last write to end
            return times | {"kept": kept}


def _requested(folder: Path) -> int:
    """Return how many boxes of a folder's report were explained on request."""
    page = (folder / "report.html").read_text("utf-8")
    data = json.loads(page.partition('type="application/json">')[2].partition("</script>")[0])
    tags = [data["tags"][number] for entry in data["entries"] for number in entry]
    return tags.count(["show", "explained on request"])
