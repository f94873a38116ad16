"""detexplain's cases. Models are loaded, and have run once, before any clock starts."""

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, product
from pathlib import Path
from statistics import median

import cv2
import numpy as np

import detexplain as dx
from detexplain.io.archive import Json
from detexplain.io.images import read_image
from detexplain.studies.field.plan import FieldPlan
from detexplain.studies.field.settings import FieldSettings
from scripts.benchmarks import engines
from scripts.benchmarks.inputs import PASSES, Inputs
from scripts.benchmarks.timing import repeat, run_process, seconds, timed


def hsic(inputs: Inputs, boxes: str) -> Json:
    model = inputs.model()
    pixels, targets = inputs.pixels(model), inputs.boxes(model, int(boxes))
    maps, spent = timed(dx.explain, model, pixels, targets=targets, method="hsic")
    maps[0].save(inputs.sample)
    return {"seconds": spent}


def default_method(inputs: Inputs) -> Json:
    model = inputs.model()
    pixels, targets = inputs.pixels(model), inputs.boxes(model, 1)
    saliency, spent = timed(lambda: dx.explain(model, pixels, targets=targets)[0].saliency)
    return {"seconds": spent} | inputs.quality(model, saliency)


def parts(inputs: Inputs) -> Json:
    """Time both methods on YOLOv8n's boxes, in turns, and five boxes against bare whole passes.

    The twenty boxes are the two best of each of the first ten COCO photos that have two.
    """
    model = dx.load_model(inputs.data / "models/ultralytics/yolov8n.pt").for_passes(10_000)
    photos = map(read_image, sorted((inputs.data / "coco/val2017").iterdir()))
    found = ((pixels, model.detect(pixels, top=2)) for pixels in photos)
    spent = {"hsic-search": 0.0, "hsic-parts": 0.0}
    for pixels, boxes in islice((pair for pair in found if len(pair[1]) == 2), 10):
        for box, method in product(boxes, spent):
            spent[method] += seconds(dx.explain, model, pixels, targets=box, method=method)
    pixels = read_image(inputs.image)
    batch = model.prepare(pixels).pixels[None]
    five = seconds(dx.explain, model, pixels, targets=model.detect(pixels, threshold=0, top=5))
    one_pass = seconds(repeat, lambda: model.propose(batch), 100, model.threads) / 100
    return {"seconds": spent["hsic-parts"], "search": spent["hsic-search"], "five": five / one_pass}


def field(inputs: Inputs, times: str) -> Json:
    """Time the pass over the street's video, repeated `times` times, and then finish the study.

    The bare loop decodes and prepares each frame, and runs the network on as many threads.
    """
    model, street = inputs.model("yolo-fastest-1.1"), inputs.data / "video/street.mp4"

    def frames(path: Path) -> Iterator[np.ndarray]:
        video = cv2.VideoCapture(str(path))
        while (read := video.read())[0]:
            yield read[1]

    def bare(path: Path) -> None:
        inputs = (
            model.prepare(cv2.cvtColor(f, cv2.COLOR_BGR2RGB)).pixels[None] for f in frames(path)
        )
        with ThreadPoolExecutor(model.threads) as pool:
            while batch := list(islice(inputs, 16)):
                list(pool.map(model.propose, batch))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (960, 540))
        for frame in chain.from_iterable(frames(street) for _ in range(int(times))):
            writer.write(frame)
        writer.release()
        settings = FieldSettings(
            model=model, images=path, out=Path(folder, "run"), workers=1, trials=("none",)
        )
        plan = FieldPlan(settings)
        before, ours = (seconds(bare, path) if times == "1" else 0), seconds(plan.scan, False)
        after = seconds(bare, path) if times == "1" else 0
        FieldPlan(settings).run(False).write()
    return {"seconds": ours, "bare": (before + after) / 2}


def estimator(inputs: Inputs) -> Json:
    sample = dx.load_explanation(inputs.sample)
    masks, scores = np.asarray(sample.masks), np.asarray(sample.scores)
    return {"seconds": median(seconds(dx.hsic, masks, scores) for _ in range(101))}


def overhead(inputs: Inputs, name: str, rounds: str) -> Json:
    """Half the bare passes run before and half after, so that a drift in speed cancels."""
    model = inputs.model(name)
    pixels, targets = inputs.pixels(model), inputs.boxes(model, 1)
    bare = engines.on_onnxruntime(model, pixels, winograd=True, threads=model.threads)
    bare(4)
    ours, theirs = 0.0, 0.0
    for _ in range(int(rounds)):
        theirs += seconds(bare, PASSES // 2)
        ours += seconds(dx.explain, model, pixels, targets=targets, method="hsic")
        theirs += seconds(bare, PASSES // 2)
    return {"seconds": ours / int(rounds), "bare": theirs / int(rounds)}


def startup(inputs: Inputs) -> Json:
    commands: dict[str, list[object]] = {
        "help": ["--help"],
        "detect": ["detect", inputs.image, "--model", inputs.data / "models" / "yolov4-tiny"],
    }
    start = [sys.executable, "-m", "detexplain"]
    return {
        name: median([run_process([*start, *words])[1] for _ in range(6)][1:])
        for name, words in commands.items()
    }
