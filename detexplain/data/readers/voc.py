"""Reading Pascal VOC labels, which are one XML file for each image."""

from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.dataset import DifficultBox, Entry
from detexplain.data.readers.common import (
    NO_CLASS,
    UNREADABLE,
    box_around,
    read_xml,
    stated_size,
    turned,
)

MAX_BYTES = 16 << 20


def read(path: Path, account: Account) -> Entry:
    """Read one Pascal VOC file.

    Corners are used as written, because the standard counts pixels from 1 but most tools count from
    0.
    """
    root = read_xml(path, MAX_BYTES)
    if root.tag != "annotation":
        raise InputError(f"{path} starts with <{root.tag}>, where VOC has <annotation>.")
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    entry = Entry(root.findtext("filename", "").strip(), size=size)
    for index, item in enumerate(root.iterfind("object"), 1):
        where = f"{path}, object {index}"
        label = item.findtext("name", "").strip()
        if not label:
            account.leave_out("box", NO_CLASS, where)
            continue
        corners = (
            [item.findtext(f"bndbox/{axis}{end}") for axis in "xy"] for end in ("min", "max")
        )
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        try:
            box = box_around(corners, label, difficult)
            angle = item.findtext("attributes/attribute[name='rotation']/value")
            entry.boxes.append(turned(DifficultBox(*box) if difficult else box, angle))
        except (TypeError, ValueError):
            account.leave_out("box", UNREADABLE, f"{where}: expected a bndbox of four numbers")
    return entry
