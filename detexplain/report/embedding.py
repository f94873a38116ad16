"""Fits a gallery into one HTML file: chooses its boxes, and encodes them for the page's script."""

import base64
import io
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
from PIL import Image

from detexplain.core.frame import shrink, size_of
from detexplain.io.archive import Json
from detexplain.report.gallery import Card, Drawn, Figure, Gallery, GalleryEntry, Tag
from detexplain.report.photos import CROP_SIDE, Photo, crop_frame
from detexplain.report.ticks import tick_key
from detexplain.viz.scene import Box

# With a third more for base64, and the text of the cards, a full page stays under 10 MB.
_BYTES = 5_000_000
MAX_CARDS = 1800
MAX_WEIGHT = 4400
# Each kind of picture gets a share of the bytes in proportion to its weight.
_PHOTO, _FIGURE, _CROP = 12, 10, 1
_PER_LINK = 6  # how many boxes each of the page's first links gets ahead of the rest


def sample(entries: Sequence[GalleryEntry], links: Iterable[Mapping[str, str]]) -> list[int]:
    """Choose which gallery entries the page embeds, and return their indices.

    `links` are the gallery filters that the page links to. Entries are taken in this order until
    the page is full: one for each link, a few more for each of the first five links, the entries
    with figures, and then whole images in random order, starting with photos that are already
    embedded.
    """
    shuffled = np.random.default_rng(0).permutation(len(entries)).tolist()
    by_tag: dict[Tag, set[int]] = defaultdict(set)
    by_source: dict[Hashable, list[int]] = defaultdict(list)
    for index in shuffled:
        by_source[entries[index].source].append(index)
        for tag in entries[index].tags:
            by_tag[tag].add(index)
    by_link = [sorted(set.intersection(*(by_tag[tag] for tag in link.items()))) for link in links]
    chosen: set[int] = set()
    sources: set[Hashable] = set()
    room = MAX_WEIGHT

    def take(index: int) -> None:
        """Add an entry if the page still has room for its pictures."""
        nonlocal room
        entry = entries[index]
        weight = _CROP + _FIGURE * entry.figures + _PHOTO * (entry.source not in sources)
        if index not in chosen and weight <= room and len(chosen) < MAX_CARDS:
            chosen.add(index)
            sources.add(entry.source)
            room -= weight

    for members in filter(None, by_link):  # prefer a photo that the page already holds
        take(min(members, key=lambda index: entries[index].source not in sources))
    with_figures = (index for index, entry in enumerate(entries) if entry.figures)
    firsts = (index for members in by_link[:5] for index in members[:_PER_LINK])
    for index in chain(firsts, with_figures):
        take(index)
    for source in sorted(by_source, key=lambda source: source not in sources):
        for index in by_source[source]:
            take(index)
    return sorted(chosen)


def index_data(gallery: Gallery) -> Json:
    """Return the tags of every entry, embedded or not, so that the page's counts are exact."""
    numbers: dict[Tag, int] = {}
    entries = gallery.entries
    tags = [[numbers.setdefault(tag, len(numbers)) for tag in entry.tags] for entry in entries]
    return {
        "tags": list(numbers),
        "entries": tags,
        "confidences": [entry.confidence and round(entry.confidence, 3) for entry in entries],
        "ranks": {n: e.sample_rank for n, e in enumerate(entries) if e.sample_rank is not None},
        "start": dict(gallery.start),
    }


def embedded_cards(gallery: Gallery, links: Iterable[Mapping[str, str]]) -> Json:
    """Return the chosen entries' cards and photos, encoded within the page's byte budget."""
    entries = gallery.entries
    chosen = sample(entries, links)
    by_source = defaultdict(list)
    for index in chosen:
        by_source[entries[index].source].append(index)
    weight = _PHOTO * len(by_source) + sum(_CROP + _FIGURE * entries[i].figures for i in chosen)
    share = _BYTES // max(weight, 1)
    photos: list[str] = []
    cards = {}
    for source, indices in by_source.items():
        photo, card_of = gallery.open(source)
        for index in indices:
            cards[index] = card_data(card_of(entries[index].key), photo, share)
            cards[index]["photo"] = len(photos)
        photos.append(encode(photo.pixels, 800, _PHOTO * share))
    names = {index: entries[index].name for index in chosen}
    return {"cards": cards, "names": names, "photos": photos}


def card_data(card: Card, photo: Photo, share: int = 1 << 20) -> Json:
    """Return a card as data for the page's script.

    `share` is the byte budget of a crop. A figure gets a multiple of that budget.
    """
    frame = crop_frame([xyxy for *_, xyxy in card.boxes] or [(0, 0, *photo.size)], photo.size)
    blank = ["This run kept no picture, and its image file is gone."] if photo.is_blank else []
    crop = photo.crop(frame) if photo.is_coarse_at(frame) else None
    data = {
        **{key: getattr(card, key) for key in ("title", "file", "lines", "command")},
        "tick": card.row and tick_key(card.row),
        "warnings": [*card.warnings, *blank],
        "size": photo.size,
        "frame": _rounded(frame),
        "crop": None if crop is None else encode(crop, CROP_SIDE, _CROP * share),
        "boxes": _drawn(card.boxes),
        "figures": [_figure_data(figure, _FIGURE * share) for figure in card.figures],
        "track": card.track and vars(card.track),
        "evidence": card.evidence and [card.evidence.header, *card.evidence.rows],
    }
    return {key: value for key, value in data.items() if value}


def _figure_data(figure: Figure, most_bytes: int) -> Json:
    """Return a figure as data for the page's script, with a picture of up to `most_bytes`."""
    data = {key: getattr(figure, key) for key in ("title", "view", "scale", "lines", "command")}
    if figure.backdrop is not None:
        data["backdrop"] = encode(figure.backdrop, 800, most_bytes // 4)
        most_bytes -= most_bytes // 4
    if figure.pixels is not None:
        data["image"] = encode(figure.pixels, 800, most_bytes)
        is_own = figure.frame is None
        data |= {"size": size_of(figure.pixels)} if is_own else {"frame": _rounded(figure.frame)}
    return data | ({} if figure.boxes is None else {"boxes": _drawn(figure.boxes)})


def _rounded(xyxy: Box | np.ndarray | None) -> list[float]:
    return np.round(np.asarray(xyxy, float), 1).tolist()


def _drawn(boxes: Sequence[Drawn]) -> list[tuple[str, str, list[float]]]:
    return [(style, name, _rounded(xyxy)) for style, name, xyxy in boxes]


def encode(pixels: np.ndarray, longest: int, most_bytes: int) -> str:
    """Return an image as a JPEG data URL, shrinking it until it fits in `most_bytes`."""
    while True:
        buffer = io.BytesIO()
        Image.fromarray(shrink(pixels, longest)).save(buffer, "jpeg", quality=66, optimize=True)
        if buffer.tell() <= most_bytes or longest <= 32:
            return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        # A JPEG's size grows roughly with its area, so the side shrinks by the square root.
        factor = max(0.5, 0.93 * (most_bytes / buffer.tell()) ** 0.5)
        longest = int(min(longest, max(pixels.shape)) * factor)
