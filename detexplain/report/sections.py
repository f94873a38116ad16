"""The building blocks of a report, and the formatting of its numbers and its Markdown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from detexplain.findings.finding import Finding, Picture
from detexplain.stats.bootstrap import Interval

FINDINGS, DATA = "Findings", "Data"


class Cell(str):
    """The text of a table cell. The page may add a bar, or a link to the boxes that it counts."""

    boxes: Mapping[str, str] | None  # the gallery filters that the cell links to
    bar: float | None  # the bar's length: from 0 to 1, or from -1 to 1 for a change

    def __new__(
        cls, text: str, boxes: Mapping[str, str] | None = None, bar: float | None = None
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.boxes = boxes
        cell.bar = bar
        return cell


def count(number: int, boxes: Mapping[str, str], bar: float | None = None) -> Cell:
    """Return a cell with a count, which links to the counted boxes unless there are none."""
    return Cell(f"{number:,}", boxes if number else None, bar)


@dataclass(frozen=True)
class Chart:
    """A line chart whose lines share their x values. Both axes run from 0 to 1."""

    title: str
    axis: str
    x: Sequence[float]
    lines: Mapping[str, Sequence[float | None]]
    marks: Mapping[str, float] = field(default_factory=dict)  # named positions on the x axis
    ticks: Mapping[float, str] | None = None  # labels that replace the x axis's default ones


@dataclass(frozen=True)
class KeyFigure:
    """A headline number of a report, with its interval and a short definition."""

    name: str
    value: str
    interval: str  # empty if there is none
    meaning: str


@dataclass(frozen=True)
class Heading:
    """The top of a report: its title, its model and data, and its key figures."""

    title: str
    facts: Mapping[str, str] = field(default_factory=dict)
    figures: Sequence[KeyFigure] = ()
    command: str | None = None  # the command that made the run


@dataclass(frozen=True)
class Panel:
    """A chart beside its pictures."""

    title: str
    chart: Chart
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Section:
    """One titled part of a report, with text and any table, list, charts or findings."""

    title: str
    text: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()  # sentences, shown as a list
    charts: Sequence[Chart] = ()  # on the page only
    panels: Sequence[Panel] = ()  # on the page only
    pictures: Sequence[Picture] = ()  # on the page only
    command: str | None = None  # on the page only
    findings: Sequence[Finding] = ()  # the page shows these as cards, in place of `lines`
    boxes: Mapping[str, str] | None = None  # the filters of boxes that the page shows under `text`
    tab: str = FINDINGS  # the page's tab that holds the section
    is_matrix: bool = False  # shade the cells by their bars, and rotate the header
    page_text: str | None = None  # replaces `text` on the page, whose heading says the rest
    in_terminal: bool = True

    @property
    def is_empty(self) -> bool:
        return not (self.rows or self.lines or self.charts or self.panels)

    def shortened(self, most: int = 12) -> "Section":
        """Return the section with at most `most` rows, saying in its text if any were cut."""
        if len(self.rows) <= most:
            return self
        text = f"{self.text} The first {most} of {len(self.rows):,}; the report has more."
        return replace(self, text=text.strip(), rows=self.rows[:most])


def share(value: float | None, low: float | None = None, high: float | None = None) -> str:
    """Format a fraction as a percentage, with its interval if there is one."""
    if value is None:
        return "-"
    return (
        f"{value:.0%}" if low is None else f"{value:.0%} [{100 * low:.0f}, {100 * (high or 0):.0f}]"
    )


def score(figure: Interval) -> str:
    """Format an AP in points from 0 to 100, with its interval."""
    text = f"{100 * (figure.mean or 0):.1f}"
    if figure.low is None or figure.high is None:
        return text
    return f"{text} [{100 * figure.low:.1f}, {100 * figure.high:.1f}]"


def points(value: float | None, low: float | None = None, high: float | None = None) -> str:
    """Format a difference of two fractions in signed percentage points, with any interval."""
    if value is None:
        return "-"
    text = f"{100 * value:+.1f}"
    return text if low is None else f"{text} [{100 * low:+.1f}, {100 * (high or 0):+.1f}]"


def change_text(change: Interval) -> str:
    """Format a change in percentage points, with its interval."""
    return points(change.mean, change.low, change.high)


def interval_text(figure: Interval, sign: str = "") -> str:
    """Format a metric to three decimals, with its interval."""
    if figure.mean is None:
        return "-"
    text = f"{figure.mean:{sign}.3f}"
    if figure.low is None:
        return text
    return f"{text} [{figure.low:{sign}.3f}, {figure.high:{sign}.3f}]"


def markdown(sections: Sequence[Section]) -> str:
    """Render the sections' text, lists and tables as Markdown."""
    lines = []
    for section in sections:
        lines += [f"## {section.title}", "", _escape_markdown(section.text), ""]
        if section.lines:
            lines += [*(f"- {_escape_markdown(line)}" for line in section.lines), ""]
        if section.rows:
            rule = ["---"] * len(section.header)
            rows = (section.header, rule, *section.rows)
            lines += [*(f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows), ""]
    return "\n".join(lines)


def _escape_markdown(text: str) -> str:
    """Escape text so that Markdown shows it literally.

    Square brackets make a link only when "(", "[" or ":" follows the closing one, so only that
    following character is escaped.
    """
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"([\\`*_|$~]|(?<=\])[(\[:])", r"\\\1", text)
