"""Writing the labels of a new dataset as COCO JSON, from the source's own files."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path

from detexplain.data.dataset import ImageId, TrueBox
from detexplain.data.readers.coco import MAX_BYTES, normalised_id
from detexplain.data.readers.common import read_json
from detexplain.io.archive import Json
from detexplain.repairing.source import DatasetPhoto, SourceData


def label_path(split: str) -> str:
    return f"annotations/instances_{split}.json"


class _CocoFile:
    """One of the source's files, whole, with its entries found by image."""

    def __init__(self, path: Path) -> None:
        self.content: Json = read_json(path, MAX_BYTES, ())
        self.images = {normalised_id(image["id"]): image for image in self.content["images"]}
        self.annotations: dict[ImageId, dict[int, Json]] = defaultdict(dict)  # and by their index
        for index, annotation in enumerate(self.content["annotations"]):
            image = annotation.get("image_id") if isinstance(annotation, dict) else None
            if isinstance(image, int | float | str):
                self.annotations[normalised_id(image)][index] = annotation

    @cached_property
    def names(self) -> dict[ImageId, str]:
        categories = self.content["categories"]
        return {normalised_id(entry["id"]): str(entry["name"]).strip() for entry in categories}


def write_coco_labels(source: SourceData, folder: Path) -> None:
    """Write a file for each split. Every entry keeps its keys, and its id unless that is taken."""
    paths = dict.fromkeys(photo.sample.label_file for photo in source.photos)
    files = {path: _CocoFile(path) for path in paths if path}
    (folder / "annotations").mkdir()
    for split in source.splits:
        content = _split_content(split, source, files)
        (folder / label_path(split)).write_text(json.dumps(content), "utf-8")


def _unused_ids(entries: Iterable[Json]) -> Iterable[int]:
    """Count upward from the largest numeric id of these entries."""
    ids = (normalised_id(entry.get("id")) for entry in entries)
    return count(max((one for one in ids if isinstance(one, int)), default=0) + 1)


def _split_content(split: str, source: SourceData, files: dict[Path, _CocoFile]) -> Json:
    """Return the content of one split's file. Its own images come first, and so keep their ids."""
    own = next(photo.sample.label_file for photo in source.photos if photo.old_split == split)
    assert own is not None
    content: Json = files[own].content | {"images": [], "annotations": []}
    content["categories"] = list(content["categories"])
    categories = {str(entry["name"]).strip(): entry for entry in content["categories"][::-1]}
    everything = {
        key: [e for f in files.values() for e in f.content[key] if isinstance(e, dict)]
        for key in ("images", "annotations", "categories")
    }
    fresh = {key: iter(_unused_ids(entries)) for key, entries in everything.items()}
    taken: dict[str, set[str]] = defaultdict(set)

    def add(key: str, entry: Json, keeps_id: bool) -> Json:
        """Append an entry to one of the file's lists, with a new id if it needs one."""
        if not keeps_id and ("id" not in entry or str(entry["id"]) in taken[key]):
            entry = entry | {"id": next(fresh[key])}
        taken[key].add(str(entry.get("id")))
        content[key].append(entry)
        return entry

    def category(name: str) -> Json:
        """Return this file's category of a name, adding it from another split if it lacks one."""
        if name not in categories:
            other = next(e for e in everything["categories"] if str(e["name"]).strip() == name)
            categories[name] = other | {"id": next(fresh["categories"])}
            content["categories"].append(categories[name])
        return categories[name]

    for photo in sorted(source.of_split(split), key=lambda photo: photo.old_split != split):
        sample, is_own = photo.sample, photo.old_split == split
        file = files.get(sample.label_file or Path())
        width, height = sample.size or (0, 0)
        entry = file.images[sample.id] if file else {"width": width, "height": height}
        image = add("images", entry | {"file_name": photo.name}, is_own)
        annotations = {n: dict(a) for n, a in (file.annotations[sample.id] if file else {}).items()}
        for annotation in annotations.values() if file and not is_own else ():
            annotation["image_id"] = image["id"]
            if file and (name := file.names.get(normalised_id(annotation.get("category_id")))):
                annotation["category_id"] = category(name)["id"]
        has_outlines = any(other.get("segmentation") for other in everything["annotations"][:100])
        added = _correct(
            photo, annotations, [category(c.new.label) for c in photo.corrections], has_outlines
        )
        for annotation in annotations.values():
            add("annotations", annotation, is_own)
        for annotation in added:
            add("annotations", annotation | {"image_id": image["id"]}, False)
    return content


def _correct(
    photo: DatasetPhoto,
    annotations: dict[int, Json],
    categories: Sequence[Json],
    has_outlines: bool,
) -> list[Json]:
    """Make a photo's corrections in its annotations, and return the annotations to add."""
    added = []
    for correction, category in zip(photo.corrections, categories, strict=True):
        box = _box_fields(correction.new)
        if correction.origin is None or correction.old is None:
            x0, y0, x1, y1 = correction.new.xyxy
            outline = [[x0, y0, x1, y0, x1, y1, x0, y1]] if has_outlines else []
            box |= {"category_id": category["id"], "iscrowd": 0, "segmentation": outline}
            if points := len(category.get("keypoints") or ()):
                box |= {"keypoints": [0] * 3 * points, "num_keypoints": 0}
            added.append(box)
            continue
        annotation = annotations[correction.origin.row]
        if correction.new.xyxy == correction.old.xyxy:
            annotation["category_id"] = category["id"]
        else:  # with an outline, the area is that of the outline
            annotation |= {"bbox": box["bbox"]} if annotation.get("segmentation") else box
    return added


def _box_fields(box: TrueBox) -> Json:
    x0, y0, x1, y1 = box.xyxy
    width, height = round(x1 - x0, 2), round(y1 - y0, 2)
    return {"bbox": [x0, y0, width, height], "area": round(width * height, 2)}
