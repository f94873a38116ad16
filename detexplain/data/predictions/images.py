"""The ways in which predictions may name a dataset's images: by file, id, number or position."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from detexplain.data.dataset import Dataset, ImageId, Sample
from detexplain.data.folder import ImageFolder, stem_of
from detexplain.data.predictions.stored import ImageKey
from detexplain.data.splits import path_split

_ROBOFLOW_HASH = re.compile(r"\.rf\.(\w+)")


@dataclass(frozen=True)
class ImageReading:
    """One way to find the image of each prediction."""

    description: str
    images: Mapping[ImageKey, ImageId]  # without the keys that name no image this way
    # Keys that match several images, with the names of those images.
    ambiguous: Mapping[ImageKey, Sequence[str]] = field(default_factory=dict)


def image_readings(keys: Sequence[ImageKey], dataset: Dataset) -> list[ImageReading]:
    """Return each distinct way to pair these keys with images, with the usual one first."""
    samples = sorted(dataset.samples, key=_posix_name)
    stems = {PurePosixPath(_posix_name(sample)).stem: sample.id for sample in samples}
    lookups: dict[str, Mapping[ImageId, ImageId]] = {
        "the annotations' image ids": {sample.id: sample.id for sample in samples},
        "the numbers in the files' names": {int(s): i for s, i in stems.items() if s.isdecimal()},
    }
    by_id = [_by_id(keys, description, lookup) for description, lookup in lookups.items()]
    by_id.sort(key=lambda reading: -len(reading.images))
    for start in (0, 1):
        places = {place: sample.id for place, sample in enumerate(samples, start)}
        by_id.append(_by_id(keys, f"places among the sorted files, counted from {start}", places))
    # Names come first, since Ultralytics' ids are not the annotations'.
    has_names = any(key.file or isinstance(key.id, str) for key in keys)
    readings = [_by_name(keys, samples, dataset.account.split), *by_id] if has_names else by_id
    distinct = readings[:1]
    for reading in readings[1:]:
        is_new = all(reading.images != other.images for other in distinct)
        if is_new and len(reading.images) >= max(len(distinct[0].images), 1):
            distinct.append(reading)
    return distinct


def _posix_name(sample: Sample) -> str:
    return PurePosixPath(sample.name.replace("\\", "/")).as_posix().lstrip("/")


def _by_id(
    keys: Iterable[ImageKey],
    description: str,
    lookup: Mapping[int, ImageId] | Mapping[ImageId, ImageId],
) -> ImageReading:
    """Pair keys with images by looking up their ids in `lookup`."""
    table: dict[ImageId | None, ImageId] = dict(lookup.items())
    return ImageReading(description, {key: table[key.id] for key in keys if key.id in table})


def _by_name(
    keys: Sequence[ImageKey], samples: Sequence[Sample], split: str | None
) -> ImageReading:
    """Pair keys with images by file name, or by id if a key has no file name."""
    ids = {_posix_name(sample): sample.id for sample in samples}
    known_ids = set(ids.values())
    folder = ImageFolder(Path(), map(Path, ids))
    written_names = _as_ultralytics_names_them(list(ids), {key.file for key in keys})
    images, ambiguous = {}, {}
    for key in keys:
        if key.file is None and key.id in known_ids:
            images[key] = key.id
            continue
        name = str(key).replace("\\", "/")
        matches = [written_names[name]] if name in written_names else folder.find(name)[1]
        matches = [match for match in matches if not _of_another_split(name, match, split)]
        if len(matches) == 1:
            images[key] = ids[matches[0]]
        elif matches:
            ambiguous[key] = matches
    return ImageReading("the files' names", images, ambiguous)


def _as_ultralytics_names_them(names: Sequence[str], written: set[str | None]) -> dict[str, str]:
    """Map the name of each text file, in Ultralytics' one flat folder, to the name of its image.

    `val` writes a/1.jpg as a_1.txt. `predict` writes it as 1.txt, and a later b/1.jpg as 1-2.txt.
    """
    if not names:
        return {}
    depth = len(Path(os.path.commonpath([Path(name).parent for name in names])).parts)
    table = {stem_of(name): name for name in names}
    if len(table) < len(names):
        table = {}  # two images differ in their suffix alone
    by_stem = defaultdict(list)
    for name in names:
        by_stem[PurePosixPath(name).stem].append(name)
        parts = stem_of(name).split("/")[depth:]
        if len(parts) > 1:
            table.setdefault("_".join(parts), name)
    for stem, namesakes in by_stem.items():
        numbered = [stem, *(f"{stem}-{number}" for number in range(2, len(namesakes) + 1))]
        if not written.isdisjoint(numbered[1:]) and by_stem.keys().isdisjoint(numbered[1:]):
            table.update(zip(numbered, namesakes, strict=True))
    return table


def _of_another_split(name: str, match: str, split: str | None) -> bool:
    """Return whether a name only resembles an image's, and belongs to another split's image."""
    if split and path_split(name.split("/")[-3:-1]) not in (None, split):
        return True
    # Roboflow gives each copy of a photo the photo's name and a hash of its own.
    searches = (_ROBOFLOW_HASH.search(text) for text in (name, match))
    hashes = {found[1] for found in searches if found}
    return len(hashes) > 1
