"""The record of how a dataset was read, and of everything that was left out of it."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

What = Literal["image", "label file", "box", "prediction"]
OTHER_SPLIT = "of another split"


def listed(names: Sequence[str], most: int = 10) -> str:
    """Join up to `most` quoted names with commas, and say how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def counted(number: int, what: str) -> str:
    """Return a number with its noun in the singular or plural, such as "3 boxes"."""
    plural = "es" if what.endswith(("x", "s")) else "s"
    return f"{number:,} {what}{'' if number == 1 else plural}"


class Tally(BaseModel):
    """A count of the items that were left out or adjusted for one reason, with one example."""

    what: What
    reason: str
    example: str
    count: int = 0

    def __str__(self) -> str:
        example = re.sub("^The ", "the ", self.example)
        return f"{counted(self.count, self.what)} {self.reason}, such as {example}."


class Account(BaseModel):
    """How a dataset was read. A run's summary stores this under "dataset".

    Every image, label file, box and prediction is counted either as used or as left out.
    """

    format: str = "images with no labels"
    source: str | None = None
    folder: str = ""
    split: str | None = None
    other_splits: list[str] = []
    images: int = 0
    unit: str = "image"  # what `images` counts
    label_files: int = 0
    boxes: int = 0
    crowds: int = 0  # how many of `boxes` are crowds
    predictions: int | None = None  # how many are used, if stored predictions replace the model
    classes: dict[str, str | None] = {}  # the model's label for each dataset class, if it has one
    left_out: list[Tally] = []
    adjusted: list[Tally] = []  # items that are used, but not exactly as given
    readings: list[str] = []  # sentences that say how ambiguous input was interpreted

    def leave_out(self, what: What, reason: str, example: object, count: int = 1) -> None:
        """Count items that are not used. The first example for each reason is kept."""
        _add(self.left_out, Tally(what=what, reason=reason, example=str(example)), count)

    def adjust(self, what: What, reason: str, example: object) -> None:
        """Count one item that is used in a changed form, such as a clipped box."""
        _add(self.adjusted, Tally(what=what, reason=reason, example=str(example)), 1)

    def overview(self) -> list[str]:
        """Return the lines that tell the user which data was read."""
        split = f", split {self.split}" if self.split else ""
        if self.other_splits:
            split += f" (--split chooses {' or '.join(self.other_splits)})"
        where = "in this folder" if self.folder == "." else f"under {self.folder}"
        lines = [f"Data: {self.format}{split}. {counted(self.images, self.unit)} {where}"]
        if self.boxes:
            crowds = f" ({self.crowds:,} are crowds, which are not scored)" if self.crowds else ""
            lines[0] += f", with {counted(self.boxes, 'box')}{crowds}"
        lines[0] += "."
        if self.predictions is not None:
            lines.append(f"Predictions: {counted(self.predictions, 'box')}.")
        if self.classes:
            known = {name: label for name, label in self.classes.items() if label}
            renamed = [f"{name} = {label}" for name, label in known.items() if name != label]
            spelt = f", among them {listed(renamed, 4)}" if renamed else ""
            lines.append(f"Classes: the model has {len(known):,} of {len(self.classes):,}{spelt}.")
        return lines + [
            f"Left out: {tally}" for tally in self.left_out if tally.reason == OTHER_SPLIT
        ]

    def cautions(self) -> Iterator[str]:
        """Yield a message for each interpretation, omission or change that may be unexpected."""
        yield from self.readings
        if unknown := [name for name, label in self.classes.items() if label is None]:
            yield (
                f"The model has no class for {listed(unknown)}, so those true boxes are left "
                "out. Pair them with --class-map DATASET_NAME=MODEL_NAME."
            )
        if self.crowds == self.boxes > 0:
            yield "Every box is marked as a crowd, so none can be scored."
        yield from (f"Left out: {tally}" for tally in self.left_out if tally.reason != OTHER_SPLIT)
        yield from (f"Used: {tally}" for tally in self.adjusted)


def _add(tallies: list[Tally], new: Tally, count: int) -> None:
    """Add `count` to the tally that has the same kind and reason as `new`, or start that tally."""
    same = next((t for t in tallies if (t.what, t.reason) == (new.what, new.reason)), None)
    if same is None:
        same = new
        tallies.append(same)
    same.count += count
