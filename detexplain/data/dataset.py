"""The types that hold a dataset: its images and their ground-truth boxes."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError, suggest
from detexplain.core.frame import Size, size_of
from detexplain.core.labels import find_label, match_label
from detexplain.data.account import Account, counted, listed
from detexplain.data.sources import ImageFile, ImageSource
from detexplain.io.levels import Levels

ImageId = int | str


class TrueBox(NamedTuple):
    """A ground-truth box."""

    xyxy: tuple[float, float, float, float]
    label: str
    crowd: bool  # a crowd box is not scored, and neither is a detection of it

    @property
    def difficult(self) -> bool:
        return isinstance(self, DifficultBox)


class DifficultBox(TrueBox):
    """A box that Pascal VOC marks as difficult.

    It is a `crowd` that holds one object, so only a detection that matches the box is ignored.
    """

    __slots__ = ()


class Origin(NamedTuple):
    """Where a label file holds a box."""

    row: int  # the line of a YOLO file, from 1, or the index in a COCO file's annotations
    id: ImageId | None = None  # the annotation's id, in a COCO file


@dataclass(frozen=True)
class Sample:
    """One image of a dataset, with its labels."""

    id: ImageId
    name: str  # as the dataset gives it
    source: ImageSource | None  # None where the file is missing
    size: Size | None  # the image size that the boxes were drawn on
    truth: tuple[TrueBox, ...] | None  # None if unlabelled, and empty if there is no object
    checked: frozenset[str] | None = None  # the classes that labellers looked for, if not all
    predicted: DetectionTable | None = None  # set if stored predictions replace the model
    # Images of one group, such as a video's frames, are not independent, and count as one in
    # every interval and test. An image with no group is a group of its own.
    group: str | None = None
    label_file: Path | None = None  # for labels that were read from a YOLO or a COCO file,
    origins: tuple[Origin, ...] = ()  # and where that file holds each box of `truth`

    @property
    def path(self) -> Path | None:
        """Return the path of the image, or None if the image is not a file."""
        return self.source.path if isinstance(self.source, ImageFile) else None

    @property
    def location(self) -> str:
        """Return the path that names the image on a command line, or "" if it has none."""
        return self.source.location if self.source else ""

    def pixels(self, levels: Levels) -> np.ndarray:
        """Decode the image, and check that it has the size that its labels were drawn on."""
        if self.source is None:
            raise InputError(f"The image {self.name} is not in the image folder.")
        pixels = self.source.pixels(self.name, self.size, levels)
        if self.size not in (None, size_of(pixels)):
            raise InputError(
                f"The image {self.name} is {size_of(pixels)}, but its boxes were drawn on "
                f"{self.size}. Use the image that was annotated."
            )
        return pixels

    def renamed(self, labels: Mapping[str, str]) -> "Sample":
        """Return a copy whose class names are replaced according to `labels`."""
        if self.truth is None:
            return self
        truth = tuple(box._replace(label=labels.get(box.label, box.label)) for box in self.truth)
        checked = self.checked and frozenset(labels.get(name, name) for name in self.checked)
        return replace(self, truth=truth, checked=checked)


def whole_image(size: Size, label: str, *, crowd: bool) -> TrueBox:
    """Return a ground-truth box that covers the whole image."""
    return TrueBox((0.0, 0.0, float(size[0]), float(size[1])), label, crowd)


@dataclass
class Entry:
    """What the label files say about one image. Every format's reader returns these."""

    name: str  # the image's name, or "" if only the label file's own name identifies it
    boxes: list[TrueBox] = field(default_factory=list)
    id: ImageId | None = None
    size: Size | None = None
    in_fractions: bool = False  # whether the boxes are in fractions of the image instead of pixels
    incomplete: tuple[str, ...] = ()  # classes that may have unlabelled objects in this image
    checked: frozenset[str] | None = None  # the classes that labellers looked for, if not all
    split: str | None = None
    label_file: Path | None = None
    origins: list[Origin] = field(default_factory=list)  # of each box, if the format has them


@dataclass(frozen=True)
class Dataset:
    """The images of one split, with the account of how they were read."""

    samples: tuple[Sample, ...]
    account: Account = field(default_factory=Account)
    # The class index of each placeholder name, if the dataset gives its classes no names.
    numbers: Mapping[str, int] = field(default_factory=dict)
    # Class names by id, if the labels give ids.
    classes: Mapping[ImageId, str] = field(default_factory=dict)
    # The splits that the index file, such as data.yaml, names, whether or not they exist.
    declared: tuple[str, ...] = ()
    # The list files and folders that the index file names, for any split.
    split_lists: tuple[Path, ...] = ()

    def digest(self) -> str:
        """Return a hash of the image ids and boxes, which is the same however they were saved."""
        digest = hashlib.sha256()
        for sample in sorted(self.samples, key=lambda sample: str(sample.id)):
            boxes = [([round(v, 2) for v in box.xyxy], *box[1:]) for box in sample.truth or ()]
            digest.update(json.dumps([sample.id, sorted(boxes)]).encode())
        return digest.hexdigest()

    def match_labels(
        self, labels: Sequence[str], class_map: Mapping[str, str], whole: bool = True
    ) -> dict[str, str]:
        """Return the model's label for each dataset class that has one, and update the account.

        If `whole` is true, a class in `class_map` that the dataset lacks is an error. A part of a
        dataset need not have every class.
        """
        used = sorted({box.label for sample in self.samples for box in sample.truth or ()})
        matched: dict[str, str] = {}
        for name in used:
            if name in self.numbers and self.numbers[name] < len(labels):
                matched[name] = labels[self.numbers[name]]
        for name in used:  # a match by name overrides a match by number
            index = match_label(name, labels)
            if index is not None:
                matched[name] = labels[index]
        for name, label in class_map.items():
            index = match_label(name, used)
            if index is not None:
                matched[used[index]] = labels[find_label(label, labels)]
            elif whole:
                raise InputError(f"The dataset has no box of class {name!r}. {suggest(name, used)}")
        account = self.account
        account.classes = {name: matched.get(name) for name in used}
        for sample in self.samples:
            for box in sample.truth or ():
                if box.label not in matched and sample.source and not box.crowd:
                    account.boxes -= 1
                    account.leave_out(
                        "box", "of a class that the model lacks", f"{box.label!r} in {sample.name}"
                    )
        return matched

    def check_scorable(self, *, backgrounds: bool = False) -> None:
        """Raise InputError if no box can be scored. Call this after `match_labels`.

        If `backgrounds` is true, images that hold no object are enough.
        """
        account = self.account
        if account.boxes > account.crowds:
            return
        if account.classes and not any(account.classes.values()):
            raise InputError(
                f"No class name of the dataset matches one of the model's, so nothing can be "
                f"scored. The dataset has {listed(list(account.classes), 5)}. Give the model's "
                "names with --names, or pair them with --class-map DATASET_NAME=MODEL_NAME."
            )
        if account.crowds:
            raise InputError(
                f"All {counted(account.crowds, 'box')} of {account.source} are marked as crowds or "
                "as difficult, so nothing can be scored. If they are single objects, export them "
                "with iscrowd 0."
            )
        if backgrounds and not any(account.cautions()):
            return
        raise InputError(
            f"{account.source} has no box for these images, so nothing can be scored. Give "
            "labelled images, or another --split. " + " ".join(account.cautions())
        )
