"""Writing the image lists of a split without near-duplicates, which users then train with.

A `data.yaml` may name these lists, so a later run never deletes them, and keeps a copy of any list
that it replaces.
"""

import hashlib
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from pydantic import BaseModel

from detexplain.core.errors import notify
from detexplain.io.files import atomic_write, encodable, read_bytes

_FOLDER = "split"
_NAMES = ("train.txt", "val.txt")
_MAX_BYTES = 1 << 30


class SplitLists(BaseModel):
    """Where the lists are, and the images that they could not name."""

    folder: str = _FOLDER  # in the run folder
    unlisted: list[str] = []


def write_split_lists(
    run: Path, training: Sequence[Path], validation: Sequence[Path], in_use: Sequence[Path]
) -> SplitLists:
    """Write both lists, but never over a list that the dataset itself is read from (`in_use`)."""
    used = {path.resolve().parent for path in in_use}
    folders = (_FOLDER if number == 1 else f"{_FOLDER}-{number}" for number in count(1))
    folder = next(name for name in folders if (run / name).resolve() not in used)
    contents, unlisted = [], []
    for paths in (training, validation):
        lines = list(dict.fromkeys(str(path.absolute()) for path in paths))
        contents.append("".join(f"{line}\n" for line in lines if _can_be_listed(line)).encode())
        unlisted += [ascii(Path(line).name) for line in lines if not _can_be_listed(line)]
    _replace_keeping_a_copy(run / folder, dict(zip(_NAMES, contents, strict=True)))
    return SplitLists(folder=folder, unlisted=unlisted)


def _can_be_listed(path: str) -> bool:
    """Return whether a path fits on one line of UTF-8, which is how trainers read a list."""
    return encodable(path) == path and len(path.splitlines()) == 1


def _replace_keeping_a_copy(folder: Path, contents: dict[str, bytes]) -> None:
    """Write the lists. If existing lists differ, first copy them to a subfolder and say so."""
    earlier = {
        name: read_bytes(folder / name, "list", _MAX_BYTES)
        for name in contents
        if (folder / name).is_file()
    }
    if any(content != contents[name] for name, content in earlier.items()):
        copies = folder / f"earlier-{hashlib.sha256(repr(earlier).encode()).hexdigest()[:8]}"
        _write(copies, earlier)
        notify(
            f"The lists in {folder} follow the data as it is now. The last ones are in {copies}."
        )
    _write(folder, {name: text for name, text in contents.items() if earlier.get(name) != text})


def _write(folder: Path, contents: dict[str, bytes]) -> None:
    for name, content in contents.items():
        with atomic_write(folder / name) as file:
            file.write(content)
