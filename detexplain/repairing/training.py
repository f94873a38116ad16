"""The command that trains on a repaired dataset, as the audited model was trained."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detexplain.core.errors import InputError
from detexplain.io.archive import Json
from detexplain.report.commands import shell_line
from detexplain.runs.run import Run

# Ultralytics' defaults for the arguments that say how a model was trained.
_DEFAULTS: Json = {
    **{"epochs": 100, "imgsz": 640, "batch": 16, "nbs": 64, "patience": 100, "freeze": None},
    **{"optimizer": "auto", "lr0": 0.01, "lrf": 0.01, "cos_lr": False, "seed": 0, "rect": False},
    **{"single_cls": False, "workers": 8, "amp": True, "cache": False, "plots": True, "val": True},
    **{"hsv_h": 0.015, "hsv_s": 0.7, "hsv_v": 0.4, "degrees": 0.0, "translate": 0.1, "scale": 0.5},
    **{"shear": 0.0, "flipud": 0.0, "fliplr": 0.5, "mosaic": 1.0, "close_mosaic": 10, "mixup": 0.0},
}
_FEW_UPDATES = 500
_SUFFIXES = {"classify": "-cls", "segment": "-seg", "pose": "-pose", "obb": "-obb"}
_OFFICIAL = re.compile(r"(yolo|rtdetr)[\w-]+\.(pt|yaml)")


@dataclass(frozen=True)
class TrainingRecipe:
    """How to train the next model with Ultralytics."""

    model: str  # a file, or the name of one that Ultralytics downloads
    arguments: Json
    is_known: bool  # whether the run's own checkpoint says how it was trained
    note: str = ""

    def value(self, name: str) -> Any:
        """Return the value that an argument has in this recipe."""
        return (_DEFAULTS | self.arguments)[name]

    def command(self, data: Path, more: Mapping[str, float], folder: Path | None = None) -> str:
        """Return the command, as it is typed in `folder` or in the current one."""
        model = self.model
        if folder:
            data = Path(os.path.relpath(data, folder))
            model = os.path.relpath(model, folder) if Path(model).is_file() else model
        arguments = {"model": model, "data": data} | self.arguments | dict(more)
        return shell_line(["yolo", "train", *(f"{key}={v}" for key, v in arguments.items())])


def training_recipe(
    run: Run[Any, Any], task: str, images: int, is_split_again: bool
) -> TrainingRecipe:
    """Return the recipe that a run's checkpoint records, or else a plain one for its size.

    `images` is the size of the training split. A model that has seen images which are now held out
    must not be the start of the next.
    """
    manifest = run.manifest
    base = f"yolov8n{_SUFFIXES.get(task, '')}.pt"
    path = Path(run.located(manifest.given.model or ""))
    if (checkpoint := _checkpoint(path)) is None:
        size = re.search(r"(\d+)x(\d+)", manifest.details.get("model", ""))
        arguments = {"imgsz": max(map(int, size.groups()))} if size else {}
        note = (
            f"{manifest.model.name} does not record how it was trained, so this command trains a "
            "YOLOv8n, for Ultralytics' default of 100 epochs. To get the same kind of model, point "
            "your own training at the new dataset."
        )
        return TrainingRecipe(base, arguments, False, note)
    recorded, architecture = checkpoint
    arguments = {
        name: recorded[name]
        for name, default in _DEFAULTS.items()
        if name in recorded
        and (recorded[name] != default or name in ("epochs", "imgsz"))
        and re.fullmatch(r"[\w.-]+", str(recorded[name]))
    }
    # Ultralytics sums 64 images for each update, which leaves a short training too few updates.
    if "nbs" not in recorded and recorded.get("epochs", 100) * images < _FEW_UPDATES * 64:
        arguments["nbs"] = max(arguments.get("batch", 16), 16)
    start = Path(str(recorded.get("model") or ""))
    places = (start, path.with_name(start.name) if start.name else start)
    found = [
        p for p in places if _OFFICIAL.fullmatch(p.name) and p.is_file() and not p.samefile(path)
    ]
    if found or _OFFICIAL.fullmatch(start.name):
        return TrainingRecipe(str(found[0]) if found else start.name, arguments, True)
    if not is_split_again:
        return TrainingRecipe(str(path), arguments, True)
    note = f"It starts afresh, since {path.name} has seen images that are now held out."
    base = f"{Path(architecture).stem}.pt" if _OFFICIAL.fullmatch(architecture) else base
    return TrainingRecipe(base, arguments, True, note)


def _checkpoint(path: Path) -> tuple[Json, str] | None:
    """Return the training arguments and the architecture's file name of an Ultralytics .pt file."""
    if path.suffix != ".pt" or not path.is_file():
        return None
    from detexplain.adapters.ultralytics.checkpoint import read_checkpoint

    try:
        network, arguments = read_checkpoint(path)
    except InputError:  # the dataset can be repaired without its model
        return None
    return arguments, Path(str(getattr(network, "yaml", {}).get("yaml_file", ""))).name
