"""Reading the files that describe a YOLO dataset: its class names and each split's images.

An index file is a data.yaml or a Darknet .data file. It says where each split's images are.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data import formats
from detexplain.data.account import Account
from detexplain.data.folder import is_image, walk
from detexplain.data.splits import folder_split, path_split
from detexplain.io.files import like_typed, read_text, text_start
from detexplain.io.names import read_names
from detexplain.io.validation import read_yaml

_LIST_BYTES = 256 << 20
_COUNT_ONLY = 4  # the priority of a YAML file that gives the number of classes but no names
NAMES_FILES = ("classes.txt", "_classes.txt", "predefined_classes.txt", "labels.txt", "names.txt")


def _names_priority(path: Path) -> int | None:
    """Return a file's priority as a source of class names (0 is best), or None if it is not one."""
    name = path.name.lower()
    if name.startswith("."):
        return None
    if name.endswith((".yaml", ".yml")):
        start = text_start(path)
        if re.search(r"^names\s*:", start, re.MULTILINE):
            return 0 if path.stem.lower() == "data" else 1
        counts = re.search(r"^nc\s*:", start, re.MULTILINE) and "backbone" not in start
        return _COUNT_ONLY if counts else None
    if name.endswith((".names", ".labels")):
        return 2
    return 3 if name in NAMES_FILES and formats.kind_of(path) == formats.NAMES else None


def names_near(places: Iterable[Path]) -> list[Path]:
    """Return the names files in these folders, best first: by kind of file, and then by folder."""
    files = (path for place in dict.fromkeys(places) for path in sorted(place.iterdir()))
    ranked = []
    for path in files:
        priority = _names_priority(path)
        if priority is not None and path.is_file():
            ranked.append((priority, path))
    return [path for _, path in sorted(ranked, key=lambda pair: pair[0])]


def choose_names(candidates: list[Path], account: Account) -> Path:
    """Return the first of the ranked names files, and note any other that disagrees with it.

    Raise InputError if there is none, or if a file that disagrees has the same priority and folder.
    """
    if not candidates:
        raise InputError(
            f"Found no class names for the YOLO labels of {account.source}. Put a data.yaml, "
            "classes.txt or .names file in that folder or beside it."
        )
    best = candidates[0]
    names = read_names(best)
    for other in candidates[1:]:
        if _names_priority(other) == _COUNT_ONLY or read_names(other) == names:
            continue
        if (_names_priority(other), other.parent) == (_names_priority(best), best.parent):
            raise InputError(
                f"{best} and {other.name} may each name the classes of {account.source}. Give "
                "--annotations the right one."
            )
        account.readings.append(
            f"Class names are those of {best}, though {other} has others. To use that one, give "
            "it as --annotations."
        )
    return best


def darknet_options(path: Path) -> dict[str, str]:
    """Read the `key = value` lines of a Darknet .data file."""
    lines = (line.partition("=") for line in read_text(path, ".data file").split("\n"))
    return {key.strip(): value.partition(" #")[0].strip() for key, _, value in lines if value}


def located(name: str, bases: Iterable[Path]) -> Path | None:
    """Find the file or folder that an index file names, or return None.

    Index files keep the paths of the machine that wrote them, so ever shorter endings of the path
    are also tried under each of `bases`.

    This uses `os.path.exists`, which unlike pathlib returns False for a name that is too long or
    for a folder that may not be searched.
    """
    parts = name.strip().replace("\\", "/").split("/")
    bases = list(bases)
    path = Path(name)
    if path.is_absolute() and os.path.exists(path):  # noqa: PTH110
        is_nearby = any(path.is_relative_to(place.resolve()) for place in (Path(), *bases))
        return like_typed(path, bases[-1]) if is_nearby else path
    endings = ["/".join(parts[start:]) for start in range(len(parts)) if parts[start]]
    if name.lower().endswith(".txt") and len(parts) > 1 and parts[-2].startswith("split"):
        # The bare file name is not tried, because a list that a run wrote to its split folder must
        # not be confused with the dataset's old list of that name.
        endings.pop()
    paths = (base / ending for ending in endings for base in bases)
    return next((path for path in paths if os.path.exists(path)), None)  # noqa: PTH110


def declared_splits(index: Path) -> dict[str, list[Path | str]]:
    """Return each split's folders and list files. A path that is not found stays as text."""
    bases = [index.parent]
    if formats.kind_of(index) == formats.DARKNET:
        table: dict[str, str | list[str]] = dict(darknet_options(index))
    else:
        table = read_yaml(index, "dataset file")
        # Ultralytics starts from the working folder, or from its own folder of datasets.
        starts = [index.parent, Path(), index.parent / "datasets"]
        if root := located(str(table.get("path", "")), starts):
            bases.insert(0, root)
    stated = {
        split: list(map(str, value if isinstance(value, list) else [value]))
        for key, value in table.items()
        if (split := folder_split(key)) and value not in ("", "null", "~", [])
    }
    found = {text: located(text, bases) for texts in stated.values() for text in texts}

    def place(text: str) -> Path | str:
        """Return the path found for `text`, or `text` itself if none was found that fits.

        A match on only the end of the path is rejected if it leads to another split's images.
        """
        path = found[text]
        if path is None:
            return text
        parts = [part for part in re.split(r"[/\\]", text.strip()) if part not in ("", ".", "..")]
        if not path.is_dir() or list(path.parts[-len(parts) :]) == parts:
            return path
        named = path_split(parts[:-3:-1])
        if named and named != path_split(path.absolute().parts[:-3:-1]):
            return text
        others = (other for name, other in found.items() if other and name != text)
        return text if any(other.is_relative_to(path) for other in others) else path

    return {split: list(map(place, texts)) for split, texts in stated.items()}


def list_lines(path: Path) -> list[str]:
    """Return the stripped lines of a list file, without the blank ones."""
    return [
        line.strip() for line in read_text(path, "list", _LIST_BYTES).split("\n") if line.strip()
    ]


def listed_images(place: Path) -> list[Path | str]:
    """Return the files that a folder holds or a list names. A missing file stays as text."""
    if place.is_dir():
        return list(walk(place))
    if is_image(place.name):
        return [place]
    return [
        located(line, [place.parent, place.parent.parent]) or line for line in list_lines(place)
    ]


def mirrored(path: Path, old: str, new: str) -> Path:
    """Return the path with its last folder called `old` renamed to `new`.

    YOLO datasets keep their labels in a tree that mirrors the last folder called "images".
    """
    parts = list(path.absolute().parts)
    if old not in parts:
        return path
    parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return like_typed(Path(*parts), path)
