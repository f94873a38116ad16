"""The labels that a reader has ticked on a live page, which the run keeps."""

import json
from pathlib import Path

from detexplain.io.archive import Json, read_json
from detexplain.io.files import write_text

_NAME, _VERSION = "ticked_labels.json", 1


def read_ticks(folder: Path) -> Json:
    """Each one's row of label_review.csv, by a key that the page makes."""
    path = folder / _NAME
    return dict(read_json(path, "ticks", _VERSION, 1 << 26)["rows"]) if path.is_file() else {}


def write_tick(folder: Path, key: str, row: Json | None) -> None:
    """With no row, the tick is removed."""
    rows = {name: kept for name, kept in (read_ticks(folder) | {key: row}).items() if kept}
    content = {"format": "detexplain ticks", "version": _VERSION, "rows": rows}
    write_text(folder / _NAME, json.dumps(content, indent=1))
