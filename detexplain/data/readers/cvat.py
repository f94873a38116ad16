"""Reading CVAT's own XML format, for images or for a video's frames."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from detexplain.data.account import Account
from detexplain.data.dataset import Entry, TrueBox
from detexplain.data.readers.common import (
    NO_CLASS,
    NOT_A_BOX,
    UNREADABLE,
    box_around,
    number,
    read_xml,
    stated_size,
    turned,
)
from detexplain.data.splits import usual_name

MAX_BYTES = 256 << 20
_MOST_FRAMES = 1_000_000
_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def read(path: Path, account: Account) -> list[Entry]:
    """Return an entry for each image or video frame that a CVAT file describes."""
    root = read_xml(path, MAX_BYTES)
    entries: dict[tuple[str, str], Entry] = {}  # by image name and split

    def entry_of(name: str, parent: Element) -> Entry:
        size = stated_size(parent.get("width"), parent.get("height"))
        split = usual_name(parent.get("subset", ""))
        return entries.setdefault((name, split), Entry(name, size=size, split=split or None))

    for image in root.iterfind("image"):
        entry = entry_of(image.get("name", ""), image)
        for shape in image:
            _add_shape(entry, shape, shape.get("label"), account)
    for track in root.iterfind("track"):
        for shape in track:
            entry = entry_of(_frame_name(shape.get("frame", "")), track)
            if shape.get("outside") != "1":
                _add_shape(entry, shape, track.get("label"), account)
    if root.find("image") is None:
        named = {name for name, _ in entries}
        for name, split in _frames(root):
            if name not in named:
                entries[name, split] = Entry(name, split=split or None)
    return list(entries.values())


def _frame_name(frame: str | int) -> str:
    return f"frame_{frame:0>6}"


def _frames(root: Element) -> Iterator[tuple[str, str]]:
    """Yield the name and split of every video frame, since one with no shape is an empty scene."""
    offset = 0
    with_split = any(track.get("subset") for track in root.iterfind("track"))
    for task in (*root.iterfind("meta/job"), *root.iterfind("meta//task")):
        start, stop = (task.findtext(key, "").strip() for key in ("start_frame", "stop_frame"))
        step = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter", ""))
        if start.isdecimal() and stop.isdecimal() and int(stop) - int(start) < _MOST_FRAMES:
            split = usual_name(task.findtext("subset", "")) if with_split else ""
            for frame in range(int(start), int(stop) + 1, int(step[1]) if step else 1):
                yield _frame_name(offset + frame), split
            offset += int(stop) + 1  # a project numbers its tasks' frames consecutively


def _add_shape(entry: Entry, shape: Element, label: str | None, account: Account) -> None:
    """Add a shape's box to the entry, or count the shape as left out."""
    where = f"a <{shape.tag}> of {entry.name}"
    label = (label or "").strip()
    if shape.tag not in _WITH_AREA:
        account.leave_out("box", NOT_A_BOX, where)
    elif not label:
        account.leave_out("box", NO_CLASS, where)
    else:
        try:
            entry.boxes.append(_shape_box(shape, label))
        except (TypeError, ValueError):
            account.leave_out("box", UNREADABLE, f"{where}: expected numbers")


def _shape_box(shape: Element, label: str) -> TrueBox:
    """Return the axis-aligned box around a box, polygon, ellipse or mask element."""

    def numbers(*keys: str) -> np.ndarray:
        return np.array([number(shape.get(key)) for key in keys])

    if shape.tag == "polygon":
        return box_around((point.split(",") for point in shape.get("points", "").split(";")), label)
    if shape.tag == "mask":
        corner = numbers("left", "top")
        return box_around([corner, corner + numbers("width", "height")], label)
    angle = np.radians(number(shape.get("rotation", 0)))
    if shape.tag == "ellipse":
        radii, centre = numbers("rx", "ry"), numbers("cx", "cy")
        half = np.hypot(radii * np.cos(angle), radii[::-1] * np.sin(angle))
        return box_around([centre - half, centre + half], label)
    corners = numbers("xtl", "ytl"), numbers("xbr", "ybr")
    return turned(box_around(corners, label), shape.get("rotation"))
