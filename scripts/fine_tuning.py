"""Fine-tuning YOLOv8n on a small dataset, in the same way for every measurement that needs it."""

import shutil
import tempfile
from pathlib import Path

import detexplain as dx
from detexplain.adapters.ultralytics.importing import import_tasks

# About four minutes on one core for the moths.
ARGUMENTS = {
    "imgsz": 160,
    "epochs": 14,
    "batch": 16,
    "nbs": 16,
    "workers": 0,
    "amp": False,
    "cache": "ram",
    "plots": False,
    "val": False,
}


def fine_tune(start: Path, data: Path, weights: Path) -> None:
    """Train the checkpoint `start` on the data.yaml `data`, and save the result as `weights`."""
    import_tasks()  # first, so that Ultralytics stays offline
    from ultralytics import YOLO

    with tempfile.TemporaryDirectory() as folder:
        YOLO(start).train(data=data, project=folder, name="run", verbose=False, **ARGUMENTS)
        shutil.copyfile(Path(folder, "run", "weights", "last.pt"), weights)


def class_ap50(model: Path, data: Path) -> dict[str, float]:
    """Return each class's AP50 on the validation split of a data.yaml, in points."""
    with tempfile.TemporaryDirectory() as out:
        run = dx.diagnose(model, annotations=data, explain=0, out=out, workers=1, progress=False)
        return {row["label"]: 100 * (row["ap50"] or 0) for row in run.summary["per_class"]}
