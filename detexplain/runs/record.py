"""All that a run knows about one image, and its stored form."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.explanation.explanation import Explanation, pack, unpack
from detexplain.io.archive import Json, read_archive, write_archive
from detexplain.io.packing import pack_map, pack_photo, unpack_map, unpack_photo

FORMAT_VERSION = 2
_PLAIN_FIELDS = ("image", "file", "path", "sha256", "error", "traceback", "killed_worker")
_UNPACK = {"map": unpack_map, "photo": unpack_photo}  # by the end of an array's name


class Payload(BaseModel):
    """A study's own results for one image. Every field needs a default."""

    model_config = ConfigDict(frozen=True)

    def merged(self, newer: Self) -> Self:
        """Everything in either, so that two runs on one image lose nothing."""
        return newer


P = TypeVar("P", bound=Payload)


@dataclass(frozen=True, kw_only=True)
class Record(Generic[P]):
    image: ImageId
    file: str
    payload: P
    path: str = ""  # as it was given, for the report's commands
    sha256: str = ""
    error: str | None = None  # why the last attempt failed
    traceback: str | None = None  # of an error that is no fault of the input
    killed_worker: bool = False
    notes: tuple[str, ...] = ()
    truth: tuple[TrueBox, ...] | None = None  # under the model's labels, where it has them
    detections: DetectionTable | None = None  # None until the model has run on the image
    # These two are large, and empty unless the record is read whole.
    maps: dict[str, list[Explanation]] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)  # JPEG files, for the report
    map_keys: tuple[str, ...] = ()  # of the stored maps, whether they were read or not
    version: int = FORMAT_VERSION  # of the file that it came from

    def merged(self, newer: "Record[P]") -> "Record[P]":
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
            payload=self.payload.merged(newer.payload),
            maps=newer.maps | self.maps,
            pictures=newer.pictures | self.pictures,
        )


def write_record(path: Path, record: Record[Any]) -> None:
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray, role: str = "") -> str:
        # Named by content, so the preview and shared masks are stored once.
        digest = hashlib.sha1(f"{array.dtype}{array.shape}".encode(), usedforsecurity=False)
        digest.update(array.tobytes())
        name = digest.hexdigest()
        packer: Callable[[np.ndarray], bytes] | None = None
        if role in ("preview", "closeup"):
            name, packer = f"{name}.photo", pack_photo
        elif role == "heat" and array.dtype == np.float32:
            name, packer = f"{name}.map", pack_map
        if name not in arrays:
            arrays[name] = np.frombuffer(packer(array), np.uint8) if packer else array
        return name

    def store_map(explanation: Explanation) -> Json:
        header, own = pack(explanation)
        return header | {"arrays": {role: store(array, role) for role, array in own.items()}}

    detections = record.detections
    header = {name: getattr(record, name) for name in (*_PLAIN_FIELDS, "notes", "truth")} | {
        "format": "detexplain record",
        "version": FORMAT_VERSION,
        "detections": None if detections is None else store(detections.to_rows()),
        "payload": record.payload.model_dump(),
        "maps": {key: list(map(store_map, maps)) for key, maps in record.maps.items()},
        "pictures": {
            key: store(np.frombuffer(content, np.uint8)) for key, content in record.pictures.items()
        },
    }
    write_archive(path, header, arrays)


def read_record(path: Path, payload: type[P], *, maps: bool, pictures: bool) -> Record[P]:
    with read_archive(path, "record", FORMAT_VERSION) as (header, arrays):
        truth, detections = header["truth"], header["detections"]
        # Version 1 kept every study's fields in the header itself.
        own = header if header["version"] == 1 else header["payload"]
        header.setdefault("killed_worker", "worker died" in (header["error"] or ""))
        names = header.get("pictures", {}) if pictures else {}
        return Record(
            **{name: header[name] for name in _PLAIN_FIELDS if name in header},
            version=header["version"],
            map_keys=tuple(header["maps"]),
            notes=tuple(header["notes"]),
            truth=None if truth is None else tuple(TrueBox(tuple(b), *rest) for b, *rest in truth),
            detections=detections and DetectionTable.from_rows(arrays[detections]),
            payload=payload.model_validate(own),
            maps=_read_maps(header["maps"], arrays) if maps else {},
            pictures={key: arrays[name].tobytes() for key, name in names.items()},
        )


def _read_maps(stored: Json, arrays: Mapping[str, np.ndarray]) -> dict[str, list[Explanation]]:
    @cache
    def load(name: str) -> np.ndarray:
        unpacker = _UNPACK.get(name.partition(".")[2])
        return unpacker(arrays[name].tobytes()) if unpacker else arrays[name]

    return {
        key: [unpack(h, {role: load(name) for role, name in h["arrays"].items()}) for h in maps]
        for key, maps in stored.items()
    }
