"""Findings as titled tables of text, for the terminal, Markdown and the page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from detexplain.io.archive import Json


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()  # sentences, shown as a list


def share(value: float | None, low: float | None = None, high: float | None = None) -> str:
    if value is None:
        return "-"
    return (
        f"{value:.0%}" if low is None else f"{value:.0%} [{100 * low:.0f}, {100 * (high or 0):.0f}]"
    )


def points(value: float | None, low: float | None = None, high: float | None = None) -> str:
    """A difference of two shares, in percentage points."""
    if value is None:
        return "-"
    text = f"{100 * value:+.1f}"
    return text if low is None else f"{text} [{100 * low:+.1f}, {100 * (high or 0):+.1f}]"


def interval_text(entry: Json, sign: str = "") -> str:
    if entry["mean"] is None:
        return "-"
    text = f"{entry['mean']:{sign}.3f}"
    return (
        text
        if entry["low"] is None
        else f"{text} [{entry['low']:{sign}.3f}, {entry['high']:{sign}.3f}]"
    )


def markdown(found: Sequence[Section]) -> str:
    lines = []
    for section in found:
        lines += [f"## {section.title}", "", _plain(section.text), ""]
        if section.lines:
            lines += [*(f"- {_plain(line)}" for line in section.lines), ""]
        if section.rows:
            rule = ["---"] * len(section.header)
            rows = (section.header, rule, *section.rows)
            lines += [*(f"| {' | '.join(map(_plain, row))} |" for row in rows), ""]
    return "\n".join(lines)


def _plain(text: str) -> str:
    """Users' text stays text. A bracket starts a link only where another mark follows its end."""
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"([\\`*_|$~]|(?<=\])[(\[:])", r"\\\1", text)
