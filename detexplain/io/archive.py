"""The storage format: a versioned .npz of plain arrays and one JSON header, with no pickle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.errors import InputError
from detexplain.io.files import PathLike, atomic_write, read_text

Json = dict[str, Any]


def write_archive(path: PathLike, header: Json, arrays: Mapping[str, Any]) -> None:
    """Write a header and arrays atomically, as one compressed .npz file."""
    encoded = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez_compressed(file, header=encoded, **arrays)


def check_format(header: Any, path: PathLike, kind: str, version: int) -> None:
    """Raise InputError unless the header is of this `kind`, in a version from 1 to `version`."""
    if not isinstance(header, dict) or header.get("format") != f"detexplain {kind}":
        raise InputError(f"{path} is not a detexplain {kind}.")
    if header.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} has format version {header.get('version')}, and this release reads up to "
            f"{version}. Upgrade detexplain."
        )


@contextmanager
def read_archive(
    path: PathLike, kind: str, version: int
) -> Iterator[tuple[Json, Mapping[str, np.ndarray]]]:
    """Open an archive, and yield its header and its arrays, which are read on access."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(arrays["header"].tobytes())
            check_format(header, path, kind, version)
            yield header, arrays
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    except Exception as error:  # a flipped bit raises almost anything in zipfile, zlib or NumPy
        raise InputError(f"{path} is damaged, or is not a detexplain {kind}.") from error


def read_json(path: PathLike, kind: str, version: int, limit: int = 4 << 20) -> Json:
    """Read a JSON file in one of detexplain's own formats, and check its kind and version."""
    try:
        content = json.loads(read_text(path, kind, limit))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    check_format(content, path, kind, version)
    return content
