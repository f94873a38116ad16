"""Reading a supervision DetectionDataset, without importing supervision."""

from pathlib import Path
from typing import Any

from detexplain.core.boxes import as_corners
from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.dataset import Entry, TrueBox
from detexplain.data.folder import ImageFolder
from detexplain.data.readers.common import NO_CLASS


def read(dataset: Any, account: Account) -> tuple[list[Entry], ImageFolder]:
    """Return an entry for each image of the dataset, and a listing of the images that exist."""
    if not getattr(dataset, "image_paths", None):
        raise InputError(
            "annotations is a path, or a supervision DetectionDataset that has images; found "
            f"{type(dataset).__name__}."
        )
    paths = [Path(name) for name in dataset.image_paths]
    folder = ImageFolder.of(paths)
    entries = []
    for name, path in zip(dataset.image_paths, paths, strict=True):
        detections = dataset.annotations[name]
        entry = Entry(path.absolute().as_posix())
        entries.append(entry)
        crowds = detections.data.get("iscrowd", [False] * len(detections))
        for row, xyxy in enumerate(detections.xyxy):
            if detections.class_id is None:
                account.leave_out("box", NO_CLASS, name)
            else:
                label = str(dataset.classes[detections.class_id[row]])
                entry.boxes.append(TrueBox(as_corners(xyxy), label, bool(crowds[row])))
    return entries, ImageFolder(folder.root, filter(Path.is_file, folder.files.values()))
