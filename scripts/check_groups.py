"""Whether a group's cause, found on odd ids, is found again on even ids.

    python -m scripts.check_groups DATA MODEL OUT.csv

Each COCO photo is darkened, shrunk into a grey frame or turned upside down, with its labels.
"""

import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

import detexplain as dx
from detexplain.io.archive import Json
from detexplain.io.files import write_text
from detexplain.io.images import read_image
from detexplain.io.tables import write_csv
from scripts.check_causes import PLANTED, plant, transform_boxes

_SOUND = "nothing"


def write_spoiled(coco: Path, fault: str, folder: Path) -> Path:
    content = json.loads((coco / "annotations/instances_val2017.json").read_text("utf-8"))
    for image in content["images"]:
        photo = read_image(coco / "val2017" / image["file_name"])
        photo, matrix = (photo, np.eye(3)) if fault == _SOUND else plant(fault, photo, turns=2)
        Image.fromarray(photo).save(folder / image["file_name"], quality=95)
        for label in content["annotations"]:
            if label["image_id"] == image["id"]:
                x, y, width, height = label["bbox"]
                [box] = transform_boxes(matrix, np.array([[x, y, x + width, y + height]]))
                left, top, right, bottom = box.tolist()
                width, height = right - left, bottom - top
                label.update(bbox=[left, top, width, height], area=width * height)
    write_text(folder / "labels.json", json.dumps(content))
    return folder / "labels.json"


def causes(data: Path, model: str) -> Iterator[Json]:
    for fault in (_SOUND, *PLANTED):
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
