"""Writing the labels of a new dataset in YOLO's format."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from detexplain.core.frame import Size
from detexplain.data import formats
from detexplain.data.dataset import TrueBox
from detexplain.io.archive import Json
from detexplain.io.files import read_text
from detexplain.repairing.source import DatasetPhoto, SourceData

INDEX = "data.yaml"
_KEPT_KEYS = ("task", "kpt_shape", "flip_idx", "kpt_names", "channels")


def kept_settings(source: SourceData) -> Json:
    """Return the keys of the source's data.yaml that say what its labels hold."""
    path = source.names_file
    if path is None or formats.kind_of(path) != formats.YAML:
        return {}
    content = yaml.safe_load(read_text(path, "dataset file"))
    return {key: content[key] for key in _KEPT_KEYS if key in content}


def write_yolo_labels(source: SourceData, folder: Path) -> None:
    """Write a label file for each photo, and then data.yaml."""
    settings = kept_settings(source)
    for photo in source.photos:
        path = (folder / photo.split / "labels" / photo.name).with_suffix(".txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_label_file(photo, source, settings))
    # With no "path", Ultralytics starts from this file's folder, so the dataset can be moved.
    index: Json = {split: f"{split}/images" for split in source.splits}
    index |= {"nc": len(source.class_names), "names": source.class_names} | settings
    (folder / INDEX).write_text(yaml.safe_dump(index, allow_unicode=True, sort_keys=False), "utf-8")


def _label_file(photo: DatasetPhoto, source: SourceData, settings: Json) -> bytes:
    """Return a photo's label file: its own with any corrections, or one made from its boxes."""
    sample, names = photo.sample, source.class_names
    size = sample.size or (1, 1)
    if source.names_file is None:
        boxes = (box for box in photo.truth if not box.crowd)
        return _joined([_row(names.index(box.label), _centred(box, size)) for box in boxes])
    if not photo.corrections:
        return sample.label_file.read_bytes() if sample.label_file else b""
    lines = read_text(sample.label_file, "label file").split("\n") if sample.label_file else []
    lines = lines[:-1] if lines[-1:] == [""] else lines
    for correction in photo.corrections:
        new, number = correction.new, names.index(correction.new.label)
        if correction.origin is None or correction.old is None:
            lines.append(_row(number, _new_values(new, size, source, settings)))
            continue
        _, *words = lines[correction.origin.row - 1].split()
        if new.xyxy != correction.old.xyxy:
            words[:4] = _row(number, _centred(new, size)).split()[1:]
        lines[correction.origin.row - 1] = " ".join([str(number), *words])
    return _joined(lines)


def _new_values(box: TrueBox, size: Size, source: SourceData, settings: Json) -> list[float]:
    """Return the numbers of an added label, in the form that the other labels have."""
    if source.format.endswith("outlines"):
        x0, y0, x1, y1 = (value / side for value, side in zip(box.xyxy, size * 2, strict=True))
        return [x0, y0, x1, y0, x1, y1, x0, y1]
    count, dimensions = settings.get("kpt_shape", (0, 0))
    return _centred(box, size) + [0.0] * count * dimensions  # zeros mean "not labelled"


def _centred(box: TrueBox, size: Size) -> list[float]:
    """Return a box's centre and size, in fractions of the image."""
    x0, y0, x1, y1 = (value / side for value, side in zip(box.xyxy, size * 2, strict=True))
    return [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]


def _row(number: int, values: Sequence[float]) -> str:
    return " ".join([str(number), *(f"{value:.6f}" for value in values)])


def _joined(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
