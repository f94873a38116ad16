"""Images with their true boxes."""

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
    xyxy: tuple[float, float, float, float]
    label: str
    crowd: bool  # it is not scored, and nor is a detection of it

    @property
    def difficult(self) -> bool:
        return isinstance(self, DifficultBox)


class DifficultBox(TrueBox):
    """VOC's: a `crowd` of one object, which excuses only a detection that matches it."""

    __slots__ = ()


@dataclass(frozen=True)
class Sample:
    id: ImageId
    name: str  # as the dataset gives it
    source: ImageSource | None  # None where the file is missing
    size: Size | None  # that the boxes were drawn on
    truth: tuple[TrueBox, ...] | None  # None where nothing is known, unlike "no object"
    checked: frozenset[str] | None = None  # the classes that labellers looked for, if not all
    predicted: DetectionTable | None = None  # where stored predictions stand for a model
    # Images of one group, such as a video's frames, are not independent, and count as one in
    # every interval and test. An image with no group is a group of its own.
    group: str | None = None

    @property
    def path(self) -> Path | None:
        """The image's file, if it is one."""
        return self.source.path if isinstance(self.source, ImageFile) else None

    @property
    def location(self) -> str:
        """The path that a command would name the image by, or "" if it has none."""
        return self.source.location if self.source else ""

    def pixels(self, levels: Levels) -> np.ndarray:
        """Decode the image, and check that it is the one that its labels were drawn on."""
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
        if self.truth is None:
            return self
        truth = tuple(box._replace(label=labels.get(box.label, box.label)) for box in self.truth)
        checked = self.checked and frozenset(labels.get(name, name) for name in self.checked)
        return replace(self, truth=truth, checked=checked)


def whole_image(size: Size, label: str, *, crowd: bool) -> TrueBox:
    return TrueBox((0.0, 0.0, float(size[0]), float(size[1])), label, crowd)


@dataclass
class Entry:
    """What a dataset says of one image. Every reader yields these."""

    name: str  # of the image, or "" where only the label file's own name tells
    boxes: list[TrueBox] = field(default_factory=list)
    id: ImageId | None = None
    size: Size | None = None
    in_fractions: bool = False  # of the image, in place of pixels
    incomplete: tuple[str, ...] = ()  # classes of which it may hold more objects than have boxes
    checked: frozenset[str] | None = None
    split: str | None = None


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]
    account: Account = field(default_factory=Account)
    numbers: Mapping[str, int] = field(default_factory=dict)  # of classes that have no real name
    classes: Mapping[ImageId, str] = field(default_factory=dict)  # by id, if the labels give ids
    declared: tuple[str, ...] = ()  # the splits that its index names, whether they are there or not
    split_lists: tuple[Path, ...] = ()  # the files and folders that its index names, for any split

    def digest(self) -> str:
        """Equal for datasets with equal content, however their files were saved."""
        digest = hashlib.sha256()
        for sample in sorted(self.samples, key=lambda sample: str(sample.id)):
            boxes = [([round(v, 2) for v in box.xyxy], *box[1:]) for box in sample.truth or ()]
            digest.update(json.dumps([sample.id, sorted(boxes)]).encode())
        return digest.hexdigest()

    def match_labels(
        self, labels: Sequence[str], class_map: Mapping[str, str], whole: bool = True
    ) -> dict[str, str]:
        """The model's label for each class that has one. It goes into the account too.

        Only a `whole` dataset has every class that `class_map` names.
        """
        used = sorted({box.label for sample in self.samples for box in sample.truth or ()})
        matched = {n: labels[i] for n in used if (i := match_label(n, labels)) is not None}
        matched = {
            n: labels[i] for n in used if (i := self.numbers.get(n, len(labels))) < len(labels)
        } | matched
        for name, label in class_map.items():
            if (index := match_label(name, used)) is not None:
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
        """After `match_labels`. With `backgrounds`, images that hold no object are enough."""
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
