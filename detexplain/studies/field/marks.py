"""The marks that a user gives to tracks on the live page, and the precision that they show."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict

from detexplain.data.account import counted
from detexplain.data.load import image_seed
from detexplain.io.archive import read_json
from detexplain.io.files import write_text
from detexplain.io.validation import validate
from detexplain.stats.bootstrap import wilson
from detexplain.studies.field.tracks import Track

NAME = "marks.json"
SAMPLE = 30  # tracks in the random sample that the page offers for marking
_LEAST_SAMPLE = 5
_VERSION = 1


class TrackMark(BaseModel):
    """A user's verdict on one track."""

    model_config = ConfigDict(extra="forbid")

    verdict: Literal["right", "another class", "no object"]
    label: str | None = None  # the true class, if it is another and the user named it


class _MarksFile(BaseModel):
    marks: dict[str, TrackMark]


def read_marks(folder: Path) -> dict[str, TrackMark]:
    """Return the stored marks, by the key of each track."""
    path = folder / NAME
    return (
        validate(_MarksFile, read_json(path, "marks", _VERSION, 1 << 26), path).marks
        if path.is_file()
        else {}
    )


def write_mark(folder: Path, key: str, mark: TrackMark | None) -> None:
    """Store one track's mark, or remove it."""
    with FileLock(folder / ".marks.lock"):  # several pages may show one run
        marks = {
            name: kept.model_dump()
            for name, kept in (read_marks(folder) | {key: mark}).items()
            if kept
        }
        content = {"format": "detexplain marks", "version": _VERSION, "marks": marks}
        write_text(folder / NAME, json.dumps(content, indent=1))


def in_random_order(tracks: Sequence[Track], seed: int) -> list[Track]:
    return sorted(tracks, key=lambda track: image_seed(seed, track.key))


@dataclass(frozen=True)
class MarkedPrecision:
    """The share of the marked tracks that are right. Its fields are JSON keys of the summary."""

    tracks: int
    right: int
    mean: float | None
    low: float | None
    high: float | None
    is_random: bool  # whether those tracks stand for all, since the user did not choose them

    @property
    def text(self) -> str:
        if self.mean is None:
            return (
                "precision, which needs a few of your clicks. Run detexplain view on this folder, "
                "and mark the random sample under Boxes."
            )
        text = (
            f"Of {counted(self.tracks, 'marked track')}, {self.right} "
            f"{'is' if self.right == 1 else 'are'} right: a precision of "
            f"{self.mean:.0%} (95% interval {self.low:.0%} to {self.high:.0%})."
        )
        if self.is_random:
            return text
        return (
            f"{text} You chose those, so it may not hold for the rest. Mark the random sample "
            "under Boxes, in its order."
        )


def marked_precision(
    tracks: Sequence[Track], marks: Mapping[str, TrackMark], seed: int
) -> MarkedPrecision:
    """Return the precision of the random sample so far, or else of all marked tracks."""
    in_order = list(takewhile(lambda track: track.key in marks, in_random_order(tracks, seed)))
    is_random = bool(tracks) and len(in_order) >= min(_LEAST_SAMPLE, len(tracks))
    marked = in_order if is_random else [track for track in tracks if track.key in marks]
    right = sum(marks[track.key].verdict == "right" for track in marked)
    share = wilson(right, len(marked))
    return MarkedPrecision(len(marked), right, share.mean, share.low, share.high, is_random)
