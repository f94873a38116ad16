"""An Ultralytics checkpoint against its ONNX export, and a diagnosis against `yolo val`."""

import shutil
import sys
import tempfile
from pathlib import Path

from detexplain.io.archive import Json
from scripts.benchmarks.inputs import Inputs
from scripts.benchmarks.timing import run_process

_OFFLINE = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
_SIDE = 640
# The font is only for plots, and Ultralytics would download it.
_YOLO = (
    "import sys, ultralytics.data.utils as data; data.check_font = print; "
    "from ultralytics.cfg import entrypoint; entrypoint()"
)
_EXPLAIN = """
import sys, time, warnings, scipy.stats, detexplain as dx
warnings.simplefilter("ignore")
model = dx.load_model(sys.argv[1], size=int(sys.argv[3]), engine=sys.argv[4])
box = model.detect(sys.argv[2], threshold=0.001, top=1)
start = time.perf_counter()
[explanation] = dx.explain(model, sys.argv[2], targets=box)
print(time.perf_counter() - start)
"""


def _yolo(*words: object) -> float:
    return run_process([sys.executable, "-c", _YOLO, *words], _OFFLINE)[1]


def trained(inputs: Inputs) -> tuple[Path, Path]:
    """A YOLO11n, briefly trained on a copy of the moths, with its export; and the data."""
    folder = inputs.out.absolute() / "moths"
    weights, data = folder / "train" / "run" / "weights" / "best.pt", folder / "data.yaml"
    if not weights.exists():
        shutil.copytree(inputs.data / "moths", folder, dirs_exist_ok=True)
        place = f"project={folder / 'train'}", "name=run", "exist_ok=True"
        short = "epochs=6", "imgsz=128", "workers=0", "plots=False", "amp=False", "val=False"
        _yolo("train", "model=yolo11n.yaml", f"data={data}", *short, "nbs=16", *place)
    if not weights.with_suffix(".onnx").exists():
        _yolo("export", f"model={weights}", "format=onnx", f"imgsz={_SIDE}", "simplify=False")
    return weights, data


def explain(inputs: Inputs) -> Json:
    weights, data = trained(inputs)
    photo = min((data.parent / "valid" / "images").iterdir())  # square, so that all get one input
    cases = {
        "pytorch": (weights, "pytorch"),
        "first": (weights, "auto"),
        "seconds": (weights, "auto"),
        "onnx": (weights.with_suffix(".onnx"), "auto"),
    }
    with tempfile.TemporaryDirectory() as cache:
        command, home = [sys.executable, "-c", _EXPLAIN], {"DETEXPLAIN_HOME": cache}
        return {
            name: float(run_process([*command, model, photo, _SIDE, engine], home)[0])
            for name, (model, engine) in cases.items()
        }


def validate(inputs: Inputs, suffix: str) -> Json:
    weights, data = trained(inputs)
    model = weights.with_suffix(suffix)
    with tempfile.TemporaryDirectory() as out:
        ours = ["diagnose", "--model", model, "--annotations", data, "--size", _SIDE]
        ours += ["--explain", 0, "--out", f"{out}/run"]
        theirs = f"model={model}", f"data={data}", f"imgsz={_SIDE}", f"project={out}", "plots=False"
        return {
            "seconds": run_process([sys.executable, "-m", "detexplain", *ours])[1],
            "yolo": _yolo("val", *theirs),
        }
