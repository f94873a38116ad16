"""The report's gallery of boxes: the entries that a study lists, and the card for each."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId
from detexplain.io.archive import Json
from detexplain.io.files import digest
from detexplain.report.photos import Photo
from detexplain.report.sections import Section
from detexplain.viz.scene import Box

Tag = tuple[str, str]  # a filter's name, and a value of it
# A box on a picture: its style, its label and its place.
Drawn = tuple[Literal["predicted", "true", "other", "cue"], str, Box]
EVIDENCE = "evidence"  # the filter whose values are shown as marks on a box's tile


@dataclass(frozen=True)
class GalleryEntry:
    """A box that the page could show. It holds no picture, so a run can list all its boxes."""

    source: Hashable  # identifies the box's image to `Gallery.open`
    key: Any  # identifies the box within that image
    tags: tuple[Tag, ...]
    figures: int = 0  # how many pictures its card has beside the photo
    confidence: float | None = None
    sample_rank: int | None = None  # its place in a random sample that is to be marked in order
    name: str = field(kw_only=True)  # from `box_name`


def box_name(image: object, kind: str, label: str = "", xyxy: Sequence[float] = ()) -> str:
    """Return a box's name in addresses and stored results. It stays the same as the run grows."""
    return digest(ascii((str(image), kind, label)), *(f"{value:.1f}" for value in xyxy))[:12]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One picture on a card, such as a saliency map or an edited copy of the photo."""

    title: str
    view: str = ""  # figures with the same view stand side by side; by default each is alone
    pixels: np.ndarray | None = None  # None shows the photo itself
    # The part of the photo that `pixels` cover. If None, `pixels` are a separate picture.
    frame: np.ndarray | None = None
    backdrop: np.ndarray | None = None  # the whole photo, drawn like `pixels` but more coarsely
    boxes: Sequence[Drawn] | None = None  # drawn in place of the card's boxes
    # The colour scale: the label of its low end, "plain" or "signed", and that of its high end.
    scale: tuple[str, str, str] | None = None
    lines: Sequence[str] = ()
    command: str | None = None


@dataclass(frozen=True)
class LiveTarget:
    """A box in an image, about which a live page can query the model."""

    image: ImageId
    target: Target  # with `versus`, if the box's question is why it is not that class
    error: str | None = None  # the key of a diagnosis's error
    is_explained: bool = False  # whether the card is itself an explanation of the box


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """A track's boxes over time, and the mark that the user gave it."""

    key: str
    video: str | None  # None for a box in a photo
    shown: int  # the frame of the card's own photo
    boxes: Sequence[tuple[int, str, float, Box]]  # each one's frame, class, confidence and place
    threshold: float
    mark: Json | None


@dataclass(frozen=True, kw_only=True)
class Card:
    """Everything that the page shows about one box."""

    title: str
    file: str
    boxes: Sequence[Drawn]
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()  # the strongest evidence first
    evidence: Section | None = None
    command: str | None = None
    row: Json | None = None  # the box's row in the label review CSV, if it can be ticked
    subject: LiveTarget | None = None
    track: Timeline | None = None


# Takes an entry's source, and returns its photo and a function from an entry's key to its card.
Opener = Callable[[Any], tuple[Photo, Callable[[Any], Card]]]


@dataclass(frozen=True)
class Gallery:
    """A list of boxes, and a function that loads their photos and cards on demand."""

    entries: Sequence[GalleryEntry]
    open: Opener
    start: Mapping[str, str] = field(default_factory=dict)  # the filters set when the page opens
    rows: Sequence[Json] = ()  # of label_review.csv, which the reader can tick

    @classmethod
    def empty(cls) -> "Gallery":
        """Return a gallery with no box."""
        return cls([], {}.__getitem__)

    def plus(self, other: "Gallery") -> "Gallery":
        """Return a gallery with the entries of both. The two must have no source in common."""
        other_sources = {entry.source for entry in other.entries}
        return replace(
            self,
            entries=[*self.entries, *other.entries],
            open=lambda source: (other if source in other_sources else self).open(source),
        )
