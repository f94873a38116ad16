"""detexplain's cases. Models are loaded, and have run once, before any clock starts."""

import sys
from statistics import median

import numpy as np

import detexplain as dx
from detexplain.io.archive import Json
from scripts.benchmarks import engines
from scripts.benchmarks.inputs import PASSES, Inputs
from scripts.benchmarks.timing import run_process, seconds, timed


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
