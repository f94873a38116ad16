"""Recognising the names of dataset splits, and choosing a split."""

import re
from collections.abc import Iterable
from functools import lru_cache

from detexplain.core.errors import InputError
from detexplain.data.account import Account

_NAMES = {"val": "val", "valid": "val", "validation": "val", "test": "test", "train": "train"}
_NAMES |= {"testing": "test", "training": "train", "validate": "val", "trainval": "trainval"}
_FOLDER = re.compile(r"(?:obj_)?([a-z]+)(?:\d{4}|_data|_images|_labels)?")
_PREFERRED = ("val", "test", "trainval", "train")


def usual_name(name: str) -> str:
    """Return a split's standard name, such as "val" for "valid". Other names are unchanged."""
    return folder_split(name) or name


@lru_cache(maxsize=1024)
def folder_split(name: str) -> str | None:
    """Return the split that a folder name such as valid, val2017 or obj_valid_data stands for."""
    match = _FOLDER.fullmatch(name.casefold())
    return _NAMES.get(match[1]) if match else None


def path_split(folders: Iterable[str]) -> str | None:
    """Return the split of the first folder name that stands for one, or None."""
    return next(filter(None, map(folder_split, folders)), None)


def file_split(name: str) -> str | None:
    """Return the split in a file name such as instances_val2017.json or test_labels.csv."""
    return next(filter(None, map(_NAMES.get, re.findall("[a-z]+", name.casefold()))), None)


def choose_split(available: Iterable[str], asked: str | None, account: Account) -> str | None:
    """Return the split to use, or None if there are no splits, and record it in the account.

    The default is the split that a model is least likely to have trained on.
    """
    names = sorted(set(available))
    if asked is not None and usual_name(asked) not in names:
        choices = f"Choose from: {', '.join(names)}." if names else "Leave out --split."
        raise InputError(f"{account.source} has no split {asked!r} for these images. {choices}")
    preferred = (name for name in (*_PREFERRED, *names) if name in names)
    account.split = usual_name(asked) if asked else next(preferred, None)
    account.other_splits = [name for name in names if name != account.split]
    return account.split
