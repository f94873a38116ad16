"""COCO's class names, and matching class names across spellings."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from detexplain.core.errors import InputError, suggest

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
_UNUSED_IDS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
# Darknet's other spellings differ from COCO's by a space alone.
_SYNONYMS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


def label_key(name: str) -> str:
    """Normalise a class name by removing case, separators and Darknet's spelling variants."""
    key = re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
    return _SYNONYMS.get(key, key)


def match_label(name: str, labels: Sequence[str]) -> int | None:
    """Return the index of the label that matches `name` in any spelling, or None."""
    if name in labels:
        return labels.index(name)
    key = label_key(name)
    whole, parts = _label_lookups(tuple(labels))
    return whole.get(key, parts.get(key))


@lru_cache(maxsize=4)
def _label_lookups(labels: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    """Return two lookups of class index: by normalised name, and by normalised synonym.

    Synonyms are the comma-separated parts of names like "tabby, tabby cat". If several classes
    share a key, the first class wins.
    """
    numbered = list(enumerate(labels))[::-1]
    parts = {label_key(part): index for index, label in numbered for part in label.split(",")}
    return {label_key(label): index for index, label in numbered}, parts


def find_label(name: str, labels: Sequence[str]) -> int:
    """Return the index of the label that matches `name`, or raise InputError."""
    index = match_label(name, labels)
    if index is None:
        raise InputError(f"The model has no class {name!r}. {suggest(name, labels[:100])}")
    return index


def coco_slots() -> tuple[str, ...]:
    """Return COCO's names by category id, 0 to 90. An unused id is named by its number."""
    names = iter(COCO_LABELS)
    return tuple(str(number) if number in _UNUSED_IDS else next(names) for number in range(91))
