"""Findings as titled tables of text, for the terminal, Markdown and the page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from detexplain.findings.finding import Finding, Picture
from detexplain.stats.bootstrap import Interval

FINDINGS, DATA = "Findings", "Data"


class Cell(str):
    """A table's text, to which the page adds a bar, or a link to the boxes that it counts."""

    boxes: Mapping[str, str] | None  # the gallery's filters
    bar: float | None  # from 0 to 1, or from -1 for a change

    def __new__(
        cls, text: str, boxes: Mapping[str, str] | None = None, bar: float | None = None
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.boxes, cell.bar = boxes, bar
        return cell


def count(number: int, boxes: Mapping[str, str], bar: float | None = None) -> Cell:
    return Cell(f"{number:,}", boxes if number else None, bar)


@dataclass(frozen=True)
class Chart:
    """Lines over one axis. Both axes run from 0 to 1."""

    title: str
    axis: str
    x: Sequence[float]
    lines: Mapping[str, Sequence[float | None]]
    marks: Mapping[str, float] = field(default_factory=dict)  # places on the axis, by name
    ticks: Mapping[float, str] | None = None  # in place of the axis's own


@dataclass(frozen=True)
class KeyFigure:
    name: str
    value: str
    interval: str  # or nothing
    meaning: str


@dataclass(frozen=True)
class Heading:
    """What a page is of, and its main figures."""

    title: str
    facts: Mapping[str, str] = field(default_factory=dict)
    figures: Sequence[KeyFigure] = ()
    command: str | None = None  # that made the run


@dataclass(frozen=True)
class Panel:
    """A chart beside its pictures."""

    title: str
    chart: Chart
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()  # sentences, shown as a list
    charts: Sequence[Chart] = ()  # on the page only
    panels: Sequence[Panel] = ()  # likewise
    findings: Sequence[Finding] = ()  # which the page shows as cards, in place of `lines`
    tab: str = FINDINGS  # of the page
    is_matrix: bool = False  # its cells are shaded by their bars, under a header that is turned
    page_text: str | None = None  # in place of `text`, where the page's heading says the rest
    in_terminal: bool = True

    @property
    def is_empty(self) -> bool:
        return not (self.rows or self.lines or self.charts or self.panels)

    def shortened(self, most: int = 12) -> "Section":
        """For the terminal, with any cut stated."""
        if len(self.rows) <= most:
            return self
        text = f"{self.text} The first {most} of {len(self.rows):,}; the report has more."
        return replace(self, text=text.strip(), rows=self.rows[:most])


def share(value: float | None, low: float | None = None, high: float | None = None) -> str:
    if value is None:
        return "-"
    return (
        f"{value:.0%}" if low is None else f"{value:.0%} [{100 * low:.0f}, {100 * (high or 0):.0f}]"
    )


def score(figure: Interval) -> str:
    """Write an AP in points, with its interval."""
    text = f"{100 * (figure.mean or 0):.1f}"
    if figure.low is None or figure.high is None:
        return text
    return f"{text} [{100 * figure.low:.1f}, {100 * figure.high:.1f}]"


def points(value: float | None, low: float | None = None, high: float | None = None) -> str:
    """A difference of two shares, in percentage points."""
    if value is None:
        return "-"
    text = f"{100 * value:+.1f}"
    return text if low is None else f"{text} [{100 * low:+.1f}, {100 * (high or 0):+.1f}]"


def change_text(change: Interval) -> str:
    """Write a change in percentage points, with its interval."""
    return points(change.mean, change.low, change.high)


def interval_text(figure: Interval, sign: str = "") -> str:
    """Write a metric to three decimals, with its interval."""
    if figure.mean is None:
        return "-"
    text = f"{figure.mean:{sign}.3f}"
    if figure.low is None:
        return text
    return f"{text} [{figure.low:{sign}.3f}, {figure.high:{sign}.3f}]"


def markdown(sections: Sequence[Section]) -> str:
    lines = []
    for section in sections:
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
