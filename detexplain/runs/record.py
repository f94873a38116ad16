"""All that a run knows about one image, and its stored form."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.explanation.explanation import Explanation, pack, unpack
from detexplain.io.archive import Json, read_archive, write_archive

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    """One method on one image. Lists run over the image's targets."""

    passes: list[int]
    total_passes: int
    seconds: float
    metrics: dict[str, list[float]] = field(default_factory=dict)  # by column
    curves: dict[str, list[list[float]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    image: ImageId
    file: str
    path: str = ""  # as it was given, for the report's commands
    sha256: str = ""
    error: str | None = None  # why the last attempt failed
    notes: tuple[str, ...] = ()
    truth: tuple[TrueBox, ...] | None = None  # under the model's labels, where it has them
    detections: np.ndarray | None = None  # rows of x0, y0, x1, y1, confidence, class index
    targets: tuple[Target, ...] = ()
    results: dict[str, Result] = field(default_factory=dict)  # by method
    cases: dict[str, Json] = field(default_factory=dict)  # a diagnosis's, by key
    # By method or by case, and empty unless asked for.
    maps: dict[str, list[Explanation]] = field(default_factory=dict)

    def lacking(self, method: str, columns: tuple[str, ...]) -> list[str]:
        measured = self.results[method].metrics if method in self.results else {}
        return [column for column in columns if column not in measured]

    def merged(self, newer: "Record") -> "Record":
        """Everything in either, so that two runs on one image lose nothing."""
        if newer.detections is None:
            return replace(self, error=newer.error)
        results = dict(self.results)
        for method, result in newer.results.items():
            old = results.get(method, result)
            metrics, curves = result.metrics | old.metrics, result.curves | old.curves
            results[method] = replace(old, metrics=metrics, curves=curves)
        notes = tuple(dict.fromkeys(self.notes + newer.notes))
        cases, maps = newer.cases | self.cases, newer.maps | self.maps
        return replace(newer, notes=notes, results=results, cases=cases, maps=maps)


def write_record(path: Path, record: Record) -> None:
    arrays: dict[str, np.ndarray] = {}

    def store(array: np.ndarray) -> str:
        # Named by content, so the preview and shared masks are stored once.
        digest = hashlib.sha1(f"{array.dtype}{array.shape}".encode(), usedforsecurity=False)
        digest.update(array.tobytes())
        arrays[digest.hexdigest()] = array
        return digest.hexdigest()

    def store_map(explanation: Explanation) -> Json:
        header, own = pack(explanation)
        return header | {"arrays": {name: store(array) for name, array in own.items()}}

    header = vars(record) | {
        "format": "detexplain record",
        "version": FORMAT_VERSION,
        "detections": None if record.detections is None else store(record.detections),
        "targets": [asdict(target) for target in record.targets],
        "results": {method: vars(result) for method, result in record.results.items()},
        "maps": {method: list(map(store_map, maps)) for method, maps in record.maps.items()},
    }
    write_archive(path, header, arrays)


def read_record(path: Path, *, maps: bool) -> Record:
    with read_archive(path, "record", FORMAT_VERSION) as (header, arrays):
        truth = header["truth"]
        return Record(
            image=header["image"],
            file=header["file"],
            path=header["path"],
            cases=header["cases"],
            sha256=header["sha256"],
            error=header["error"],
            notes=tuple(header["notes"]),
            truth=None if truth is None else tuple(TrueBox(tuple(b), *rest) for b, *rest in truth),
            detections=None if header["detections"] is None else arrays[header["detections"]],
            targets=tuple(Target(**target) for target in header["targets"]),
            results={method: Result(**result) for method, result in header["results"].items()},
            maps=_read_maps(header["maps"], arrays) if maps else {},
        )


def _read_maps(stored: Json, arrays: Mapping[str, np.ndarray]) -> dict[str, list[Explanation]]:
    loaded = dict(arrays)
    return {
        method: [unpack(h, {name: loaded[key] for name, key in h["arrays"].items()}) for h in maps]
        for method, maps in stored.items()
    }
