"""The run folder: a manifest and one record an image, changed only under a lock."""

import hashlib
import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from detexplain.core.errors import InputError
from detexplain.data.dataset import ImageId
from detexplain.io.archive import Json, check_format
from detexplain.io.files import read_text, slug, write_text
from detexplain.runs.record import Record, read_record, write_record

FORMAT_VERSION = 1
_LOCK = ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / "run.json"

    def manifest(self) -> Json:
        if not self._manifest.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        try:
            manifest = json.loads(read_text(self._manifest, "manifest"))
        except json.JSONDecodeError as error:
            raise InputError(f"{self._manifest} is damaged: {error}.") from error
        check_format(manifest, self._manifest, "run", FORMAT_VERSION)
        return manifest

    def joined(self, wanted: Json) -> Json:
        """The manifest once `wanted` is added. Refuses what would mix unlike results."""
        if not self._manifest.exists():
            self._check_unused()
            return {"format": "detexplain run", "version": FORMAT_VERSION} | wanted
        stored = self.manifest()
        if stored["kind"] != wanted["kind"]:
            raise InputError(
                f"{self.path} holds a {stored['kind']}. Give this {wanted['kind']} another --out."
            )
        conflicts = [
            f"{key} is {value!r} here and {stored['settings'][key]!r} in the run"
            for key, value in wanted["settings"].items()
            if stored["settings"].get(key, value) != value
        ]
        if wanted["model"]["checksum"] != stored["model"]["checksum"]:
            conflicts.append(f"the model or its size is not the run's {stored['model']['name']}")
        elif wanted["model"]["labels"] != stored["model"]["labels"]:
            conflicts.append("the model's class names are not the run's")
        if wanted["annotations"] != stored["annotations"]:
            conflicts.append("the annotations are not the run's")
        if not conflicts:  # a new seed would otherwise be listed again for every method
            for method, options in wanted["methods"].items():
                conflicts += _method_conflict(method, options, stored["methods"].get(method, {}))
        if conflicts:
            raise InputError(
                f"These settings conflict with the run in {self.path}: {'; '.join(conflicts)}. "
                "Use the run's settings, or another --out."
            )
        metrics = list(dict.fromkeys(stored["metrics"] + wanted["metrics"]))
        methods = stored["methods"] | wanted["methods"]
        grown = {
            "methods": methods,
            "metrics": metrics,
            "settings": stored["settings"] | wanted["settings"],
        }
        return stored | grown | {"given": wanted["given"]}

    def join(self, wanted: Json) -> None:
        """Start the run, or extend it."""
        with self.locked():
            write_text(self._manifest, json.dumps(self.joined(wanted), indent=1))
            # Every write holds the lock, so any such file was left by a process that died.
            for leftover in (*self.path.glob(".*.partial"), *self.path.glob("records/.*.partial")):
                leftover.unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees this lock when its process dies, so it is never stale."""
        lock = FileLock(self.path / _LOCK)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            raise InputError(
                f"Can't write in {self.path}: {error.strerror}. Choose another --out."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def record_path(self, image: ImageId) -> Path:
        if isinstance(image, int):
            return self.path / "records" / f"{image:012d}.npz"
        digest = hashlib.sha256(ascii(image).encode()).hexdigest()[:16]
        return self.path / "records" / f"{slug(image)}-{digest}.npz"

    def read(self, image: ImageId, *, maps: bool) -> Record | None:
        path = self.record_path(image)
        return _read(path, maps) if path.exists() else None

    def records(self) -> Iterator[Record]:
        """Each record, without its maps."""
        for path in sorted(self.path.glob("records/[!.]*.npz")):
            yield _read(path, False)

    def add(self, record: Record) -> None:
        with self.locked():
            stored = self.read(record.image, maps=True)
            write_record(
                self.record_path(record.image), stored.merged(record) if stored else record
            )

    def forget_failures(self, keep: Container[ImageId]) -> None:
        """Drop records that hold only the failure of an image which the dataset no longer has."""
        with self.locked():
            for record in self.records():
                if record.detections is None and record.image not in keep:
                    self.record_path(record.image).unlink()

    def _check_unused(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        others = sorted(entry.name for entry in self.path.glob("[!.]*"))
        # Another process may have started the run since the first look.
        if others and not self._manifest.exists():
            raise InputError(
                f"{self.path} is not a run folder, and already holds {others[0]}. "
                "Give --out a new or empty folder."
            )


def _read(path: Path, maps: bool) -> Record:
    try:
        return read_record(path, maps=maps)
    except InputError as error:
        raise InputError(f"{error} Without that file, the run would do its image again.") from error


def _method_conflict(method: str, ours: Json, theirs: Json) -> list[str]:
    changed = [key for key, value in ours.items() if theirs.get(key, value) != value]
    if not changed:
        return []
    own = {key: ours[key] for key in changed if key != "auto"}
    if {"budget", "auto"} & set(changed):
        own |= (
            {"budget": "auto", "cap": ours["budget"]}
            if ours["auto"]
            else {"budget": ours["budget"]}
        )
    name = ours["method"] + "".join(f":{key}={value}" for key, value in own.items())
    key = changed[0]
    return [
        f"{method}'s {key} is {ours[key]!r} here and {theirs[key]!r} in the run "
        f"(to have both, add the method {name})"
    ]
