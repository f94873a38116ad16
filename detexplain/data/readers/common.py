"""Helpers that the readers share: parsing XML and JSON, and building boxes from coordinates."""

import json
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from detexplain.core.boxes import as_corners, enclosing
from detexplain.core.errors import InputError
from detexplain.core.frame import Size
from detexplain.data.account import Account
from detexplain.data.dataset import TrueBox
from detexplain.io.files import read_bytes, read_text

UNREADABLE = "that can't be read"
NO_CLASS = "with no class"
NOT_A_BOX = "given as a point, a line or a tag"
_MOST_UNREAD = 0.25


def read_xml(path: Path, limit: int) -> Element:
    """Parse an XML label file of at most `limit` bytes. Refuse one that declares entities."""
    try:
        return ElementTree.fromstring(read_bytes(path, "label file", limit).lstrip())
    except DefusedXmlException as error:
        raise InputError(
            f"{path} declares XML entities, which are not read. Export it again."
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{path} is not valid XML: {error}. Export it again, in UTF-8.") from error


def read_json(
    path: Path, limit: int, unused: Iterable[str], convert: Callable[[dict[str, Any]], Any] = dict
) -> Any:
    """Parse a JSON file, and pass each object in it through `convert`.

    Keys that are `unused` can be most of a file, so they are dropped as they are read.
    """

    def without_unused(entry: dict[str, Any]) -> Any:
        for key in unused:
            entry.pop(key, None)
        return convert(entry)

    text = read_text(path, "label file", limit)
    try:
        return json.loads(text, object_hook=without_unused)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Export it again.") from error


def number(value: Any) -> float:
    """Return a value as a finite float, or raise ValueError or TypeError."""
    result = float(value)
    if not math.isfinite(result):
        raise ValueError(f"{value!r} is not finite")
    return result


def stated_size(width: Any, height: Any) -> Size | None:
    """Return the image size that a label file gives, or None if it is missing or not positive."""
    try:
        size = round(number(width)), round(number(height))
    except (TypeError, ValueError):
        return None
    return size if min(size) > 0 else None


def box_around(points: Iterable[Iterable[Any]], label: str, crowd: bool = False) -> TrueBox:
    """Return the smallest axis-aligned box that holds all these (x, y) points."""
    xs, ys = zip(*((number(x), number(y)) for x, y in points), strict=True)
    return TrueBox((min(xs), min(ys), max(xs), max(ys)), label, crowd)


def turned(box: TrueBox, degrees: Any) -> TrueBox:
    """Rotate a box about its centre, and return the axis-aligned box around the result.

    CVAT's exports give a rotated box as the unrotated box and an angle.
    """
    angle = math.radians(number(degrees or 0))
    if not angle:
        return box
    low, high = np.reshape(box.xyxy, (2, 2))
    return box._replace(
        xyxy=as_corners(enclosing(np.array([*(low + high) / 2, *high - low, angle])))
    )


def check_mostly_read(account: Account) -> None:
    """Raise InputError if too many label files or boxes could not be read.

    A few bad rows are ordinary mistakes. Many mean that the format was detected wrongly.
    """
    for what, used in (("label file", account.label_files), ("box", account.boxes)):
        bad = [t for t in account.left_out if t.what == what and t.reason in (UNREADABLE, NO_CLASS)]
        count = sum(tally.count for tally in bad)
        if count and (not used or count > max(_MOST_UNREAD * (count + used), 2)):
            raise InputError(
                f"Too little of {account.source} can be read as {account.format} to trust any "
                f"figure: {bad[0]}"
            )
