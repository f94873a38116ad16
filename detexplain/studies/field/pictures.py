"""The pictures that a field run keeps of its frames, and the evidence that is drawn on them."""

from collections.abc import Iterable, Sequence

import numpy as np

from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Picture
from detexplain.io.packing import unpack_photo
from detexplain.runs.folder import RunFolder
from detexplain.studies.field.payload import FieldPayload, FrameAt, picture_name
from detexplain.viz.outlines import Colour


def kept_picture(folder: RunFolder[FieldPayload], frame: FrameAt) -> np.ndarray | None:
    """Return the reduced copy of a frame that the run kept, if it kept one."""
    record = folder.read(frame.record, pictures=True)
    content = record.pictures.get(picture_name(frame.number)) if record else None
    return None if content is None else unpack_photo(content)


def frame_evidence(
    folder: RunFolder[FieldPayload],
    evidence: Evidence,
    frame: FrameAt,
    caption: str,
    boxes: Iterable[tuple[Sequence[float], Colour]] = (),
) -> list[Picture]:
    """Save a frame with boxes drawn on it. The list is empty if the run has no such picture."""
    if (pixels := kept_picture(folder, frame)) is None:
        return []
    scale = len(pixels) / frame.stretch.size[1]
    drawn = [(np.multiply(xyxy, scale).tolist(), colour) for xyxy, colour in boxes]
    return [evidence.save(pixels, caption, frame.stretch.where(frame.number), drawn)]
