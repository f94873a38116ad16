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
from detexplain.io.video import is_video

_UNREAD_SUFFIXES = (".dng", ".jp2", ".jxl", ".pfm", ".exr", ".dcm", ".svg", ".psd", ".tga")
# Label Studio puts an upload id before a file's name. Roboflow appends the suffix and a hash.
_DECORATIONS = re.compile(r"^[0-9a-f]{8}(-|__)|(_[a-z]{3,4})?\.rf\.\w+$")


def walk(root: Path) -> Iterator[Path]:
    """Yield every file under `root`, except in hidden folders and except macOS metadata.

    Linked folders are followed, but each only once.
    """
    seen = {root.resolve()}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        subfolders[:] = [name for name in visible if Path(folder, name).resolve() not in seen]
        seen.update(Path(folder, name).resolve() for name in subfolders)
        parent = Path(folder)
        yield from (parent / name for name in sorted(names) if not name.startswith("._"))


def files_in(folder: Path) -> list[Path]:
    """Return the sorted entries of one folder, without macOS metadata files."""
    return [path for path in sorted(folder.iterdir()) if not path.name.startswith("._")]


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def stem_of(name: str) -> str:
    """Return a name without its image suffix. Any other suffix is kept."""
    return name.rpartition(".")[0] if is_image(name) else name


def _folded(name: str) -> str:
    """Return a name that is URL-decoded, Unicode-normalised and case-folded."""
    return unicodedata.normalize("NFC", unquote(name)).casefold()


def _undecorated(name: str) -> str:
    """Return a name's folded stem, with uniform separators and without labelling tools' ids."""
    return re.sub(r"[\s_-]+", "-", _DECORATIONS.sub("", stem_of(_folded(name))))


# Ways to normalise a file name for comparison, from the strictest to the loosest.
SPELLINGS: tuple[Callable[[str], str], ...] = (
    _folded,
    lambda name: stem_of(_folded(name)),
    _undecorated,
)


class ImageFolder:
    """A listing of the images under one folder.

    Names from label files are looked up in this listing, and are never joined onto a path.
    """

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self.root = root
        depth = len(root.parts)
        self.files: dict[str, Path] = {}  # by path under the root, with forward slashes
        self.unreadable: list[Path] = []
        for path in files:
            if is_image(path.name):
                self.files["/".join(path.parts[depth:])] = path
            elif path.name.lower().endswith(_UNREAD_SUFFIXES):
                self.unreadable.append(path)

    @classmethod
    def at(cls, root: Path) -> "ImageFolder":
        """List the images under `root`, which may also be a single image file."""
        if not root.exists():
            raise InputError(f"The image folder {root} doesn't exist. Check --images.")
        folder = cls(root, walk(root)) if root.is_dir() else cls(root.parent, [root])
        if not folder.files:
            if video := next(filter(is_video, walk(root) if root.is_dir() else [root]), None):
                raise InputError(
                    f"{video} is a video, and this needs photos. To see how a model does on "
                    "video, with no labels, use detexplain field."
                )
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
        """Return each image's id: its number if all files are numbered as in COCO, or its path."""
        stems = [path.stem for path in self.files.values()]
        numbers = [int(stem) for stem in stems if stem.isdecimal() and len(stem) < 19]
        ids: Iterable[int | str] = numbers if len(set(numbers)) == len(stems) else self.files
        return dict(zip(self.files, ids, strict=True))

    @cached_property
    def _by_spelling(self) -> list[dict[str, list[str]]]:
        """Return, for each of `SPELLINGS`, the images by their normalised file name."""
        tables: list[dict[str, list[str]]] = [defaultdict(list) for _ in SPELLINGS]
        for name, path in self.files.items():
            for table, spelling in zip(tables, SPELLINGS, strict=True):
                table[spelling(path.name)].append(name)
        return tables

    def namesakes(self, base: str) -> Iterator[list[str]]:
        """Yield, for each of `SPELLINGS`, the images whose file name matches `base`."""
        for table, spelling in zip(self._by_spelling, SPELLINGS, strict=True):
            yield table.get(spelling(base), [])

    def find(self, name: str) -> tuple[int, list[str]]:
        """Return how loose the best match for `name` is (0 is strictest), and the matching images.

        The best match is the file whose path equals the longest ending of `name`. If there is none,
        each of `SPELLINGS` is tried on the file name alone.
        """
        parts = name.strip().replace("\\", "/").split("/")
        for start in range(len(parts)):
            ending = "/".join(parts[start:])
            if ending in self.files:
                return 0, [ending]
        if re.search("(?i)%5C|%2F", parts[-1]):  # a whole path that is percent-encoded in a URL
            parts[-1:] = re.split("(?i)%5C|%2F", parts[-1])
            return self.find("/".join(map(unquote, parts)))
        for looseness, candidates in enumerate(self.namesakes(parts[-1])):
            if candidates:
                ending = "/" + "/".join(parts)
                same_ending = [candidate for candidate in candidates if candidate.endswith(ending)]
                return looseness, same_ending or candidates
        return len(SPELLINGS), []
