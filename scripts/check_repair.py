"""Whether a repair wins back what a shortcut costs, with no step by hand.

    python -m scripts.check_repair DATA WORK OUT.csv [CUE ...]       (15 minutes a cue, on one core)

For each cue: audit a YOLOv8n that learned it, repair, train with the printed command, audit again,
and compare. `logo` has its model in DATA, and the other models are trained here first. WORK keeps
every step, so the same command resumes.
"""

import importlib
import os
import shlex
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pyarrow as pa
import yaml

import detexplain as dx
from detexplain.io.archive import Json
from detexplain.io.files import sha256
from detexplain.io.tables import write_csv
from detexplain.runs.repaired import new_in_training
from scripts.fine_tuning import class_ap50, fine_tune

CUES = ("logo", "ruler", "tint")
_KINDS = ("shortcut", "appearance")


def planted(data: Path, work: Path, cue: str) -> tuple[Path, str]:
    """Write a cue's dataset and its reversed copy. Return a model with the cue, and its class."""
    sys.path.insert(0, str(data / "moths"))
    plant = importlib.import_module("plant")
    start, folder = data / "models/ultralytics/yolov8n.pt", work / cue
    weights = data / "moths/models/logo-yolov8n.pt" if cue == "logo" else start
    model = folder / (weights.name if cue == "logo" else "model.pt")
    if not model.exists():
        plant.write(plant.PLANTS[cue], weights, folder, train=True)
        plant.write(plant.PLANTS[cue], weights, work / f"{cue}-reversed", reverse=True)
    if not model.exists():
        fine_tune(folder / start.name, folder / "data.yaml", model)
    return model, plant.NAMES[plant.PLANTS[cue].label]


def fate(comparison: Json, label: str) -> str:
    """Return what became of A's findings on a class's cue."""
    rows = [r for r in comparison["rechecked"] if r["kind"] in _KINDS and label in r["classes"]]
    return "; ".join(row["status"] for row in rows) or "no finding"


def only(folder: Path, images: list[str]) -> Path:
    """Write a data.yaml that validates on only these images of a dataset, and return its path."""
    (folder / "unseen.txt").write_text("".join(f"./images/{name}\n" for name in images), "utf-8")
    names = yaml.safe_load((folder / "data.yaml").read_text("utf-8"))["names"]
    path = folder / "unseen.yaml"
    path.write_text(yaml.safe_dump({"val": "unseen.txt", "names": names}), "utf-8")
    return path


def measure(data: Path, work: Path, cue: str) -> Json:
    old, label = planted(data, work, cue)
    labels, fixed = work / cue / "data.yaml", work / f"{cue}-fixed"
    quiet: Json = {"workers": 1, "progress": False}
    before = dx.audit(old, annotations=labels, out=work / f"{cue}-a", **quiet)
    new = work / f"{cue}-trained/train/weights/last.pt"
    if not fixed.exists():
        command = dx.repair(before, out=fixed, progress=False).command
        print(command, flush=True)
        # Only the folder of results is added to the printed command.
        folder = [f"project={new.parents[2]}", "name=train", "exist_ok=True"]
        shutil.copy(data / "models/ultralytics/yolov8n.pt", work)  # so that it is not downloaded
        words, offline = [*shlex.split(str(command)), *folder], os.environ | {"YOLO_OFFLINE": "1"}
        subprocess.run(words, check=True, capture_output=True, cwd=work, env=offline)
    after = dx.audit(new, annotations=fixed / "data.yaml", out=work / f"{cue}-b", **quiet)
    compared = dx.compare(before, after, out=work / f"{cue}-a-b", progress=False).summary
    itself = dx.compare(before, before, out=work / f"{cue}-a-a", progress=False).summary
    # The repair also ends a small leak, which moves a few validation photos to training.
    seen = new_in_training(after)
    unseen = [p.name for p in sorted((work / cue / "images").iterdir()) if sha256(p) not in seen]
    plain_set, moved_set = (only(work / name, unseen) for name in (cue, f"{cue}-reversed"))
    plain = [class_ap50(model, plain_set) for model in (old, new)]
    moved = [class_ap50(model, moved_set)[label] for model in (old, new)]
    # The AP of a class with a single validation box is 0 or 100 by chance.
    thin = {
        c for f in before.summary["findings"] if f["kind"] == "thin-class" for c in f["classes"]
    }
    others = plain[0].keys() - thin - {label}
    return {
        "cue": cue,
        "class": label,
        "images": len(unseen),
        "plain_before": round(plain[0][label], 1),
        "moved_before": round(moved[0], 1),
        "plain_after": round(plain[1][label], 1),
        "moved_after": round(moved[1], 1),
        "worst_other": round(min(plain[1][c] - plain[0][c] for c in others), 1),
        "compare": fate(compared, label),
        "with_itself": fate(itself, label),
        "stops_after": sum(f["severity"] == "stop" for f in after.summary["findings"]),
    }


def main() -> None:
    data, work, out = (Path(argument).absolute() for argument in sys.argv[1:4])
    warnings.simplefilter("ignore", dx.Notice)
    rows = []
    for cue in sys.argv[4:] or CUES:
        rows.append(measure(data, work, cue))
        print(rows[-1], flush=True)
        write_csv(pa.Table.from_pylist(rows), out)


if __name__ == "__main__":
    main()
