"""Class names: COCO's, and matching them across spellings."""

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
    """What is left of a name without its case, separators and Darknet's spellings."""
    key = re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
    return _SYNONYMS.get(key, key)


def match_label(name: str, labels: Sequence[str]) -> int | None:
    if name in labels:
        return labels.index(name)
    key = label_key(name)
    whole, parts = _keys(tuple(labels))
    return whole.get(key, parts.get(key))


@lru_cache(maxsize=4)
def _keys(labels: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    """The first class of each name, and of each synonym in names like "tabby, tabby cat"."""
    numbered = list(enumerate(labels))[::-1]
    parts = {label_key(part): index for index, label in numbered for part in label.split(",")}
    return {label_key(label): index for index, label in numbered}, parts


def find_label(name: str, labels: Sequence[str]) -> int:
    index = match_label(name, labels)
    if index is None:
        raise InputError(f"The model has no class {name!r}. {suggest(name, labels[:100])}")
    return index


def coco_slots() -> tuple[str, ...]:
    """COCO's names by category id, 0 to 90. An id that is not in use keeps its number."""
    names = iter(COCO_LABELS)
    return tuple(str(number) if number in _UNUSED_IDS else next(names) for number in range(91))
