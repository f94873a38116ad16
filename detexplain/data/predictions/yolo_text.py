"""Reading a folder of predictions as text, with one file for each image and one row for each box.

Ultralytics writes a class number; then a box, an outline, or a box and its keypoints; then the
confidence; and last, when it tracks, the track's id. A classifier's rows are a probability and a
class name. Other tools put the confidence second, or give the box in another form.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.folder import walk
from detexplain.data.predictions.stored import (
    BOX_FORMS,
    CENTRE_AND_SIZE,
    PREDICTION,
    WHAT_TO_GIVE,
    ColumnReading,
    ImageKey,
    StoredPredictions,
    to_corners,
)
from detexplain.data.readers.common import UNREADABLE, number
from detexplain.data.readers.yolo import starts_with_a_box
from detexplain.data.yolo_index import NAMES_FILES
from detexplain.io.files import read_text

_MAX_BYTES = 256 << 20  # a segmenter's outlines are long
_PLAIN_ROW = 5  # numbers after the class: a box and a confidence
_ORIENTED_ROW = 9  # four corners and a confidence
_SAMPLED_ROWS = 200
_CLEARLY_TIGHTER = 0.8  # the ratio of two keypoint spreads under which the smaller one wins
_TOO_EVEN_FOR_OUTLINES = 5  # this many rows, all of one length, are unlikely to be polygons


def read(folder: Path, account: Account) -> StoredPredictions:
    """Read every row under a folder, with each plausible reading of the columns."""
    lines = list(_lines(folder))
    if lines and all(_is_class_score(words) for _, words, _ in lines):
        return _classifications(lines)
    stored = StoredPredictions(is_text=True)
    rows = []
    for image, words, place in lines:
        start = next((i for i, word in enumerate(words) if _is_number(word)), len(words))
        name = " ".join(words[:start]) or None
        values = [float(word) for word in words[start:] if _is_number(word)]
        index = None if name or not values else values.pop(0)
        has_other_words = len(values) + max(start, 1) < len(words)
        if has_other_words or len(values) < _PLAIN_ROW or (index or 0) % 1:
            example = (
                f"{place}: expected a class, then centre x, centre y, width, height and "
                f"confidence; found {' '.join(words)[:60]!r}"
            )
            account.leave_out(PREDICTION, UNREADABLE, example)
            continue
        stored.add(image, None if index is None else int(index), name, place)
        rows.append(values)
    rows = _without_track_ids(rows)
    if sum(len(row) > _PLAIN_ROW for row in rows) > len(rows) / 2:
        stored.readings = _readings_of_long_rows(rows, folder)
    else:
        stored.readings = _readings_of_plain_rows(rows)
    return stored


def _lines(folder: Path) -> Iterator[tuple[ImageKey, list[str], str]]:
    """Yield the image, the words and the location of each line that is not blank."""
    root = folder / "labels" if (folder / "labels").is_dir() else folder
    files = [p for p in walk(root) if p.suffix.lower() == ".txt" and p.name not in NAMES_FILES]
    if not files:
        raise InputError(f"{folder} holds no .txt file. {WHAT_TO_GIVE}")
    for path in files:
        name = path.relative_to(root).with_suffix("").as_posix()
        image = ImageKey(name, int(name) if name.isdecimal() else None)
        text = read_text(path, "predictions file", _MAX_BYTES)
        for line_number, line in enumerate(text.split("\n"), 1):
            if words := line.partition("#")[0].split():
                yield image, words, f"{path}, line {line_number}"


def _is_number(word: str) -> bool:
    try:
        number(word)
    except ValueError:
        return False
    return True


def _is_class_score(words: list[str]) -> bool:
    """Return whether a row is a classifier's: a probability such as 0.93, and then a name."""
    return len(words) > 1 and len(words[0]) == 4 and words[0][1] == "." and _is_number(words[0])


def _classifications(lines: list[tuple[ImageKey, list[str], str]]) -> StoredPredictions:
    """Take each image's first row, which is its best class, as a box around the whole image."""
    stored = StoredPredictions(is_text=True, is_classifier=True)
    scores = []
    for image, words, place in lines:
        if stored.images[-1:] != [image]:
            stored.add(image, None, " ".join(words[1:]), place)
            scores.append(max(float(words[0]), 0.005))  # a rounded 0.00 is still the best class
    boxes = np.tile([0.0, 0.0, 1.0, 1.0], (len(scores), 1))
    stored.readings = [ColumnReading("a class", boxes, np.array(scores), in_fractions=True)]
    return stored


def _without_track_ids(rows: list[list[float]]) -> list[list[float]]:
    """Drop the last number of each row if it is a track id, deciding once per row length."""
    by_length = defaultdict(list)
    for row in rows:
        by_length[len(row)].append(row)
    tracked = set()
    for length, group in by_length.items():
        with_id = [row[-1] >= 1 and row[-1] % 1 == 0 for row in group]
        # Hand-made rows can all end in a confidence of exactly 1.
        is_id = any(row[-1] > 1 or row[-2] % 1 for row in group)
        if length > _PLAIN_ROW and all(with_id) and is_id:
            tracked.add(length)
    return [row[:-1] if len(row) in tracked else row for row in rows]


def _readings_of_plain_rows(rows: list[list[float]]) -> list[ColumnReading]:
    """Return every reading of five-number rows: each unit, column order and box form."""
    table = np.reshape(
        [row if len(row) == _PLAIN_ROW else [np.nan] * _PLAIN_ROW for row in rows], (-1, _PLAIN_ROW)
    )
    orders = {
        "a box of {}, and then the confidence": (table[:, :4], table[:, 4]),
        "the confidence, and then a box of {}": (table[:, 1:], table[:, 0]),
    }
    return [
        ColumnReading(
            words.format(f"{form} in {unit}"), to_corners(boxes, form), scores, unit == "fractions"
        )
        for unit in ("fractions", "pixels")
        for words, (boxes, scores) in orders.items()
        for form in BOX_FORMS
    ]


def _readings_of_long_rows(rows: list[list[float]], folder: Path) -> list[ColumnReading]:
    """Read the rows as outlines and as boxes with keypoints, with the likelier reading first."""
    scores = np.array([row[-1] for row in rows])
    boxes = to_corners(np.array([row[:4] for row in rows]), CENTRE_AND_SIZE)
    keypoints = ColumnReading("a box and its keypoints", boxes, scores, in_fractions=True)
    around = np.array([_box_around_outline(row[:-1]) for row in rows])
    outlines = ColumnReading("an outline or an oriented box", around, scores, in_fractions=True)
    lengths = {len(row) for row in rows}
    if len(lengths) > 1:
        return [outlines]
    most_confident = sorted(rows, key=lambda row: -row[-1])[:_SAMPLED_ROWS]
    too_even = len(rows) >= _TOO_EVEN_FOR_OUTLINES and lengths.isdisjoint({8, _ORIENTED_ROW})
    if not (too_even or np.mean([starts_with_a_box(row[:-1]) for row in most_confident]) >= 0.5):
        return [outlines, keypoints]
    table = np.array(most_confident)
    if _keypoint_spread(table[:, 4:]) < _CLEARLY_TIGHTER * _keypoint_spread(table[:, 4:-1]):
        raise InputError(
            f"The rows in {folder} end in a keypoint, with no confidence. {WHAT_TO_GIVE}"
        )
    return [keypoints, outlines]


def _box_around_outline(values: list[float]) -> list[float]:
    """Return the box around a polygon's x, y values, or NaNs if they can't form a polygon."""
    if len(values) % 2 or len(values) < 6:
        return [np.nan] * 4
    xs, ys = values[0::2], values[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def _keypoint_spread(numbers: np.ndarray) -> float:
    """Return how far an object's keypoints lie apart, if these columns are all keypoints.

    A keypoint is two numbers or three. Read with the wrong number, x, y and visibility are mixed
    together, which spreads them out. The result is infinite if neither number fits.
    """
    widths = (width for width in (2, 3) if numbers.shape[1] % width == 0)
    points = (numbers.reshape(len(numbers), -1, width)[..., :2] for width in widths)
    return min((float(xy.std(axis=1).mean()) for xy in points), default=np.inf)
