"""Results on standard output and all else on standard error, always as plain text."""

import json
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from detexplain.io.files import printable


def _write(text: str, stream: TextIO) -> None:
    text = printable(text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def show(text: str) -> None:
    _write(text, sys.stdout)


def say(text: str) -> None:
    _write(text, sys.stderr)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Lines are never wrapped or cut, so that paths can be copied and output can be searched."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        show("  ".join(map(str.ljust, row, widths)).rstrip())


def box_text(xyxy: Sequence[float]) -> str:
    """In the form that --box takes."""
    return ",".join(str(round(value)) for value in xyxy)
