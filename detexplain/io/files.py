"""Reading files, writing them atomically, and making users' text safe for paths and terminals."""

import codecs
import errno
import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from detexplain.core.errors import InputError

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, what: str, limit: int) -> bytes:
    """Read a file of at most `limit` bytes. `what` names the file's role in error messages."""
    path = Path(path)
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(
                f"The {what} {path} holds {size:,} bytes, over the limit of {limit:,}. "
                "Check that it is the right file."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't read the {what} {path}: {error.strerror}.") from error


def read_text(path: PathLike, what: str, limit: int = 4 << 20) -> str:
    """Read UTF-8 text, or UTF-16 with a byte order mark, and turn all line ends into newlines."""
    data = read_bytes(path, what, limit)
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"The {what} {path} is not UTF-8 text. Check that it is the right file, "
            "and save it as UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_start(path: PathLike, size: int = 1 << 16) -> str:
    """Return the start of a file as text, to detect its format. The file may be huge or binary."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(size)
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    return data.decode(_encoding(data), "replace").lstrip().replace("\r", "\n")


def _encoding(data: bytes) -> str:
    return "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only once it is complete and flushed to disk."""
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Can't write {path}: {cause}. {_write_advice(error, path)}") from error


def _write_advice(error: OSError, path: Path) -> str:
    """Return what the user can do about the error of a failed write."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Free some space or choose another place."
    if isinstance(error, PermissionError) and os.path.isfile(path):  # noqa: PTH113
        return (
            "If it is open in another program, such as Excel, close it and run the same command "
            "again. Otherwise make the file and its folder writable."
        )
    return "Choose a folder that you can write in."


def write_text(path: PathLike, text: str) -> None:
    """Write text atomically as UTF-8, with escapes for any characters that can't be encoded."""
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def sha256(path: PathLike) -> str:
    """Return the SHA-256 hex digest of a file's content."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: object) -> str:
    """Return the SHA-256 hex digest of the parts, joined as text."""
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()


def slug(text: str) -> str:
    """Return a short form of `text` that is safe to use as part of a file name."""
    return re.sub(r"\W+", "-", text).strip("-")[:32] or "unnamed"


def encodable(text: str) -> str:
    """Return text that UTF-8 can encode, by escaping the bytes of non-UTF-8 file names."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Escape control characters, so that a label or a file name can't control the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def like_typed(path: Path, typed: Path) -> Path:
    """Return `path` as a relative path if `typed`, the path that the user gave, is relative.

    Report pages get forwarded, and an absolute path would show their readers the user's name and
    folders.
    """
    try:
        return path if typed.is_absolute() else Path(os.path.relpath(path))
    except ValueError:  # on Windows, a path on another drive has no relative form
        return path
