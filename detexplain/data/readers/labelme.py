"""Reading LabelMe labels, which are one JSON file for each image."""

import math
from pathlib import Path
from typing import Any

from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.dataset import Entry
from detexplain.data.readers.common import (
    NO_CLASS,
    NOT_A_BOX,
    UNREADABLE,
    box_around,
    read_json,
    stated_size,
)

MAX_BYTES = 256 << 20  # a label file may embed the image itself
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def read(path: Path, account: Account) -> Entry:
    """Read one LabelMe file, and turn each shape that has an area into a box."""
    content = read_json(path, MAX_BYTES, ("imageData", "mask"))
    shapes = content.get("shapes") if isinstance(content, dict) else None
    if not isinstance(shapes, list) or not all(isinstance(shape, dict) for shape in shapes):
        raise InputError(f"{path} has no list of shapes, as LabelMe's files have.")
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    entry = Entry(str(content.get("imagePath") or ""), size=size)
    groups: dict[tuple[str, str], int] = {}  # the index of each group's box, by label and group id
    for index, shape in enumerate(shapes, 1):
        where = f"{path}, shape {index}"
        label = str(shape.get("label") or "").strip()
        if shape.get("shape_type") in _WITHOUT_AREA or not label:
            account.leave_out("box", NOT_A_BOX if label else NO_CLASS, where)
            continue
        try:
            box = box_around(_points(shape), label)
        except (KeyError, TypeError, ValueError):
            account.leave_out("box", UNREADABLE, f"{where}: expected points of two numbers")
            continue
        # The outlines of a group are the parts of one object, as when something hides its middle.
        grouped = shape.get("group_id") is not None and shape.get("shape_type") != "rectangle"
        place = len(entry.boxes)
        if grouped:
            place = groups.setdefault((label, str(shape["group_id"])), place)
        if place < len(entry.boxes):
            corners = (
                corner_box.xyxy[i : i + 2]
                for corner_box in (box, entry.boxes[place])
                for i in (0, 2)
            )
            entry.boxes[place] = box_around(corners, label)
            account.adjust("box", "joined to another of its group", where)
        else:
            entry.boxes.append(box)
    return entry


def _points(shape: dict[str, Any]) -> Any:
    """Return points that span a shape. LabelMe stores a circle as its centre and a rim point."""
    if shape.get("shape_type") != "circle":
        return shape["points"]
    (x, y), rim = shape["points"]
    radius = math.dist((x, y), rim)
    return [(x - radius, y - radius), (x + radius, y + radius)]
