"""Class names: COCO's, names files, and matching across spellings."""

import os
import re
import unicodedata
from collections.abc import Sequence

from detexplain.core.errors import InputError, notify, suggest
from detexplain.core.files import PathLike, read_text

Names = PathLike | Sequence[str]

_COCO = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
    "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,"
    "bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,"
    "oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
COCO_LABELS = tuple(_COCO.split(","))
# Darknet's other spellings differ from COCO's by a space alone.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


def label_key(name: str) -> str:
    """What is left of a name without its case, separators and Darknet's spellings."""
    key = re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
    return _SYNONYMS.get(key, key)


def match_label(name: str, labels: Sequence[str]) -> int | None:
    if name in labels:
        return labels.index(name)
    key = label_key(name)
    return next((i for i, label in enumerate(labels) if label_key(label) == key), None)


def find_label(name: str, labels: Sequence[str]) -> int:
    index = match_label(name, labels)
    if index is None:
        raise InputError(f"The model has no class {name!r}. {suggest(name, labels[:100])}")
    return index


def read_names(path: PathLike) -> tuple[str, ...]:
    """One name a line. Blank lines at the end are ignored."""
    lines = [line.strip() for line in read_text(path, "names file").rstrip().split("\n")]
    if "" in lines:
        raise InputError(
            f"Line {lines.index('') + 1} of the names file {path} is blank. "
            "Give one class name a line, in the model's order."
        )
    return tuple(lines)


def resolve_labels(names: Names | None, count: int) -> tuple[str, ...]:
    """The labels of a model with `count` classes."""
    if names is None:
        if count == len(COCO_LABELS):
            notify("No class names found, so COCO's 80 are assumed. Give others with --names.")
            return COCO_LABELS
        return tuple(map(str, range(count)))
    if isinstance(names, str | os.PathLike):
        labels, source = read_names(names), f"The names file {os.fspath(names)}"
    else:
        labels, source = tuple(map(str, names)), "The list of names"
    if len(labels) != count:
        raise InputError(
            f"{source} has {len(labels)} names, but the model has {count} classes. "
            "Give the model's own names with --names."
        )
    return labels
