"""Finding image files under a folder, and never outside it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from detexplain.core.errors import InputError

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".ppm",
    ".pgm",
)


def _walk(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder's files. Linked folders are followed, each only once."""
    seen = {root.resolve()}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        visible = sorted(name for name in subfolders if not name.startswith("."))
        subfolders[:] = [name for name in visible if Path(folder, name).resolve() not in seen]
        seen.update(Path(folder, name).resolve() for name in subfolders)
        yield folder, names


class ImageFolder:
    """Names are looked up in a listing, never joined onto a path. `root` may be one image."""

    def __init__(self, root: Path) -> None:
        if not root.exists():
            raise InputError(f"The image folder {root} doesn't exist. Check --images.")
        self.root = root if root.is_dir() else root.parent
        self.files: dict[str, Path] = {}  # by path under the root, with forward slashes
        self._by_base: dict[str, list[str]] = defaultdict(list)
        listing = _walk(root) if root.is_dir() else [(str(self.root), [root.name])]
        for folder, names in listing:
            prefix = Path(folder).relative_to(self.root).parts
            for name in sorted(names):
                if name.lower().endswith(SUFFIXES) and not name.startswith("._"):
                    relative = "/".join((*prefix, name))
                    self.files[relative] = Path(folder, name)
                    self._by_base[name.casefold()].append(relative)
        if not self.files:
            raise InputError(f"The folder {root} holds no image. Check --images.")

    def ids(self) -> Sequence[int | str]:
        """Numbers where the files are numbered, as COCO's are, or else their paths."""
        stems = [path.stem for path in self.files.values()]
        numbers = [int(stem) for stem in stems if stem.isdecimal() and len(stem) < 19]
        return numbers if len(set(numbers)) == len(stems) else list(self.files)

    def find(self, name: str) -> Path | None:
        """The file with the longest matching end of `name`, or the only one with its base name."""
        parts = name.strip().replace("\\", "/").split("/")
        for start in range(len(parts)):
            if path := self.files.get("/".join(parts[start:])):
                return path
        found = self._by_base.get(parts[-1].casefold(), [])
        if len(found) > 1:
            raise InputError(
                f"The dataset's {name!r} could be {found[0]} or {found[1]} under {self.root}. "
                "Point --images at the one folder that is meant."
            )
        return self.files[found[0]] if found else None
