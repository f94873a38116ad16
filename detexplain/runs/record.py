"""The record of one image in a run, and the functions that write and read its file."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from detexplain.core.detections import DetectionTable
from detexplain.core.frame import Size
from detexplain.data.dataset import DifficultBox, ImageId, TrueBox
from detexplain.data.near_duplicates import near_duplicate_groups
from detexplain.evaluation.matching import ScoredImage
from detexplain.experiment.outcome import Outcome
from detexplain.experiment.trials import TrialStore
from detexplain.explanation.explanation import Explanation, pack, unpack
from detexplain.io.archive import Json, read_archive, write_archive
from detexplain.io.files import digest
from detexplain.io.packing import pack_map, pack_photo, unpack_map, unpack_photo
from detexplain.legacy.records import upgraded_record

FORMAT_VERSION = 4
TABLES_SINCE = 3  # the first version that kept every table of detections, and the classes checked
_PLAIN_FIELDS = (
    "image",
    "file",
    "path",
    "sha256",
    "error",
    "traceback",
    "killed_worker",
    "passes",
    "tables_follow_labels",
    "most_objects",
    "group",
)
_UNPACK = {"map": unpack_map, "photo": unpack_photo}  # keyed by the suffix of an array's name


class Payload(BaseModel):
    """A study's own results for one image. Every field needs a default."""

    model_config = ConfigDict(frozen=True)
    # Whether a change of labels invalidates the payload, and the record's maps and pictures.
    follows_labels: ClassVar[bool] = True

    def merged(self, newer: Self) -> Self:
        """Combine this payload with a newer one for the same image.

        The newer one wins by default. A subclass keeps the results of both, so that two runs on one
        image lose nothing.
        """
        return newer


P = TypeVar("P", bound=Payload)


def validation_name(table: str | None) -> str:
    """Return the name of the table that holds another table's boxes as `yolo val` scores them."""
    return f"{table or 'detections'} in val"


@dataclass(frozen=True, kw_only=True)
class Record(Generic[P]):
    """Everything that a run knows about one image: labels, detections, maps and any failure."""

    image: ImageId
    file: str
    payload: P
    path: str = ""  # as the user gave it, for the report's commands
    sha256: str = ""
    error: str | None = None  # why the last attempt failed
    traceback: str | None = None  # set only if the error is not the input's fault
    killed_worker: bool = False
    notes: tuple[str, ...] = ()
    passes: int = 0  # forward passes that the run has spent on the image
    size: Size | None = None
    group: str | None = None  # see `Sample.group`
    # A copy of the labels, under the model's names, so that a run opens without its dataset.
    truth: tuple[TrueBox, ...] | None = None
    checked: frozenset[str] | None = None  # the classes that labellers looked for, if not all
    detections: DetectionTable | None = None  # None until the model has run on the image
    tables: dict[str, DetectionTable] = field(default_factory=dict)  # with other settings or models
    trials: TrialStore = field(default_factory=dict)  # outcomes on edited copies of the image
    fingerprint: np.ndarray | None = None  # a thumbnail for finding near-duplicates
    tables_follow_labels: bool = False  # the tables hold only what matched, and not the boxes
    most_objects: int = 0  # the model's `most_objects` when its validation tables were made
    # The next three fields are large, so they are empty unless the reader asks for them.
    candidates: DetectionTable | None = None  # the boxes before NMS
    maps: dict[str, list[Explanation]] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)  # JPEG files, for the report
    has_candidates: bool = False  # whether the file has `candidates`, loaded or not
    map_keys: tuple[str, ...] = ()  # the keys of the file's `maps`, loaded or not
    version: int = FORMAT_VERSION  # the format of the file that the record was read from

    def scored(self, labels: Sequence[str], table: str | None = None) -> ScoredImage:
        """Pair the image's labels with its detections, or with the named table, for scoring."""
        detections = self.detections if table is None else self.tables[table]
        assert detections is not None
        image = ScoredImage(
            self.truth or (), detections, labels, self.checked, self.image, group=self.group
        )
        if (validated := self.tables.get(validation_name(table))) is None:
            return image
        return replace(image, validated=replace(image, detections=validated))

    def merged(self, newer: "Record[P]") -> "Record[P]":
        """Combine this stored record with a newer one for the same image.

        A failed attempt only adds its error. Where both records have a table, trial, map or picture
        of the same name, the stored one is kept. The newer record counts only its own passes.
        """
        if newer.detections is None:
            return replace(
                self,
                error=newer.error,
                traceback=newer.traceback,
                killed_worker=newer.killed_worker,
            )
        return replace(
            newer,
            notes=tuple(dict.fromkeys(self.notes + newer.notes)),
            passes=self.passes + newer.passes,
            payload=self.payload.merged(newer.payload),
            tables=newer.tables | self.tables,
            trials=newer.trials | self.trials,
            maps=newer.maps | self.maps,
            pictures=newer.pictures | self.pictures,
        )


def with_groups(records: Iterable[Record[P]]) -> list[Record[P]]:
    """Return the records, with a shared group for each set of ungrouped near-duplicates."""
    records = list(records)
    ungrouped = [n for n, r in enumerate(records) if r.group is None and r.fingerprint is not None]
    ungrouped.sort(key=lambda number: records[number].file)
    groups = near_duplicate_groups(
        [np.asarray(records[number].fingerprint) for number in ungrouped]
    )
    sizes = np.bincount(groups)
    for number, group in zip(ungrouped, groups.tolist(), strict=True):
        if sizes[group] > 1:
            records[number] = replace(records[number], group=f"near-duplicates {group}")
    return records


def records_digest(records: Sequence[Record[Any]]) -> str:
    """Return a digest of the records' images and labels, to tell when a pooled result is stale."""
    return digest([(record.image, record.sha256, record.truth) for record in records])


def _true_boxes(rows: Sequence[Any], difficult: Sequence[int]) -> tuple[TrueBox, ...]:
    """Rebuild the ground-truth boxes from stored rows and the indices of the difficult ones."""
    return tuple(
        (DifficultBox if index in difficult else TrueBox)(tuple(xyxy), label, crowd)
        for index, (xyxy, label, crowd) in enumerate(rows)
    )


def write_record(path: Path, record: Record[Any]) -> None:
    """Write a record as one archive: a JSON header and the arrays that the header names."""
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray, role: str = "") -> str:
        """Add an array to the archive, compressed as its role allows, and return its name."""
        # Arrays are named by content, so the preview and shared masks are stored once.
        content = hashlib.sha1(f"{array.dtype}{array.shape}".encode(), usedforsecurity=False)
        content.update(array.tobytes())
        name = content.hexdigest()
        packer: Callable[[np.ndarray], bytes] | None = None
        if role in ("preview", "closeup"):
            name, packer = f"{name}.photo", pack_photo
        elif role == "heat" and array.dtype == np.float32:
            name, packer = f"{name}.map", pack_map
        if name not in arrays:
            arrays[name] = np.frombuffer(packer(array), np.uint8) if packer else array
        return name

    def store_map(explanation: Explanation) -> Json:
        header, parts = pack(explanation)
        return header | {"arrays": {role: store(array, role) for role, array in parts.items()}}

    def store_table(table: DetectionTable | None, dtype: type = float) -> str | None:
        return None if table is None else store(table.to_rows().astype(dtype))

    header = {name: getattr(record, name) for name in (*_PLAIN_FIELDS, "notes", "truth", "size")}
    header["difficult"] = [index for index, box in enumerate(record.truth or ()) if box.difficult]
    header |= {
        "format": "detexplain record",
        "version": FORMAT_VERSION,
        "checked": None if record.checked is None else sorted(record.checked),
        "detections": store_table(record.detections),
        "candidates": store_table(record.candidates, np.float32),
        "tables": {name: store_table(table) for name, table in record.tables.items()},
        "trials": {key: list(map(vars, outcomes)) for key, outcomes in record.trials.items()},
        "fingerprint": None if record.fingerprint is None else store(record.fingerprint),
        "payload": record.payload.model_dump(),
        "maps": {key: list(map(store_map, maps)) for key, maps in record.maps.items()},
        "pictures": {
            key: store(np.frombuffer(content, np.uint8)) for key, content in record.pictures.items()
        },
    }
    write_archive(path, header, arrays)


def copy_record(source: Path, target: Path, **fields: str | None) -> None:
    """Copy a record's file with some plain fields changed, without re-encoding maps or photos."""
    with read_archive(source, "record", FORMAT_VERSION) as (header, stored):
        arrays = {name: stored[name] for name in stored if name != "header"}
    write_archive(target, header | fields, arrays)


def read_record(path: Path, payload: type[P], *, maps: bool, pictures: bool) -> Record[P]:
    """Read a record of any format version. `maps` also loads the boxes before NMS."""
    with read_archive(path, "record", FORMAT_VERSION) as (header, arrays):

        def table(name: str | None) -> Any:
            return name and DetectionTable.from_rows(arrays[name])

        if header["version"] < TABLES_SINCE:
            header, tables = upgraded_record(header)
        else:
            tables = {key: table(name) for key, name in header["tables"].items()}
        truth = header["truth"]
        checked = header.get("checked")
        names = header["pictures"] if pictures else {}
        return Record(
            **{name: header[name] for name in _PLAIN_FIELDS if name in header},
            version=header["version"],
            has_candidates=bool(header.get("candidates")),
            map_keys=tuple(header["maps"]),
            notes=tuple(header["notes"]),
            size=header["size"] and tuple(header["size"]),
            truth=None if truth is None else _true_boxes(truth, header.get("difficult", ())),
            checked=None if checked is None else frozenset(checked),
            detections=table(header["detections"]),
            tables=tables,
            trials=_read_trials(header),
            fingerprint=arrays[header["fingerprint"]] if header.get("fingerprint") else None,
            candidates=table(header.get("candidates")) if maps else None,
            payload=payload.model_validate(header["payload"]),
            maps=_read_maps(header["maps"], arrays) if maps else {},
            pictures={key: arrays[name].tobytes() for key, name in names.items()},
        )


def _read_trials(header: Json) -> TrialStore:
    if header["version"] < 4:  # version 1 used the "trials" key for something else
        return {}
    return {
        key: [Outcome(**row | {"xyxy": row["xyxy"] and tuple(row["xyxy"])}) for row in rows]
        for key, rows in header["trials"].items()
    }


def _read_maps(stored: Json, arrays: Mapping[str, np.ndarray]) -> dict[str, list[Explanation]]:
    """Rebuild the stored explanations, decoding each shared array only once."""

    @cache
    def load(name: str) -> np.ndarray:
        unpacker = _UNPACK.get(name.partition(".")[2])
        return unpacker(arrays[name].tobytes()) if unpacker else arrays[name]

    return {
        key: [unpack(h, {role: load(name) for role, name in h["arrays"].items()}) for h in maps]
        for key, maps in stored.items()
    }
