"""The run folder: a manifest and one record per image, changed only under a lock."""

import hashlib
import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic

from filelock import FileLock

from detexplain.core.errors import InputError
from detexplain.data.dataset import ImageId
from detexplain.io.files import slug, write_text
from detexplain.runs import manifest as manifests
from detexplain.runs.manifest import Conflicts, Manifest
from detexplain.runs.record import FORMAT_VERSION, P, Record, read_record, write_record

_LOCK = ".lock"
# A record of an earlier version is never rewritten. Its extended form goes here, and is read first.
_EXTENDED = "extended"


class RunFolder(Generic[P]):
    def __init__(self, path: Path, payload: type[P]) -> None:
        self.path, self.payload = path, payload
        self._manifest = path / manifests.NAME

    def stored_manifest(self) -> Manifest | None:
        return manifests.read_manifest(self.path) if self._manifest.exists() else None

    def joined(self, wanted: Manifest, conflicts: Conflicts | None = None) -> Manifest:
        """The manifest once `wanted` is added. Refuses what would mix unlike results."""
        if not self._manifest.exists():
            self._check_unused()
        return manifests.joined(wanted, self.stored_manifest(), self.path, conflicts)

    def join(self, wanted: Manifest, conflicts: Conflicts | None = None) -> None:
        """Start the run, or extend it."""
        with self.locked():
            content = self.joined(wanted, conflicts).model_dump()
            write_text(self._manifest, json.dumps(content, indent=1))
            # Every write holds the lock, so any such file was left by a process that died.
            for leftover in self.path.glob("**/.*.partial"):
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

    def read(
        self, image: ImageId, *, maps: bool = False, pictures: bool = False
    ) -> Record[P] | None:
        path = self.record_path(image)
        return self._read(path, maps=maps, pictures=pictures) if path.exists() else None

    def records(self, strays: list[str] | None = None) -> Iterator[Record[P]]:
        """Each image's record, without maps or pictures. Copies are named in `strays` instead."""
        for path in sorted(self.path.glob("records/[!.]*.npz")):
            record = self._read(path, maps=False, pictures=False)
            if path == self.record_path(record.image):
                yield record
            elif strays is not None:
                strays.append(path.name)

    def add(self, record: Record[P]) -> None:
        with self.locked():
            path = self.record_path(record.image)
            stored = self.read(record.image, maps=True, pictures=True)
            extended = self.path / _EXTENDED / path.name
            if stored and (stored.version < FORMAT_VERSION or extended.exists()):
                path = extended
            elif not stored:
                extended.unlink(missing_ok=True)  # its record was removed, to do the image again
            write_record(path, stored.merged(record) if stored else record)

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

    def _read(self, path: Path, *, maps: bool, pictures: bool) -> Record[P]:
        extended = self.path / _EXTENDED / path.name
        try:
            source = extended if extended.exists() else path
            return read_record(source, self.payload, maps=maps, pictures=pictures)
        except InputError as error:
            raise InputError(
                f"{error} Without that file, the run would do its image again."
            ) from error
