"""An image's photo for a page, from whatever its run kept."""

from pathlib import Path
from typing import Any

import numpy as np

from detexplain.core.errors import InputError
from detexplain.core.frame import Size, size_of
from detexplain.io.files import sha256
from detexplain.io.images import decode_image
from detexplain.report.photos import Photo
from detexplain.runs.record import Record


def original_pixels(record: Record[Any], size: Size | None) -> np.ndarray | None:
    """The image file, if it is still where the run found it."""
    path = Path(record.path)
    try:
        return decode_image(path, record.file, size) if sha256(path) == record.sha256 else None
    except (OSError, InputError):
        return None


def photo_of(record: Record[Any], size: Size | None) -> Photo:
    """`record` is read whole. Version 1 kept a picture only with a map, and no size."""
    if size and not (kept := Photo(size, record.pictures)).is_blank:
        return kept
    if (pixels := original_pixels(record, size)) is not None:
        return Photo(size_of(pixels), {}, pixels)
    if record.maps:
        return Photo.of(next(iter(record.maps.values())))
    corners = [box.xyxy for box in record.truth or ()]
    corners += record.detections.xyxy.tolist() if record.detections else []
    width, height = np.ceil(np.reshape(corners, (-1, 4))[:, 2:].max(axis=0, initial=1)).tolist()
    return Photo(size or (int(width), int(height)), {})
