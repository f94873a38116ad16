"""The page's boxes: which are shown, and each as data that the page's script lays out."""

import base64
import io
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from PIL import Image

from detexplain.core.frame import shrink
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.report.photos import CROP_SIDE, Photo, crop_frame
from detexplain.report.sections import Section
from detexplain.viz import overlay, wording
from detexplain.viz.scene import Box

Tag = tuple[str, str]  # a filter's name, and a value of it
MAX_PICTURES = 3000  # crops and figures
# Shared out evenly, these keep a full page under 40 MB once base64 has added its third.
_PHOTO_BYTES = 13_000_000
_PICTURE_BYTES = 12_000_000
_FIGURE_WEIGHT = 2  # in bytes, against a crop
_PER_LINK = 4  # boxes that each count on the page is served first


@dataclass(frozen=True)
class Entry:
    """A box that could be shown. It holds no picture, so a run can list all of its own."""

    source: Hashable  # its image
    key: Any
    tags: tuple[Tag, ...]
    figures: int = 0  # how many its card will have


@dataclass(frozen=True, kw_only=True)
class Figure:
    title: str
    pixels: np.ndarray
    frame: np.ndarray | None = None  # the part of the image that it shows, to draw the boxes on
    scale: tuple[str, str, str] | None = None  # its low end, "plain" or "signed", and its high end
    lines: Sequence[str] = ()
    command: str | None = None


@dataclass(frozen=True, kw_only=True)
class Card:
    title: str
    file: str
    boxes: Sequence[tuple[str, str, Box]]  # "predicted" or "true", a name, a place
    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    evidence: Section | None = None
    command: str | None = None
    row: Json | None = None  # of the CSV that the reader can save, if it may be ticked


Opener = Callable[[Any], tuple[Photo, Callable[[Any], Card]]]  # from a source; then from a key


@dataclass(frozen=True)
class Gallery:
    entries: Sequence[Entry]
    open: Opener
    start: Mapping[str, str] = field(default_factory=dict)  # filters, until the reader sets some
    featured: bool = False  # whether the first box's figures also stand on the page itself


def map_figure(
    title: str,
    explanation: Explanation,
    *,
    signed: bool = False,
    frame: np.ndarray | None = None,
    **more: Any,
) -> Figure:
    scene = explanation.scene(signed=signed)
    frame = overlay.map_frame(scene) if frame is None else frame
    low, high = wording.scale_ends(scene)
    scale = (low, "signed" if scene.signed else "plain", high)
    return Figure(
        title=title, pixels=overlay.tinted(scene, frame, 320), frame=frame, scale=scale, **more
    )


def sample(entries: Sequence[Entry], links: Iterable[Mapping[str, str]]) -> list[int]:
    """Which entries fit on the page: some for each link, those with figures, and random others."""
    shuffled = np.random.default_rng(0).permutation(len(entries)).tolist()
    by_tag: dict[Tag, set[int]] = defaultdict(set)
    for place, index in enumerate(shuffled):
        for tag in entries[index].tags:
            by_tag[tag].add(place)
    served = [
        sorted(set.intersection(*(by_tag[tag] for tag in link.items())))[:_PER_LINK]
        for link in links
    ]
    firsts = [shuffled[place] for place in chain(*zip_longest(*served)) if place is not None]
    chosen, room = [], MAX_PICTURES
    for index in dict.fromkeys(
        chain(firsts, (i for i in shuffled if entries[i].figures), shuffled)
    ):
        if (room := room - 1 - entries[index].figures) < 0:
            break
        chosen.append(index)
    return sorted(chosen)


def gallery_data(gallery: Gallery, links: Iterable[Mapping[str, str]]) -> Json:
    """Every entry's tags, so that counts are exact, and the cards of those that are shown."""
    entries, chosen = gallery.entries, sample(gallery.entries, links)
    by_source = defaultdict(list)
    for index in chosen:
        by_source[entries[index].source].append(index)
    photo_bytes = _PHOTO_BYTES // max(len(by_source), 1)
    crop_bytes = _PICTURE_BYTES // max(
        sum(1 + _FIGURE_WEIGHT * entries[i].figures for i in chosen), 1
    )
    photos, cards = list[str](), {}
    for source, indices in by_source.items():
        photo, card_of = gallery.open(source)
        for index in indices:
            cards[index] = _card_data(card_of(entries[index].key), photo, crop_bytes) | {
                "photo": len(photos)
            }
        photos.append(encode(photo.pixels, 640, photo_bytes))
    numbers: dict[Tag, int] = {}
    tags = [[numbers.setdefault(tag, len(numbers)) for tag in entry.tags] for entry in entries]
    return {
        "tags": list(numbers),
        "entries": tags,
        "cards": cards,
        "photos": photos,
        "start": dict(gallery.start),
    }


def _card_data(card: Card, photo: Photo, crop_bytes: int) -> Json:
    def rounded(xyxy: Box | np.ndarray | None) -> list[float] | None:
        return None if xyxy is None else np.round(xyxy, 2).tolist()

    frame = crop_frame([xyxy for *_, xyxy in card.boxes], photo.size)
    blank = ["This run kept no picture, and its image file is gone."] if photo.is_blank else []
    figures = [
        {key: getattr(figure, key) for key in ("title", "scale", "lines", "command")}
        | {
            "image": encode(figure.pixels, 480, _FIGURE_WEIGHT * crop_bytes),
            "frame": rounded(figure.frame),
        }
        for figure in card.figures
    ]
    return {
        **{key: getattr(card, key) for key in ("title", "file", "lines", "command", "row")},
        "warnings": [*card.warnings, *blank],
        "size": photo.size,
        "frame": rounded(frame),
        "crop": encode(photo.crop(frame), CROP_SIDE, crop_bytes),
        "boxes": [(style, name, rounded(xyxy)) for style, name, xyxy in card.boxes],
        "figures": figures,
        "evidence": card.evidence and [card.evidence.header, *card.evidence.rows],
    }


def encode(pixels: np.ndarray, longest: int, most_bytes: int) -> str:
    """As the address of a JPEG, shrunk until it fits."""
    while True:
        buffer = io.BytesIO()
        Image.fromarray(shrink(pixels, longest)).save(buffer, "jpeg", quality=72, optimize=True)
        if buffer.tell() <= most_bytes or longest <= 32:
            return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        longest = int(
            min(longest, max(pixels.shape)) * max(0.5, 0.93 * (most_bytes / buffer.tell()) ** 0.5)
        )
