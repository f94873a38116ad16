"""CVAT's own XML, for images or for a video's frames."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from detexplain.core.boxes import enclosing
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
)
from detexplain.data.splits import usual_name

MAX_BYTES = 256 << 20
_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def read(path: Path, account: Account) -> list[Entry]:
    root, entries = read_xml(path, MAX_BYTES), dict[tuple[str, str], Entry]()

    def entry_of(name: str, parent: Element) -> Entry:
        size = stated_size(parent.get("width"), parent.get("height"))
        split = usual_name(parent.get("subset", ""))
        return entries.setdefault((name, split), Entry(name, size=size, split=split or None))

    for image in root.iterfind("image"):
        entry = entry_of(image.get("name", ""), image)
        for shape in image:
            _add(entry, shape, shape.get("label"), account)
    for track in root.iterfind("track"):
        for shape in (shape for shape in track if shape.get("outside") != "1"):
            entry = entry_of(f"frame_{shape.get('frame', ''):0>6}", track)
            _add(entry, shape, track.get("label"), account)
    return list(entries.values())


def _add(entry: Entry, shape: Element, label: str | None, account: Account) -> None:
    where = f"a <{shape.tag}> of {entry.name}"
    if shape.tag not in _WITH_AREA:
        account.leave_out("box", NOT_A_BOX, where)
    elif not (label := (label or "").strip()):
        account.leave_out("box", NO_CLASS, where)
    else:
        try:
            entry.boxes.append(_box(shape, label))
        except (TypeError, ValueError):
            account.leave_out("box", UNREADABLE, f"{where}: expected numbers")


def _box(shape: Element, label: str) -> TrueBox:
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
    low, high = numbers("xtl", "ytl"), numbers("xbr", "ybr")
    if angle:
        low, high = enclosing(np.array([*(low + high) / 2, *high - low, angle])).reshape(2, 2)
    return box_around([low, high], label)
