"""The run folder: a manifest and one record per image, changed only under a lock."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Generic

from filelock import FileLock, Timeout

from detexplain.core.errors import InputError
from detexplain.data.dataset import ImageId
from detexplain.io.archive import Json
from detexplain.io.files import slug, write_text
from detexplain.runs import manifest as manifests
from detexplain.runs.manifest import Conflicts, Manifest
from detexplain.runs.record import FORMAT_VERSION, P, Record, read_record, write_record

_LOCK = ".lock"
_REPORT_LOCK = ".report.lock"
# A record in an earlier format is never rewritten. Its extended form goes in this subfolder, which
# is read first.
_EXTENDED = "extended"
# This subfolder keeps the records of removed or changed images, for reuse if the images come back.
OUTDATED = "outdated"


class RunFolder(Generic[P]):
    """Reads and writes a run folder whose records hold a study's results of type `payload`."""

    def __init__(self, path: Path, payload: type[P]) -> None:
        self.path = path
        self.payload = payload
        self._manifest = path / manifests.NAME
        self._joined_as: Manifest | None = None

    def stored_manifest(self) -> Manifest | None:
        """Return the folder's manifest, or None if no run has started there."""
        return manifests.read_manifest(self.path) if self._manifest.exists() else None

    def joined(self, wanted: Manifest, conflicts: Conflicts | None = None) -> Manifest:
        """Return the manifest that adding `wanted` would give, without writing anything.

        Settings that would mix incompatible results raise InputError. If the folder holds no result
        yet, `wanted` replaces the stored manifest instead.
        """
        if not self._manifest.exists():
            self._check_unused()
        stored = self.stored_manifest()
        try:
            return manifests.joined(wanted, stored, self.path, conflicts)
        except InputError:
            if self._holds_results():
                raise
            return manifests.joined(wanted, None, self.path, None)

    def join(self, wanted: Manifest, conflicts: Conflicts | None = None) -> None:
        """Start or extend the run by writing the manifest with `wanted` added."""
        with self.locked():
            content = self.joined(wanted, conflicts).model_dump()
            write_text(self._manifest, json.dumps(content, indent=1))
            self._joined_as = wanted
            # Every write holds one of the locks, so any such file was left by a process that died.
            with suppress(Timeout), FileLock(self.path / _REPORT_LOCK, timeout=0):
                for leftover in self.path.glob("**/.*.partial"):
                    leftover.unlink()

    def store_detail(self, name: str, value: Json | list[str]) -> None:
        """Store in the manifest a result that spans many images, and so fits in no record."""
        with self.locked():
            content = manifests.read_manifest(self.path).model_dump()
            content["details"][name] = value
            write_text(self._manifest, json.dumps(content, indent=1))

    def drop_details(self, names: Iterable[str]) -> None:
        """Remove results that `store_detail` stored."""
        with self.locked():
            content = manifests.read_manifest(self.path).model_dump()
            for name in names:
                content["details"].pop(name, None)
            write_text(self._manifest, json.dumps(content, indent=1))

    def locked(self) -> AbstractContextManager[None]:
        """Hold the lock under which the manifest and the records change."""
        return self._holding(_LOCK)

    def reporting(self) -> AbstractContextManager[None]:
        """Hold the lock under which the summary and the report are written.

        It is a lock of its own, so that a live page can store results while its report is written.
        """
        return self._holding(_REPORT_LOCK)

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        """Hold a lock. The operating system frees it when its process dies, so none is stale."""
        lock = FileLock(self.path / name)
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
        """Return an image's record, or None. Maps and pictures are loaded only on request."""
        path = self.record_path(image)
        return self.read_file(path, maps=maps, pictures=pictures) if path.exists() else None

    def read_file(self, path: Path, *, maps: bool = False, pictures: bool = False) -> Record[P]:
        """Read the record at `path`, or its extended form if there is one."""
        try:
            return read_record(self._newest(path), self.payload, maps=maps, pictures=pictures)
        except InputError as error:
            raise InputError(
                f"{error} Without that file, the run would do its image again."
            ) from error

    def records(self, strays: list[str] | None = None) -> Iterator[Record[P]]:
        """Yield each image's record, without maps or pictures.

        A file whose name does not match its image is a stray copy. It is skipped, and its name is
        appended to `strays`.
        """
        for path in sorted(self.path.glob("records/[!.]*.npz")):
            record = self.read_file(path)
            if path == self.record_path(record.image):
                yield record
            elif strays is not None:
                strays.append(path.name)

    def add(self, record: Record[P]) -> None:
        """Merge a record with what is already stored for its image, and write the result."""
        with self.locked():
            if self._joined_as and record.detections is not None:
                # Another command may take over a folder with no result, so recheck the settings.
                manifests.joined(self._joined_as, self.stored_manifest(), self.path, None)
                self._joined_as = None
            stored = self.read(record.image, maps=True, pictures=True)
            write_record(
                self.place_of(record.image, stored), stored.merged(record) if stored else record
            )

    # A caller that changes the folder through the methods below must hold the lock.

    def place_of(self, image: ImageId, stored: Record[P] | None) -> Path:
        """Return the path to write an image's record to, given its stored record."""
        path = self.record_path(image)
        extended = self.path / _EXTENDED / path.name
        if not stored:
            extended.unlink(missing_ok=True)  # the record was deleted to redo the image
        return (
            extended if stored and (stored.version < FORMAT_VERSION or extended.exists()) else path
        )

    def replace(self, record: Record[P]) -> None:
        """Overwrite an image's record without merging."""
        write_record(self.place_of(record.image, self.read(record.image)), record)

    def remove(self, image: ImageId) -> None:
        path = self.record_path(image)
        path.unlink(missing_ok=True)
        (self.path / _EXTENDED / path.name).unlink(missing_ok=True)

    def set_aside(self, record: Record[P]) -> None:
        """Move a record to the folder of outdated records."""
        path = self.outdated_path(record)
        path.parent.mkdir(exist_ok=True)
        self.file_of(record.image).replace(path)
        self.remove(record.image)

    def file_of(self, image: ImageId) -> Path:
        """Return the file that an image's record is read from."""
        return self._newest(self.record_path(image))

    def outdated_path(self, record: Record[P]) -> Path:
        """Return the path that a record has once it is set aside."""
        assert record.detections is not None
        boxes = hashlib.sha256(record.detections.to_rows().tobytes()).hexdigest()[:8]
        return (
            self.path / OUTDATED / f"{record.sha256}-{boxes}-{self.record_path(record.image).name}"
        )

    def outdated_files(self) -> list[Path]:
        """List the records that are set aside. Each name starts with its image's checksum."""
        return sorted(self.path.glob(f"{OUTDATED}/[!.]*.npz"))

    def _newest(self, path: Path) -> Path:
        """Return the path of a record's extended form if there is one, and otherwise `path`."""
        extended = self.path / _EXTENDED / path.name
        return extended if extended.exists() else path

    def _holds_results(self) -> bool:
        """Return whether any record, current or set aside, holds detections."""
        finished = (record.detections is not None for record in self.records())
        return bool(self.outdated_files()) or any(finished)

    def _check_unused(self) -> None:
        """Raise InputError if the path is a file, or a folder with files that are not a run's."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        others = sorted(entry.name for entry in self.path.glob("[!.]*"))
        # Another process may have started the run since the first look.
        if others and not self._manifest.exists():
            raise InputError(
                f"{self.path} is not a run folder, and already holds {others[0]}. "
                "Give --out a new or empty folder."
            )
