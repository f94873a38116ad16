"""A user's program that touches what release 0.2.0 added to the reference. It never changes.

    python surface_v2.py squares.weights IMAGES COCO.json

It prints every key of each command's JSON. keys_v2.txt is what that release printed.
"""

import contextlib
import io
import json
import runpy
import sys
from pathlib import Path

import numpy as np

import detexplain as dx

WEIGHTS, IMAGES, COCO = sys.argv[1:]
IMAGE = f"{IMAGES}/1.png"
MODEL = {"resize": "stretch", "channels": "rgb", "tiles": 1, "nms_iou": 0.5, "max_detections": 50}
MODEL |= {"levels": "0,255", "device": "cpu"}
DATA = {"images": IMAGES, "annotations": COCO, "workers": 1}


def command(*words, **flags):
    sys.argv = ["detexplain", *words, *(f"--{k.replace('_', '-')}={v}" for k, v in flags.items())]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_module("detexplain", run_name="__main__")
        except SystemExit as stop:
            code = stop.code or 0
    assert code == 0, sys.argv
    return json.loads(output.getvalue()) if "--json" in words else output.getvalue()


def keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")


assert dx.load_model(WEIGHTS, decode=None, **MODEL).detect(IMAGE).labels
a = dx.diagnose(WEIGHTS, out="a", split=None, trials=["nms"], explain=0, **DATA | MODEL)
b = dx.diagnose(WEIGHTS, out="b", size=32, explain=0, progress=False, **DATA)
change = dx.compare(a, "b", out="c", explain=1, models=(WEIGHTS, WEIGHTS), progress=False)
assert change.boxes.num_rows
assert (change.path, change.failures) == (Path("c"), [])
assert any(np.size(maps) for image in change.images for maps in change.explanations(image).values())
assert "Images" in command("compare", "a", "b", "--dry-run", out="c")

how = {"model": WEIGHTS, **MODEL}
printed = {
    "detect": command("detect", IMAGE, "--json", **how),
    "explain": command("explain", IMAGE, "--json", "--interactions", budget=110, **how),
    "sweep": command(
        "sweep", "--json", methods="hsic", budget=20, limit=2, steps=4, out="d", **how | DATA
    ),
    "diagnose": command(
        "diagnose",
        "--json",
        model=WEIGHTS,
        channels="bgr",
        explain=2,
        budget=20,
        trials="all",
        out="e",
        **DATA,
    ),
    "mislabelled": command(
        "diagnose", "--json", images=IMAGE, truth="32,24,64,48=green", budget=20, out="f", **how
    ),
    "compare": command("compare", "a", "b", "--json", out="c"),
}
print(*sorted({key for name, value in printed.items() for key in keys(value, name)}), sep="\n")
