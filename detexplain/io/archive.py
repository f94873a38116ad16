"""The stored container: a versioned .npz of plain arrays and one JSON header. No pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.errors import InputError
from detexplain.io.files import PathLike, atomic_write

Json = dict[str, Any]


def write_archive(path: PathLike, header: Json, arrays: Mapping[str, Any]) -> None:
    encoded = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez_compressed(file, header=encoded, **arrays)


def check_format(header: Any, path: PathLike, kind: str, version: int) -> None:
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
    """The header, and the arrays, which are read as they are asked for."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(arrays["header"].tobytes())
            check_format(header, path, kind, version)
            yield header, arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror or error}.") from error
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not a detexplain {kind}.") from error
