"""Writing frames with draft boxes, in the forms that CVAT and Label Studio import."""

import json
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from detexplain.core.frame import Size
from detexplain.data.dataset import TrueBox
from detexplain.io.archive import Json
from detexplain.repairing.source import DatasetPhoto
from detexplain.repairing.writing import save_photo

FOLDER = "to_label"
HOW_TO_IMPORT = (
    f"For CVAT, make a task of {FOLDER}/images with the labels in cvat_labels.json, and upload "
    'cvat_coco.json as "COCO 1.0". For Label Studio, serve local files with '
    f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT set to {FOLDER}, add its images folder as local "
    "storage, use label_studio.xml as the labelling setup, and import label_studio.json."
)


def write_frames(frames: Sequence[DatasetPhoto], class_names: Sequence[str], folder: Path) -> None:
    """Write the frames and their draft boxes in a folder of their own, which no split includes."""
    folder = folder / FOLDER
    for frame in frames:
        save_photo(frame.pixels(), folder / "images" / frame.name)
    names = list(dict.fromkeys([*class_names, *(b.label for f in frames for b in f.truth)]))
    files = {
        "cvat_labels.json": [{"name": name, "type": "any", "attributes": []} for name in names],
        "cvat_coco.json": _coco(frames, names),
        "label_studio.json": list(map(_task, frames)),
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1), "utf-8")
    (folder / "label_studio.xml").write_bytes(_labelling_setup(names))


def _size(frame: DatasetPhoto) -> Size:
    assert frame.sample.size is not None
    return frame.sample.size


def _sides(box: TrueBox) -> list[float]:
    x0, y0, x1, y1 = box.xyxy
    return [round(value, 1) for value in (x0, y0, x1 - x0, y1 - y0)]


def _coco(frames: Sequence[DatasetPhoto], names: Sequence[str]) -> Json:
    """Return the frames and their boxes as a COCO file."""
    boxes = [(number, box) for number, frame in enumerate(frames, 1) for box in frame.truth]
    return {
        "info": {"description": "Draft boxes, labelled by a model. Check them before training."},
        "licenses": [],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "images": [
            {
                "id": number,
                "file_name": frame.name,
                "width": _size(frame)[0],
                "height": _size(frame)[1],
            }
            for number, frame in enumerate(frames, 1)
        ],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": names.index(box.label) + 1,
                "bbox": _sides(box),
                "area": round(_sides(box)[2] * _sides(box)[3], 1),
                "segmentation": [],
                "iscrowd": 0,
            }
            for number, (image, box) in enumerate(boxes, 1)
        ],
    }


def _task(frame: DatasetPhoto) -> Json:
    """Return a frame as a Label Studio task. Its boxes are predictions, in percent of the image."""
    width, height = size = _size(frame)
    results = []
    for number, box in enumerate(frame.truth):
        percents = (100 * value / side for value, side in zip(_sides(box), size * 2, strict=True))
        value: Json = dict(zip(("x", "y", "width", "height"), percents, strict=True))
        results.append(
            {
                "id": f"box{number}",
                "type": "rectanglelabels",
                "from_name": "label",
                "to_name": "image",
            }
            | {"original_width": width, "original_height": height, "image_rotation": 0}
            | {"value": value | {"rotation": 0, "rectanglelabels": [box.label]}}
        )
    return {
        "data": {"image": f"/data/local-files/?d=images/{quote(frame.name)}"},
        "predictions": [{"model_version": "draft", "result": results}],
    }


def _labelling_setup(names: Sequence[str]) -> bytes:
    """Return the XML that sets a Label Studio project up for boxes of these classes."""
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image")
    labels = SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in names:
        SubElement(labels, "Label", value=name)
    indent(view)
    return bytes(tostring(view, "utf-8"))
