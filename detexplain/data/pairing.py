"""Pairing labels with images, clipping their boxes, and counting what is left over."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from detexplain.core.errors import InputError
from detexplain.core.frame import Size
from detexplain.data.account import Account, counted
from detexplain.data.dataset import Entry, Sample, TrueBox, whole_image
from detexplain.data.folder import ImageFolder, stem_of
from detexplain.data.sources import AbsentPhoto, ImageFile, ImageSource
from detexplain.data.splits import usual_name
from detexplain.io.images import upright_size

NO_IMAGE = "with no image of its name"
_ROLES = {
    "images",
    "labels",
    "annotations",
    "jpegimages",
    "img",
    "data",
}  # folders that tell nothing apart
_MOST_UNLABELLED = 0.8  # of the images; or half, where label files are left over too


def _folders(parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(usual_name(part.casefold()) for part in parts if part.casefold() not in _ROLES)


def pair_label_files(
    stated: Mapping[Path, str], root: Path, images: ImageFolder, account: Account
) -> dict[str, Path]:
    """Each image's label file: by that file's own name, or else by the name that it states."""
    folders = {name: _folders(name.split("/")[:-1]) for name in images.files}
    exact: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, path in images.files.items():
        exact[*folders[name], stem_of(path.name)].append(name)
    above = _folders(images.root.absolute().parts)
    claims: dict[str, list[tuple[tuple[int, int], Path]]] = defaultdict(list)
    reasons = dict.fromkeys(stated, NO_IMAGE)
    for path, image_name in stated.items():
        label_folders = _folders(path.parts[len(root.parts) : -1])
        matches = [((0, 0), name) for name in exact.get((*label_folders, path.stem), ())]
        if not matches:
            bases = path.stem, image_name.replace("\\", "/").rpartition("/")[2]
            spelt = (names for base in bases if base for names in images.namesakes(base))
            where = _folders(path.absolute().parts[:-1])
            matches = [
                ((looseness, -_shared_end(where, (*above, *folders[name]))), name)
                for looseness, names in enumerate(spelt, 1)
                for name in names
                if _agree(label_folders, folders[name])
            ]
            best = min((rank for rank, _ in matches), default=None)
            matches = list(dict.fromkeys(match for match in matches if match[0] == best))
            if len(matches) > 1:
                matches, reasons[path] = [], "that could belong to several images"
        for rank, name in matches:
            claims[name].append((rank, path))
            reasons[path] = "whose image has another label file"
    pairs = {}
    for name, rivals in claims.items():
        rivals.sort()
        # Equal claims by exact names are a file in labels/ and its copy beside the image.
        if len(rivals) == 1 or rivals[0][0] < rivals[1][0] or rivals[0][0] == (0, 0):
            pairs[name] = max(
                (r[1] for r in rivals if r[0] == rivals[0][0]), key=lambda p: "labels" in p.parts
            )
    for path in sorted(stated.keys() - pairs.values()):
        account.leave_out("label file", reasons[path], path)
    return pairs


def _shared_end(a: Sequence[str], b: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, a[::-1], b[::-1])))


def _agree(a: Sequence[str], b: Sequence[str]) -> bool:
    """Unless one's folders contradict the other's, as day/ does night/."""
    short, long = sorted((a, b), key=len)
    return short in (long[: len(short)], long[len(long) - len(short) :])


def check_paired(
    images: Sequence[str], pairs: Mapping[str, Path], account: Account, *, backgrounds: bool
) -> None:
    """With `backgrounds`, an image with no label file counts as having no object."""
    bare = [name for name in images if name not in pairs]
    orphans = [tally for tally in account.left_out if tally.reason == NO_IMAGE]
    most = 0.5 if orphans and orphans[0].count > len(bare) / 2 else _MOST_UNLABELLED
    if len(bare) < len(images) and not (backgrounds and len(bare) > most * len(images)):
        return
    advice = "Check --images. If they really hold no object, give each an empty label file."
    if orphans:
        advice = f"There are {orphans[0]} Check --images, or name each label file after its image."
    raise InputError(
        f"{len(bare):,} of {counted(len(images), 'image')} under {account.folder} have no label "
        f"file of their name, such as {bare[0]}, so the figures would mislead. {advice}"
    )


def pair_entries(
    entries: Sequence[Entry], images: ImageFolder, account: Account
) -> list[str | None]:
    """The image of each entry of a file that names them."""
    matches = [images.find(entry.name) for entry in entries]
    owners: dict[str, Entry] = {}
    paired: list[str | None] = [None] * len(entries)
    for index in sorted(range(len(entries)), key=lambda index: matches[index][0]):
        entry, (looseness, candidates) = entries[index], matches[index]
        if looseness:  # a loose match takes no image that is another's
            candidates = [name for name in candidates if name not in owners]
        if len(candidates) > 1:
            raise InputError(
                f"{account.source}: {entry.name!r} could be {candidates[0]} or {candidates[1]} "
                f"under {images.root}. Point --images at the one folder that is meant."
            )
        if candidates and (owner := owners.setdefault(candidates[0], entry)).name != entry.name:
            raise InputError(
                f"{account.source}: both {owner.name!r} and {entry.name!r} would be "
                f"{candidates[0]}. Give --images the folder that holds them both."
            )
        paired[index] = candidates[0] if candidates else None
    if not entries:
        raise InputError(f"{account.source} names no image. Export it again, with its labels.")
    if not any(paired):
        raise InputError(
            f"No image of {account.source}, such as {entries[0].name!r}, is under {images.root}. "
            "Check --images."
        )
    return paired


def to_sample(
    entry: Entry, name: str, path: Path | None, account: Account, *, need_photo: bool = True
) -> Sample:
    """Make a sample of a reader's entry, and count its image and boxes in the account."""
    size = entry.size or (upright_size(path) if path else None)
    source: ImageSource | None = ImageFile(path) if path else None
    if not (path or need_photo) and (size or not entry.in_fractions):
        reach = np.reshape([box.xyxy[2:] for box in entry.boxes], (-1, 2)).max(axis=0, initial=1)
        source = AbsentPhoto(name, size or (math.ceil(reach[0]), math.ceil(reach[1])))
    lost = source is None or (size is None and entry.in_fractions)
    # A missing image keeps its boxes, so that the dataset stays the same one without it.
    truth = fit_boxes(entry, name, size, Account() if lost else account)
    if not lost:
        account.boxes += len(truth)
        account.crowds += sum(box.crowd for box in truth)
    elif entry.boxes:
        account.leave_out("box", "whose image is missing or unreadable", name, len(entry.boxes))
    if source:
        account.images += 1
    if size:
        truth += tuple(whole_image(size, label, crowd=True) for label in entry.incomplete)
    return Sample(name if entry.id is None else entry.id, name, source, size, truth, entry.checked)


def fit_boxes(entry: Entry, name: str, size: Size | None, account: Account) -> tuple[TrueBox, ...]:
    """In pixels, clipped to the image, and each only once."""
    kept: dict[TrueBox, None] = {}
    width, height = size or (1, 1)
    for box in entry.boxes:
        given = box.xyxy
        if entry.in_fractions:
            x0, y0, x1, y1 = (
                round(v * side, 3) for v, side in zip(given, (width, height) * 2, strict=True)
            )
            given = x0, y0, x1, y1
        x0, y0, x1, y1 = given
        if size is not None:
            x0, y0, x1, y1 = (
                max(0.0, x0),
                max(0.0, y0),
                min(x1, float(width)),
                min(y1, float(height)),
            )
        fitted, example = box._replace(xyxy=(x0, y0, x1, y1)), f"{box.label!r} in {name}"
        if x1 <= x0 or y1 <= y0:
            account.leave_out("box", "with no area inside the image", example)
        elif fitted in kept:
            account.leave_out("box", "repeating another", example)
        else:
            kept[fitted] = None
            # Rounding in a file's last digit is not worth a word.
            if max(abs(a - b) for a, b in zip(given, fitted.xyxy, strict=True)) > 0.05:
                account.adjust("box", "clipped to the image", example)
    return tuple(kept)
