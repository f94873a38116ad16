"""Whether a group's cause, found on odd ids, is found again on even ids.

    python -m scripts.check_groups DATA MODEL OUT.csv

Each COCO photo is darkened, shrunk into a grey frame or turned upside down, with its labels.
"""

import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

import detexplain as dx
from detexplain.io.archive import Json
from detexplain.io.files import write_text
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv

Changed = tuple[np.ndarray, np.ndarray]  # a photo, and its boxes as x, y, width and height


def darkened(photo: np.ndarray, boxes: np.ndarray) -> Changed:
    return (255 * (photo / 255) ** 2 / 4).astype(np.uint8), boxes


def shrunk(photo: np.ndarray, boxes: np.ndarray) -> Changed:
    small, frame = np.asarray(Image.fromarray(photo).reduce(4)), np.full_like(photo, 114)
    frame[: small.shape[0], : small.shape[1]] = small
    return frame, boxes / 4


def upside_down(photo: np.ndarray, boxes: np.ndarray) -> Changed:
    corners = photo.shape[1::-1] - boxes[:, :2] - boxes[:, 2:]
    return photo[::-1, ::-1], np.hstack([corners, boxes[:, 2:]])


FAULTS: dict[str, Callable[[np.ndarray, np.ndarray], Changed]] = {
    "Nothing": lambda photo, boxes: (photo, boxes),
    "Darkened": darkened,
    "Shrunk": shrunk,
    "Upside down": upside_down,
}


def write_spoiled(coco: Path, fault: str, folder: Path) -> Path:
    content = json.loads((coco / "annotations/instances_val2017.json").read_text("utf-8"))
    for image in content["images"]:
        labels = [label for label in content["annotations"] if label["image_id"] == image["id"]]
        photo, boxes = FAULTS[fault](
            read_image(coco / "val2017" / image["file_name"]),
            np.reshape([label["bbox"] for label in labels], (-1, 4)),
        )
        Image.fromarray(photo).save(folder / image["file_name"], quality=95)
        for label, box in zip(labels, boxes.tolist(), strict=True):
            label.update(bbox=box, area=box[2] * box[3])
    write_text(folder / "labels.json", json.dumps(content))
    return folder / "labels.json"


def causes(data: Path, model: str) -> Iterator[Json]:
    for fault in FAULTS:
        with tempfile.TemporaryDirectory() as folder:
            labels = write_spoiled(data / "coco", fault, Path(folder))
            for ids in ("odd", "even"):
                with tempfile.TemporaryDirectory() as out:
                    run = dx.diagnose(
                        model,
                        images=folder,
                        annotations=labels,
                        ids=ids,
                        explain=1,
                        trials="none",
                        out=out,
                        progress=False,
                    )
                    for cause in run.summary["group_causes"]:
                        yield {"fault": fault, "ids": ids} | cause


def main() -> None:
    data, model, out = sys.argv[1:]
    warnings.simplefilter("ignore", dx.Notice)
    write_csv(pa.Table.from_pylist(list(causes(Path(data), model))), Path(out))


if __name__ == "__main__":
    main()
