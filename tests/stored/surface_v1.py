"""A user's program that touches every name in the reference of release 0.1.0. It never changes.

    python surface_v1.py squares.weights IMAGES COCO.json

It imports only the public surface, so it runs on that release and on every later one.
"""

import contextlib
import io
import json
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np

import detexplain as dx

WEIGHTS, IMAGES, COCO = sys.argv[1:]
IMAGE = f"{IMAGES}/1.png"
CFG, NAMES = (str(Path(WEIGHTS).with_suffix(suffix)) for suffix in (".cfg", ".names"))
MODEL = {"cfg": CFG, "names": NAMES, "size": 112, "batch_size": 2, "engine": "onnxruntime"}
MAPS = {"budget": "auto", "cap": 40, "grid": 3, "fill": "grey", "seed": 1, "threshold": 0.3}
DATA = {"images": IMAGES, "annotations": COCO, "limit": 2, "ids": "all", "classes": "red,green"}
DATA |= {"workers": 1, "shard": "0/1"}
BOX = "32,24,64,48"


def has(thing, names):
    return [
        thing[name] if isinstance(thing, dict) else getattr(thing, name) for name in names.split()
    ]


def command(*words, expected=0, **flags):
    sys.argv = ["detexplain", *words, *(f"--{k.replace('_', '-')}={v}" for k, v in flags.items())]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_module("detexplain", run_name="__main__")
        except SystemExit as stop:
            code = stop.code or 0
    assert code == expected, sys.argv
    return json.loads(output.getvalue()) if "--json" in words else output.getvalue()


model = dx.load_model(WEIGHTS, layout=None, **MODEL)
has(model, "name labels engine to_keras")
found = model.detect(IMAGE, threshold=0.3, nms_iou=0.5, top=5)
has(found, "xyxy confidence labels class_vectors")
assert isinstance(found[0], dx.Target)
assert isinstance(found[:1], dx.Detections)

[one] = dx.explain(model, IMAGE, top=1, label="red", cells="grid", fill="black", progress=False)
assert isinstance(one, dx.Explanation)
has(one, "saliency heat unit threshold warnings target score method model class_term fill seed")
has(one, "passes seconds image_size partition cell_values masks scores factors bandwidth")
has(one, "signs p_values significant stability")
for region in (one.keeps, one.ends):
    has(region, "mask area confidence")
has(one.interactions(top=1)[0], "cells value xyxy p_value significant")
assert one.group_index([0, 1]) >= 0
one.plot("one.png", interactions=1)
one.save("one.npz")
assert np.array_equal(dx.load_explanation("one.npz").heat, one.heat)
assert np.allclose(dx.hsic(one.masks, one.scores, bandwidth=one.bandwidth), one.cell_values)

target = dx.Target(found[0].xyxy, "red", confidence=0.9, class_vector=(1, 0), versus="green")
dx.explain(model, IMAGE, targets=[target], method="hsic", budget="auto", cap=40, grid=3, seed=1)
dx.explain(model, IMAGE, box=found[0].xyxy, label="red", versus="green", fill="blur", budget=40)
[measured] = dx.evaluate(
    model,
    IMAGE,
    [one.saliency],
    targets=[one.target],
    metrics=["deletion", "insertion"],
    fill="grey",
    steps=4,
    seed=1,
    progress=False,
)
has(measured, "deletion insertion mu_fidelity pointing energy fractions")
has(measured, "deletion_curve insertion_curve")

shared = (
    {"config": None, "class_map": {"red": "red"}, "ray": None, "layout": None, "progress": False}
    | DATA
    | MAPS
    | MODEL
)
sweep = dx.sweep(WEIGHTS, out="a", methods=["hsic"], metrics=["deletion"], steps=4, top=2, **shared)
has(sweep.compare("hsic", "box-prior", "deletion", size="small"), "mean low high")
diagnosis = dx.diagnose(WEIGHTS, out="b", explain=1, types=["class"], truth=None, **shared)
assert diagnosis.cases == []
for run in (sweep, diagnosis, dx.load_run("a")):
    has(run, "path summary boxes images failures")
    run.explanations(run.images[0])
assert issubclass(dx.InputError, ValueError)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    dx.load_model(lambda images: np.full((len(images), 80), 1 / 80))
assert [entry.category for entry in caught] == [dx.Notice]

assert command("--version").strip() == dx.__version__
assert "--out" in command("demo", "--help")
assert "yolov4-tiny" in command("models")
command("detect", IMAGE, model=WEIGHTS, layout="yolov8", expected=2)
has(
    command("detect", IMAGE, "--json", model=WEIGHTS, threshold=0.3, **MODEL)[0],
    "label confidence xyxy",
)
how = {"model": WEIGHTS, "out": "c", "method": "hsic-focus", "cells": "grid"}
[result] = command("explain", IMAGE, "--json", "--interactions", top=1, **how | MAPS | MODEL)
has(result, "label confidence xyxy image score method passes seconds warnings versus stability")
has(result, "keeps ends facts command figure explanation interactions")
command("explain", IMAGE, box=BOX, label="red", versus="green", budget=40, **how)
flags = {"model": WEIGHTS, "class_map": "red=red"} | DATA | MAPS | MODEL
compared = {"methods": "hsic", "metrics": "deletion", "steps": 4, "top": 2, "out": "a"}
assert "Images" in command("sweep", "--dry-run", **flags | compared)
command("sweep", ray="auto", expected=2, **flags | compared)
has(command("sweep", "--json", **flags | compared)["methods"]["hsic"]["deletion"], "mean low high")
summary = command(
    "diagnose",
    "--json",
    model=WEIGHTS,
    images=IMAGE,
    truth=f"{BOX}=green",
    out="d",
    explain=1,
    types="class",
    **MAPS,
)
has(summary, "format version kind model settings images failed notes ap ap50 errors ap50_cost")
has(summary, "ignored_in_crowds errors_at_threshold confusions interventions classes")
[case] = summary["cases"]
has(case, "image file key type predicted truth question maps missed outside objects warnings")
has(case, "outcome")
has(case["intervention"], "goal fixed removed cells area before after tries")
has(case["intervention"], "random_successes random_rounds")
for folder in "acd":
    assert Path(command("report", folder).strip()).is_file()
print("Every name works.")
