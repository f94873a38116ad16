"""Reading YOLO text labels: one file per image, and one row per object in normalised units."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from detexplain.data import formats
from detexplain.data.account import Account
from detexplain.data.dataset import Entry, Origin, TrueBox
from detexplain.data.readers.common import NO_CLASS, UNREADABLE, box_around, number
from detexplain.io.files import read_text
from detexplain.io.names import read_names
from detexplain.io.validation import read_yaml

_SHORTEST_OUTLINE = 6  # the coordinates of a polygon with three points
_SAMPLED_ROWS = 500  # how many rows are sampled to tell polygon outlines from keypoints


class _Row(NamedTuple):
    """One parsed line of a label file. `values` holds the numbers after the class."""

    path: Path
    line: int
    label: str
    values: list[float]


def read(
    files: list[Path], names_file: Path, account: Account
) -> tuple[dict[Path, Entry], dict[str, int]]:
    """Return each label file's entry, and the class numbers if the dataset has no class names."""
    names = read_names(names_file)
    settings = (
        read_yaml(names_file, "names file") if formats.kind_of(names_file) == formats.YAML else {}
    )
    rows = [row for path in files for row in _rows(path, names, account)]
    outlines = _are_outlines([row.values for row in rows], settings, account)
    entries = {path: Entry("", in_fractions=True, label_file=path) for path in files}
    for row in rows:
        values = row.values
        if outlines and len(values) >= _SHORTEST_OUTLINE:
            # An unpaired last number is a confidence or a track id.
            used = values[: len(values) // 2 * 2]
            box = box_around(zip(used[::2], used[1::2], strict=True), row.label)
        else:
            used = x, y, width, height = values[:4]
            box = TrueBox(
                (x - width / 2, y - height / 2, x + width / 2, y + height / 2), row.label, False
            )
        if _in_range(used):
            entries[row.path].boxes.append(box)
            entries[row.path].origins.append(Origin(row.line))
        else:
            account.leave_out(
                "box",
                UNREADABLE,
                f"{row.path}, line {row.line}: "
                "expected fractions of the image, from 0 to 1, not pixels",
            )
    unnamed = "nc" in settings and "names" not in settings
    if unnamed:
        account.readings.append(f"{names_file} has no names, so classes go by their numbers.")
    return entries, {name: index for index, name in enumerate(names) if unnamed}


def _rows(path: Path, names: tuple[str, ...], account: Account) -> list[_Row]:
    """Parse one label file, and count the rows that are malformed or have an unknown class."""
    rows = []
    for line, text in enumerate(read_text(path, "label file").split("\n"), 1):
        words = text.partition("#")[0].split()
        if not words:
            continue
        try:
            index = names.index(words[0]) if words[0][0].isalpha() else number(words[0])
            values = [number(word) for word in words[1:]]
        except ValueError:
            index, values = 0, []
        if len(values) < 4:
            account.leave_out(
                "box",
                UNREADABLE,
                f"{path}, line {line}: expected a class, then centre x, centre y, width and "
                f"height, with spaces between and decimal points; found {text.strip()[:60]!r}",
            )
        elif index not in range(len(names)):
            account.leave_out(
                "box",
                NO_CLASS,
                f"{path}, line {line}: "
                f"class {index:g} is not among the {len(names)} names, which count from 0",
            )
        else:
            rows.append(_Row(path, line, names[int(index)], values))
    return rows


def _in_range(values: list[float]) -> bool:
    """Return whether values can be fractions of the image, allowing for boxes over its edge."""
    return min(values) >= -0.5 and max(values) <= 1.5


def _are_outlines(rows: list[list[float]], settings: dict[str, Any], account: Account) -> bool:
    """Return whether long rows are polygons or oriented boxes, and not boxes with keypoints."""
    long = [values for values in rows if len(values) >= _SHORTEST_OUTLINE]
    if any(len(values) == 5 for values in rows):
        account.readings.append("A sixth column, such as a confidence or a track's id, is ignored.")
    if not long or "kpt_shape" in settings or settings.get("task") in ("pose", "detect"):
        return False
    if settings.get("task") in ("segment", "obb") or len(set(map(len, long))) > 1:
        account.format += " outlines"
        return True
    # Rows of one length could be either, so their geometry decides.
    sample = long[:: len(long) // _SAMPLED_ROWS + 1]
    if np.mean([starts_with_a_box(values) for values in sample]) >= 0.5:
        account.readings.append(
            f"Rows of {len(long[0]) + 1} numbers are read as a box and then keypoints. If they are "
            "outlines, add `task: segment` to data.yaml."
        )
        return False
    account.readings.append(
        f"Rows of {len(long[0]) + 1} numbers are read as outlines or oriented boxes. If they are a "
        "box and then keypoints, add `task: pose` to data.yaml."
    )
    return True


def starts_with_a_box(values: list[float]) -> bool:
    """Return whether a long row looks like a box followed by keypoints, and not a polygon."""
    box, rest = np.array(values[:4]), np.array(values[4:])
    with_visibility = len(rest) % 3 == 0 and np.isin(rest[2::3], (0, 1, 2)).all()
    if with_visibility or not _in_range(values[: len(values) // 2 * 2]):
        return True
    # Keypoints come as x and y, or as x, y and a confidence.
    return any(
        _are_keypoints_of(box, rest.reshape(-1, n)[:, :2]) for n in (2, 3) if len(rest) % n == 0
    )


def _are_keypoints_of(box: np.ndarray, points: np.ndarray) -> bool:
    """Return whether `points` look like the keypoints of `box`, given as centre and size.

    The points must lie in or near the box, and the box's centre and size must be implausible as the
    first two vertices of a polygon through those points.
    """
    points = points[points.any(axis=1)]  # (0, 0) marks a keypoint that is not visible
    if not len(points):
        return True
    if (np.abs(points - box[:2]) > 0.65 * box[2:]).any():
        return False
    corners = np.vstack([box[:2], points])
    span = float(np.hypot(*np.ptp(corners, axis=0)))
    astray = np.hypot(*(box[2:] - box[2:].clip(corners.min(axis=0), corners.max(axis=0))))
    depth = cv2.pointPolygonTest(cv2.convexHull(points.astype(np.float32)), box[:2].tolist(), True)
    return bool(astray > span or depth > 0.1 * span)
