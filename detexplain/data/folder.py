"""Listing a dataset's files, and finding an image among them by any of its names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from detexplain.core.errors import InputError
from detexplain.io.files import like_typed
from detexplain.io.images import SUFFIXES

_UNREAD_SUFFIXES = (".dng", ".jp2", ".jxl", ".pfm", ".exr", ".dcm", ".svg", ".psd", ".tga")
# Label Studio puts an upload's id before a name, and Roboflow the suffix and a hash after it.
_DECORATIONS = re.compile(r"^[0-9a-f]{8}(-|__)|(_[a-z]{3,4})?\.rf\.\w+$")


def walk(root: Path) -> Iterator[Path]:
    """Every file but the systems' hidden ones. Linked folders are followed, each only once."""
    seen = {root.resolve()}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        subfolders[:] = [name for name in visible if Path(folder, name).resolve() not in seen]
        seen.update(Path(folder, name).resolve() for name in subfolders)
        parent = Path(folder)
        yield from (parent / name for name in sorted(names) if not name.startswith("._"))


def files_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not path.name.startswith("._")]


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def stem_of(name: str) -> str:
    return name.rpartition(".")[0] if is_image(name) else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", unquote(name)).casefold()


def _undecorated(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", _DECORATIONS.sub("", stem_of(_folded(name))))


# From the strictest way for two file names to be the same to the loosest.
SPELLINGS: tuple[Callable[[str], str], ...] = (
    _folded,
    lambda name: stem_of(_folded(name)),
    _undecorated,
)


class ImageFolder:
    """Names are looked up in a listing, never joined onto a path."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self.root, depth = root, len(root.parts)
        self.files: dict[str, Path] = {}  # by path under the root, with forward slashes
        self.unreadable: list[Path] = []
        for path in files:
            if is_image(path.name):
                self.files["/".join(path.parts[depth:])] = path
            elif path.name.lower().endswith(_UNREAD_SUFFIXES):
                self.unreadable.append(path)

    @classmethod
    def at(cls, root: Path) -> "ImageFolder":
        """`root` may be one image."""
        if not root.exists():
            raise InputError(f"The image folder {root} doesn't exist. Check --images.")
        folder = cls(root, walk(root)) if root.is_dir() else cls(root.parent, [root])
        if not folder.files:
            other = (
                f" that can be read, unlike {folder.unreadable[0].name}"
                if folder.unreadable
                else ""
            )
            raise InputError(f"The folder {root} holds no image{other}. Check --images.")
        return folder

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "ImageFolder":
        """Gather files from anywhere, under the deepest folder that holds them all."""
        absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
        root = Path(os.path.commonpath({path.parent for path in absolute}))
        shown_root = like_typed(root, paths[0])
        return cls(shown_root, (shown_root.joinpath(*p.parts[len(root.parts) :]) for p in absolute))

    @cached_property
    def ids(self) -> dict[str, int | str]:
        """Numbers where the files are numbered, as COCO's are, or else their paths."""
        stems = [path.stem for path in self.files.values()]
        numbers = [int(stem) for stem in stems if stem.isdecimal() and len(stem) < 19]
        ids: Iterable[int | str] = numbers if len(set(numbers)) == len(stems) else self.files
        return dict(zip(self.files, ids, strict=True))

    @cached_property
    def _by_spelling(self) -> list[dict[str, list[str]]]:
        tables: list[dict[str, list[str]]] = [defaultdict(list) for _ in SPELLINGS]
        for name, path in self.files.items():
            for table, spelling in zip(tables, SPELLINGS, strict=True):
                table[spelling(path.name)].append(name)
        return tables

    def namesakes(self, base: str) -> Iterator[list[str]]:
        """For each of `SPELLINGS`, the images whose file name is `base` when so spelt."""
        for table, spelling in zip(self._by_spelling, SPELLINGS, strict=True):
            yield table.get(spelling(base), [])

    def find(self, name: str) -> tuple[int, list[str]]:
        """How loose the best match is, from 0, and the images that match so.

        The best is the file with the longest matching end of `name`.
        """
        parts = name.strip().replace("\\", "/").split("/")
        for start in range(len(parts)):
            if (ending := "/".join(parts[start:])) in self.files:
                return 0, [ending]
        if re.search("(?i)%5C|%2F", parts[-1]):  # a whole path inside an address
            parts[-1:] = re.split("(?i)%5C|%2F", parts[-1])
            return self.find("/".join(map(unquote, parts)))
        for looseness, candidates in enumerate(self.namesakes(parts[-1])):
            if candidates:
                ending = "/" + "/".join(parts)
                return looseness, [
                    candidate for candidate in candidates if candidate.endswith(ending)
                ] or candidates
        return len(SPELLINGS), []
