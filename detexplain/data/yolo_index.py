"""The files that describe a YOLO dataset: its class names, and the images of each split."""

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
NAMES_FILES = ("classes.txt", "_classes.txt", "predefined_classes.txt", "labels.txt", "names.txt")


def _rank(path: Path) -> int | None:
    """A file's place in the order of names files, if it is one."""
    name = path.name.lower()
    if name.startswith("."):
        return None
    if name.endswith((".yaml", ".yml")):
        start = text_start(path)
        if re.search(r"^names\s*:", start, re.MULTILINE):
            return 0 if path.stem.lower() == "data" else 1
        counts = re.search(r"^nc\s*:", start, re.MULTILINE) and "backbone" not in start
        return 4 if counts else None
    if name.endswith((".names", ".labels")):
        return 2
    return 3 if name in NAMES_FILES and formats.kind_of(path) == formats.NAMES else None


def names_near(places: Iterable[Path]) -> list[Path]:
    """Names files in those folders, the one to trust first: by its kind, and then by its place."""
    files = (path for place in dict.fromkeys(places) for path in sorted(place.iterdir()))
    ranked = [
        (rank, path) for path in files if (rank := _rank(path)) is not None and path.is_file()
    ]
    return [path for _, path in sorted(ranked, key=lambda pair: pair[0])]


def choose_names(candidates: list[Path], account: Account) -> Path:
    if not candidates:
        raise InputError(
            f"Found no class names for the YOLO labels of {account.source}. Put a data.yaml, "
            "classes.txt or .names file in that folder or beside it."
        )
    best, names = candidates[0], read_names(candidates[0])
    for other in (
        path for path in candidates[1:] if _rank(path) != 4 and read_names(path) != names
    ):
        if (_rank(other), other.parent) == (_rank(best), best.parent):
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
    lines = (line.partition("=") for line in read_text(path, ".data file").split("\n"))
    return {key.strip(): value.partition(" #")[0].strip() for key, _, value in lines if value}


def located(name: str, bases: Iterable[Path]) -> Path | None:
    """Index files keep the paths of the machine that wrote them, so their ends are tried too.

    Unlike pathlib, os.path takes a name that is too long or may not be searched for one not there.
    """
    parts = name.strip().replace("\\", "/").split("/")
    bases = list(bases)
    path = Path(name)
    if path.is_absolute() and os.path.exists(path):  # noqa: PTH110
        is_nearby = any(path.is_relative_to(place.resolve()) for place in (Path(), *bases))
        return like_typed(path, bases[-1]) if is_nearby else path
    endings = ["/".join(parts[start:]) for start in range(len(parts)) if parts[start]]
    if name.lower().endswith(".txt") and len(parts) > 1 and parts[-2].startswith("split"):
        endings.pop()  # a run's own list is not to be confused with the dataset's old one
    paths = (base / ending for ending in endings for base in bases)
    return next((path for path in paths if os.path.exists(path)), None)  # noqa: PTH110


def declared_splits(index: Path) -> dict[str, list[Path | str]]:
    """Each split's folders and list files, or the text of any that is not there."""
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
        """A path's end may not stand for it where that leads to the images of another split."""
        if (path := found[text]) is None:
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
    return [
        line.strip() for line in read_text(path, "list", _LIST_BYTES).split("\n") if line.strip()
    ]


def listed_images(place: Path) -> list[Path | str]:
    """Of a folder or a list file. A line whose file is not there stays text."""
    if place.is_dir():
        return list(walk(place))
    if is_image(place.name):
        return [place]
    return [
        located(line, [place.parent, place.parent.parent]) or line for line in list_lines(place)
    ]


def mirrored(path: Path, old: str, new: str) -> Path:
    """The usual tree keeps labels where the last folder called images is."""
    parts = list(path.absolute().parts)
    if old not in parts:
        return path
    parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return like_typed(Path(*parts), path)
