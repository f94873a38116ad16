"""A page's boxes: how a study lists them, and what it shows of each."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.report.photos import Photo
from detexplain.report.sections import Section
from detexplain.viz import overlay, wording
from detexplain.viz.scene import Box

Tag = tuple[str, str]  # a filter's name, and a value of it
# A box on a picture: its style, its label and its place.
Drawn = tuple[Literal["predicted", "true", "other", "cue"], str, Box]
EVIDENCE = "evidence"  # the filter whose values mark a box's tile
_MAP_SIDE = 560


@dataclass(frozen=True)
class GalleryEntry:
    """A box that could be shown. It holds no picture, so a run can list all of its own."""

    source: Hashable  # its image
    key: Any
    tags: tuple[Tag, ...]
    figures: int = 0  # how many pictures its card has beside the photo
    confidence: float | None = None


@dataclass(frozen=True, kw_only=True)
class Figure:
    title: str
    view: str = ""  # figures of one view stand side by side. By default it has its own
    pixels: np.ndarray | None = None  # without any, it is the photo
    # The part of the photo that `pixels` cover. Without one, they are a picture of their own.
    frame: np.ndarray | None = None
    boxes: Sequence[Drawn] | None = None  # in place of the card's
    scale: tuple[str, str, str] | None = None  # its low end, "plain" or "signed", and its high end
    lines: Sequence[str] = ()
    command: str | None = None


@dataclass(frozen=True)
class LiveTarget:
    """What a live page can ask the model about."""

    image: ImageId
    target: Target
    error: str | None = None  # the key of a diagnosis's error


@dataclass(frozen=True, kw_only=True)
class Card:
    title: str
    file: str
    boxes: Sequence[Drawn]
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()  # the strongest evidence first
    evidence: Section | None = None
    command: str | None = None
    row: Json | None = None  # of the CSV that the reader can save, if it may be ticked
    subject: LiveTarget | None = None


Opener = Callable[[Any], tuple[Photo, Callable[[Any], Card]]]  # from a source; then from a key


@dataclass(frozen=True)
class Gallery:
    entries: Sequence[GalleryEntry]
    open: Opener
    start: Mapping[str, str] = field(default_factory=dict)  # filters, until the reader sets some

    def plus(self, other: "Gallery") -> "Gallery":
        """Their sources must differ."""
        theirs = {entry.source for entry in other.entries}
        return Gallery(
            [*self.entries, *other.entries],
            lambda source: (other if source in theirs else self).open(source),
            self.start,
        )


def map_figure(
    title: str,
    explanation: Explanation,
    *,
    signed: bool = False,
    frame: np.ndarray | None = None,
    boxes: Sequence[Drawn] = (),
    lines: Sequence[str] = (),
    **more: Any,
) -> Figure:
    scene = explanation.scene(signed=signed)
    frame = overlay.map_frame(scene) if frame is None else frame
    low, high = wording.scale_ends(scene)
    kind = "signed" if scene.signed or scene.suppressing is not None else "plain"
    if not (scene.heat.any() or lines):
        lines = ["No part of the image had an effect beyond chance."]
    return Figure(
        title=title,
        pixels=overlay.tinted(scene, frame, _MAP_SIDE),
        frame=frame,
        boxes=[*boxes, *(("cue", "cue", cue.xyxy) for cue in scene.cues)],
        scale=(low if scene.signed or kind == "plain" else "suppresses", kind, high),
        lines=lines,
        **more,
    )
