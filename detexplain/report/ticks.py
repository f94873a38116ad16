"""The one store of the labels that a reader has ticked for review.

A tick holds no copy of its row. Lists of ticked labels are made from the run's current rows, so a
label that has been fixed leaves them.
"""

import json
import time
from pathlib import Path

from filelock import FileLock

from detexplain.io.archive import Json, read_json
from detexplain.io.files import digest, write_text

NAME = "ticked_labels.json"
_LOCK = ".ticks.lock"
_VERSION = 2


def tick_key(row: Json) -> str:
    """Return the key of a row of label_review.csv: its image, its kind and the model's box."""
    corners = [f"{float(row.get(name) or 0):.0f}" for name in ("x0", "y0", "x1", "y1")]
    return digest(ascii(str(row.get("image"))), row.get("kind"), *corners)[:16]


def read_ticks(folder: Path) -> dict[str, Json]:
    """Return whether each label is `ticked`, and `at` what time that was set, by its key."""
    path = folder / NAME
    if not path.is_file():
        return {}
    content = read_json(path, "ticks", _VERSION, 1 << 26)
    if content["version"] == 1:  # which stored each ticked row
        return {tick_key(row): {"ticked": True, "at": 0} for row in content["rows"].values()}
    return dict(content["ticks"])


def write_tick(folder: Path, key: str, is_ticked: bool) -> None:
    """Store that a label is ticked, or that its tick was taken off."""
    # Several servers may serve one run, so the file is read and written under one lock.
    with FileLock(folder / _LOCK):
        ticks = read_ticks(folder) | {key: {"ticked": is_ticked, "at": round(1000 * time.time())}}
        content = {"format": "detexplain ticks", "version": _VERSION, "ticks": ticks}
        write_text(folder / NAME, json.dumps(content, indent=1))
