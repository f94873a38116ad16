"""Fitting a gallery into one file: which boxes it holds, each as data for the page's script."""

import base64
import io
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
from PIL import Image

from detexplain.core.frame import shrink, size_of
from detexplain.io.archive import Json
from detexplain.io.files import digest
from detexplain.report.gallery import Card, Drawn, Figure, Gallery, GalleryEntry, Tag
from detexplain.report.photos import CROP_SIDE, Photo, crop_frame
from detexplain.viz.scene import Box

# With a third more for base64, and the text of the cards, a full page stays under 10 MB.
_BYTES = 5_000_000
MAX_CARDS = 1800
MAX_WEIGHT = 4400
_PHOTO, _FIGURE, _CROP = 12, 10, 1  # their shares of those bytes
_PER_LINK = 6  # boxes that each count on the page is served first


def sample(entries: Sequence[GalleryEntry], links: Iterable[Mapping[str, str]]) -> list[int]:
    """One box for each link, those with figures, more for each link, and then random images."""
    shuffled = np.random.default_rng(0).permutation(len(entries)).tolist()
    by_tag: dict[Tag, set[int]] = defaultdict(set)
    by_source: dict[Hashable, list[int]] = defaultdict(list)
    for index in shuffled:
        by_source[entries[index].source].append(index)
        for tag in entries[index].tags:
            by_tag[tag].add(index)
    served = [sorted(set.intersection(*(by_tag[tag] for tag in link.items()))) for link in links]
    chosen, sources, room = set[int](), set[Hashable](), MAX_WEIGHT

    def take(index: int) -> None:
        nonlocal room
        entry = entries[index]
        weight = _CROP + _FIGURE * entry.figures + _PHOTO * (entry.source not in sources)
        if index not in chosen and weight <= room and len(chosen) < MAX_CARDS:
            chosen.add(index)
            sources.add(entry.source)
            room -= weight

    for members in filter(None, served):  # from a photo that the page has already, if it can
        take(min(members, key=lambda index: entries[index].source not in sources))
    with_figures = (index for index, entry in enumerate(entries) if entry.figures)
    firsts = (index for members in served[:5] for index in members[:_PER_LINK])
    for index in chain(firsts, with_figures):
        take(index)
    for source in sorted(by_source, key=lambda source: source not in sources):
        for index in by_source[source]:
            take(index)
    return sorted(chosen)


def index_data(gallery: Gallery) -> Json:
    """Every entry's tags, so that counts are exact."""
    numbers: dict[Tag, int] = {}
    entries = gallery.entries
    tags = [[numbers.setdefault(tag, len(numbers)) for tag in entry.tags] for entry in entries]
    return {
        "edition": digest(ascii([(entry.source, entry.tags) for entry in entries]))[:6],
        "tags": list(numbers),
        "entries": tags,
        "confidences": [entry.confidence and round(entry.confidence, 3) for entry in entries],
        "start": dict(gallery.start),
    }


def embedded_cards(gallery: Gallery, links: Iterable[Mapping[str, str]]) -> Json:
    entries, chosen = gallery.entries, sample(gallery.entries, links)
    by_source = defaultdict(list)
    for index in chosen:
        by_source[entries[index].source].append(index)
    weight = _PHOTO * len(by_source) + sum(_CROP + _FIGURE * entries[i].figures for i in chosen)
    share, photos, cards = _BYTES // max(weight, 1), list[str](), {}
    for source, indices in by_source.items():
        photo, card_of = gallery.open(source)
        for index in indices:
            cards[index] = card_data(card_of(entries[index].key), photo, share)
            cards[index]["photo"] = len(photos)
        photos.append(encode(photo.pixels, 800, _PHOTO * share))
    return {"cards": cards, "photos": photos}


def card_data(card: Card, photo: Photo, share: int = 1 << 20) -> Json:
    """`share` is the bytes of a picture of the least weight."""
    frame = crop_frame([xyxy for *_, xyxy in card.boxes], photo.size)
    blank = ["This run kept no picture, and its image file is gone."] if photo.is_blank else []
    crop = photo.crop(frame) if photo.is_coarse_at(frame) else None
    data = {
        **{key: getattr(card, key) for key in ("title", "file", "lines", "command", "row")},
        "warnings": [*card.warnings, *blank],
        "size": photo.size,
        "frame": _rounded(frame),
        "crop": None if crop is None else encode(crop, CROP_SIDE, _CROP * share),
        "boxes": _drawn(card.boxes),
        "figures": [_figure_data(figure, _FIGURE * share) for figure in card.figures],
        "evidence": card.evidence and [card.evidence.header, *card.evidence.rows],
    }
    return {key: value for key, value in data.items() if value}


def _figure_data(figure: Figure, most_bytes: int) -> Json:
    data = {key: getattr(figure, key) for key in ("title", "view", "scale", "lines", "command")}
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
    """As the address of a JPEG, shrunk until it fits."""
    while True:
        buffer = io.BytesIO()
        Image.fromarray(shrink(pixels, longest)).save(buffer, "jpeg", quality=66, optimize=True)
        if buffer.tell() <= most_bytes or longest <= 32:
            return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        longest = int(
            min(longest, max(pixels.shape)) * max(0.5, 0.93 * (most_bytes / buffer.tell()) ** 0.5)
        )
