"""Stores the labels that a reader has ticked for review on a live page."""

import json
from pathlib import Path

from filelock import FileLock

from detexplain.io.archive import Json, read_json
from detexplain.io.files import write_text

_NAME = "ticked_labels.json"
_LOCK = ".ticks.lock"
_VERSION = 1


def read_ticks(folder: Path) -> Json:
    """Return each ticked label's row of label_review.csv, under the key that the page gave it."""
    path = folder / _NAME
    return dict(read_json(path, "ticks", _VERSION, 1 << 26)["rows"]) if path.is_file() else {}


def write_tick(folder: Path, key: str, row: Json | None) -> None:
    """Store one tick, or remove it if there is no row."""
    # Several servers may serve one run, so the file is read and written under one lock.
    with FileLock(folder / _LOCK):
        rows = {name: kept for name, kept in (read_ticks(folder) | {key: row}).items() if kept}
        content = {"format": "detexplain ticks", "version": _VERSION, "rows": rows}
        write_text(folder / _NAME, json.dumps(content, indent=1))
