"""supervision's DetectionDataset, read without importing it."""

from pathlib import Path
from typing import Any

from detexplain.core.boxes import as_corners
from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.dataset import Entry, TrueBox
from detexplain.data.folder import ImageFolder
from detexplain.data.readers.common import NO_CLASS


def read(dataset: Any, account: Account) -> tuple[list[Entry], ImageFolder]:
    if not getattr(dataset, "image_paths", None):
        raise InputError(
            "annotations is a path, or a supervision DetectionDataset that has images; found "
            f"{type(dataset).__name__}."
        )
    paths = [Path(name) for name in dataset.image_paths]
    every, entries = ImageFolder.of(paths), []
    for name, path in zip(dataset.image_paths, paths, strict=True):
        detections = dataset.annotations[name]
        entries.append(entry := Entry(path.absolute().as_posix()))
        crowds = detections.data.get("iscrowd", [False] * len(detections))
        for row, xyxy in enumerate(detections.xyxy):
            if detections.class_id is None:
                account.leave_out("box", NO_CLASS, name)
            else:
                label = str(dataset.classes[detections.class_id[row]])
                entry.boxes.append(TrueBox(as_corners(xyxy), label, bool(crowds[row])))
    return entries, ImageFolder(every.root, filter(Path.is_file, every.files.values()))
