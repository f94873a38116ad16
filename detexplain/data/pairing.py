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
# These folder names say only what kind of file is inside, so pairing ignores them.
_GENERIC_FOLDERS = {"images", "labels", "annotations", "jpegimages", "img", "data"}
# The largest share of images that may lack a label file. The limit is a half if many label files
# lack an image too.
_MOST_UNLABELLED = 0.8


def _specific_folders(parts: Iterable[str]) -> tuple[str, ...]:
    """Return folder names in a comparable form, without generic ones such as "images"."""
    return tuple(
        usual_name(part.casefold()) for part in parts if part.casefold() not in _GENERIC_FOLDERS
    )


def pair_label_files(
    stated: Mapping[Path, str], root: Path, images: ImageFolder, account: Account
) -> dict[str, Path]:
    """Return the label file of each image that has one, and count the unpaired label files.

    `stated` maps each label file to the image name written inside it, or to "". A label file is
    paired by its own name, or else by that stated name. If several files claim one image, the
    closest match wins.
    """
    folders = {name: _specific_folders(name.split("/")[:-1]) for name in images.files}
    exact: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, path in images.files.items():
        exact[*folders[name], stem_of(path.name)].append(name)
    above = _specific_folders(images.root.absolute().parts)
    claims: dict[str, list[tuple[tuple[int, int], Path]]] = defaultdict(list)
    reasons = dict.fromkeys(stated, NO_IMAGE)
    for path, image_name in stated.items():
        label_folders = _specific_folders(path.parts[len(root.parts) : -1])
        matches = [((0, 0), name) for name in exact.get((*label_folders, path.stem), ())]
        if not matches:
            bases = path.stem, image_name.replace("\\", "/").rpartition("/")[2]
            spelt = (names for base in bases if base for names in images.namesakes(base))
            where = _specific_folders(path.absolute().parts[:-1])
            matches = [
                ((looseness, -_common_suffix_length(where, (*above, *folders[name]))), name)
                for looseness, names in enumerate(spelt, 1)
                for name in names
                if _folders_agree(label_folders, folders[name])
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
        # A tie between exact names means a file in labels/ and its copy beside the image. Any other
        # tie leaves the image unpaired.
        if len(rivals) == 1 or rivals[0][0] < rivals[1][0] or rivals[0][0] == (0, 0):
            tied = [file for rank, file in rivals if rank == rivals[0][0]]
            pairs[name] = max(tied, key=lambda file: "labels" in file.parts)
    for path in sorted(stated.keys() - pairs.values()):
        account.leave_out("label file", reasons[path], path)
    return pairs


def _common_suffix_length(a: Sequence[str], b: Sequence[str]) -> int:
    """Return how many trailing folder names two paths have in common."""
    return sum(1 for _ in takewhile(bool, map(str.__eq__, a[::-1], b[::-1])))


def _folders_agree(a: Sequence[str], b: Sequence[str]) -> bool:
    """Return whether one list of folders starts or ends the other, unlike day/ and night/."""
    short, long = sorted((a, b), key=len)
    return short in (long[: len(short)], long[len(long) - len(short) :])


def check_paired(
    images: Sequence[str], pairs: Mapping[str, Path], account: Account, *, backgrounds: bool
) -> None:
    """Raise InputError if too few images have a label file.

    If `backgrounds` is true, an image with no label file counts as having no object, so too many
    such images would mislead. Otherwise they are left out, and one labelled image is enough.
    """
    unlabelled = [name for name in images if name not in pairs]
    orphans = [tally for tally in account.left_out if tally.reason == NO_IMAGE]
    most = 0.5 if orphans and orphans[0].count > len(unlabelled) / 2 else _MOST_UNLABELLED
    if len(unlabelled) < len(images) and not (backgrounds and len(unlabelled) > most * len(images)):
        return
    advice = "Check --images. If they really hold no object, give each an empty label file."
    if orphans:
        advice = f"There are {orphans[0]} Check --images, or name each label file after its image."
    raise InputError(
        f"{len(unlabelled):,} of {counted(len(images), 'image')} under {account.folder} "
        f"have no label file of their name, such as {unlabelled[0]}, "
        f"so the figures would mislead. {advice}"
    )


def pair_entries(
    entries: Sequence[Entry], images: ImageFolder, account: Account
) -> list[str | None]:
    """Return the image of each entry, or None if it is missing, for labels that name images."""
    matches = [images.find(entry.name) for entry in entries]
    owners: dict[str, Entry] = {}
    paired: list[str | None] = [None] * len(entries)
    for index in sorted(range(len(entries)), key=lambda index: matches[index][0]):
        entry = entries[index]
        looseness, candidates = matches[index]
        if looseness:  # a loose match may not take an image that another entry already has
            candidates = [name for name in candidates if name not in owners]
        if len(candidates) > 1:
            raise InputError(
                f"{account.source}: {entry.name!r} could be {candidates[0]} or {candidates[1]} "
                f"under {images.root}. Point --images at the one folder that is meant."
            )
        owner = owners.setdefault(candidates[0], entry) if candidates else entry
        if owner.name != entry.name:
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
    # A missing image keeps its boxes, so that the dataset's digest is the same without the file.
    kept = _fit_boxes(entry, name, size, Account() if lost else account)
    truth = tuple(kept)
    origins = tuple(entry.origins[index] for index in kept.values() if entry.origins)
    if not lost:
        account.boxes += len(truth)
        account.crowds += sum(box.crowd for box in truth)
    elif entry.boxes:
        account.leave_out("box", "whose image is missing or unreadable", name, len(entry.boxes))
    if source:
        account.images += 1
    if size:
        truth += tuple(whole_image(size, label, crowd=True) for label in entry.incomplete)
    image = name if entry.id is None else entry.id
    return Sample(
        image,
        name,
        source,
        size,
        truth,
        entry.checked,
        label_file=entry.label_file,
        origins=origins,
    )


def _fit_boxes(entry: Entry, name: str, size: Size | None, account: Account) -> dict[TrueBox, int]:
    """Return an entry's boxes in pixels, clipped to the image, without empty or repeated ones.

    Each box maps to its index in the entry.
    """
    kept: dict[TrueBox, int] = {}
    width, height = size or (1, 1)
    for index, box in enumerate(entry.boxes):
        given = box.xyxy
        if entry.in_fractions:
            x0, y0, x1, y1 = (
                round(v * side, 3) for v, side in zip(given, (width, height) * 2, strict=True)
            )
            given = x0, y0, x1, y1
        x0, y0, x1, y1 = given
        if size is not None:
            x0, y0 = max(0.0, x0), max(0.0, y0)
            x1, y1 = min(x1, float(width)), min(y1, float(height))
        fitted = box._replace(xyxy=(x0, y0, x1, y1))
        example = f"{box.label!r} in {name}"
        if x1 <= x0 or y1 <= y0:
            account.leave_out("box", "with no area inside the image", example)
        elif fitted in kept:
            account.leave_out("box", "repeating another", example)
        else:
            kept[fitted] = index
            # Clipping that only undoes the rounding of a file's last digit is not reported.
            if max(abs(a - b) for a, b in zip(given, fitted.xyxy, strict=True)) > 0.05:
                account.adjust("box", "clipped to the image", example)
    return kept
