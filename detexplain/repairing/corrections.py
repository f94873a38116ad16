"""Turning ticked labels into corrections of the source's own labels."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError, field_validator

from detexplain.core.boxes import MATCH_IOU, Corners, as_corners, clipped, iou
from detexplain.core.errors import InputError
from detexplain.core.labels import match_label
from detexplain.data.account import counted
from detexplain.data.dataset import TrueBox
from detexplain.data.readers.coco import first_fault
from detexplain.findings.finding import names_in_words
from detexplain.io.archive import Json
from detexplain.io.files import encodable, read_text
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.source import Correction, DatasetPhoto, SourceData

_SAME_LABEL = 0.97  # the IoU from which a label is the one that was ticked
_DONE = {"missing": "added", "wrong class": "given another class", "badly drawn": "redrawn"}


class Tick(BaseModel):
    """A row of label_review.csv that the user ticked. The model's box is taken to be right."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: str
    image: str
    file: str
    label: str
    x0: FiniteFloat
    y0: FiniteFloat
    x1: FiniteFloat
    y1: FiniteFloat
    true_label: str | None = None
    true_x0: FiniteFloat | None = None
    true_y0: FiniteFloat | None = None
    true_x1: FiniteFloat | None = None
    true_y1: FiniteFloat | None = None
    label_file: str | None = None

    @field_validator("kind")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        if kind not in _DONE:
            raise ValueError(f"expected {names_in_words(list(_DONE), last='or')}")
        return kind

    @property
    def true_box(self) -> Corners:
        return self.true_x0 or 0, self.true_y0 or 0, self.true_x1 or 0, self.true_y1 or 0


def read_ticks_csv(path: Path) -> list[Tick]:
    """Read the ticked labels that a report saved, or any rows of label_review.csv."""

    def plain(cell: str | None) -> str | None:
        """Undo the quote that keeps a spreadsheet from running a cell as a formula."""
        return cell[1:] if cell and cell[0] == "'" and cell[1:2] in "=+-@\t\r" else cell or None

    ticks = []
    for number, row in enumerate(csv.DictReader(io.StringIO(read_text(path, "CSV", 1 << 26))), 2):
        try:
            ticks.append(Tick.model_validate({k: plain(v) for k, v in row.items() if k}))
        except ValidationError as error:
            raise InputError(
                f"{path}, line {number}, column {first_fault(error)[1:]}. Give the file that a "
                'report\'s "Save ticked as CSV" wrote, or some rows of label_review.csv.'
            ) from error
    return ticks


def ticks_of(rows: Sequence[Json]) -> list[Tick]:
    return [Tick.model_validate(row) for row in rows]


def correct_labels(
    ticks: Sequence[Tick], source: SourceData, split: str, has_outlines: bool
) -> tuple[list[DatasetChange], list[str]]:
    """Give the photos of a split their corrections. Also return why any tick was not applied."""
    by_name = defaultdict(list)
    for photo in sorted(source.photos, key=lambda photo: photo.old_split != split):
        by_name[encodable(photo.sample.name)].append(photo)
    done: Counter[str] = Counter()
    photos, skipped = [], []
    for tick in ticks:
        try:
            namesakes = [one for one in by_name[tick.file] if _is_meant(tick, one, split)]
            if not namesakes:
                raise NotRepairable("the dataset no longer has that image.")
            photo = namesakes[0]
            photo.corrections.append(_correction(tick, photo, source.class_names, has_outlines))
        except NotRepairable as error:
            skipped.append(f"The tick on {tick.true_label or tick.label} in {tick.file}: {error}")
        else:
            done[tick.kind] += 1
            photos.append(photo)
    if not done:
        return [], skipped
    counts = names_in_words([f"{count:,} {_DONE[kind]}" for kind, count in done.items()])
    text = f"Corrected {counted(done.total(), 'ticked label')}, as the model saw them: {counts}."
    if has_outlines and done["missing"]:
        text += " An added label's outline is just its box, so redraw it if you train on outlines."
    return [
        DatasetChange("labels", text, done.total(), examples=list(dict.fromkeys(photos)))
    ], skipped


def _is_meant(tick: Tick, photo: DatasetPhoto, split: str) -> bool:
    """Return whether a tick is on this photo, and not on one of its name in another split."""
    if not (tick.label_file and photo.sample.label_file):
        return photo.old_split == split
    # The dataset may have been named from another folder, so only the paths' ends are compared.
    paths = Path(tick.label_file), Path(encodable(str(photo.sample.label_file)))
    depth = 3 if paths[0].parent.name == "labels" else 2  # enough to hold the split's name
    pairs = zip(*(path.parts[::-1][:depth] for path in paths), strict=False)
    return all(first == second for first, second in pairs)


def _correction(
    tick: Tick, photo: DatasetPhoto, class_names: Sequence[str], has_outlines: bool
) -> Correction:
    """Return what a tick changes, or raise NotRepairable if it no longer fits the labels."""
    sample = photo.sample
    corners = np.array([tick.x0, tick.y0, tick.x1, tick.y1])
    xyxy = as_corners((clipped(corners, sample.size) if sample.size else corners).round(2))
    index = match_label(tick.label, class_names)
    if index is None and tick.kind != "badly drawn":
        raise NotRepairable(f"the dataset has no class {tick.label!r}. Add that class first.")
    label = tick.label if index is None else class_names[index]

    def fits(box: TrueBox, other: Corners, least: float) -> bool:
        return bool(iou(np.array([box.xyxy]), np.array([other]))[0, 0] >= least)

    if tick.kind == "missing":
        if any(box.label == label and fits(box, xyxy, MATCH_IOU) for box in photo.truth):
            raise NotRepairable("that object has a label by now.")
        return Correction(None, TrueBox(xyxy, label, False), None)
    corrected = [one.old for one in photo.corrections]
    for number, old in enumerate(sample.truth or ()):
        is_named = match_label(tick.true_label or "", [old.label]) is not None
        if is_named and old not in corrected and fits(old, tick.true_box, _SAME_LABEL):
            origin = sample.origins[number] if number < len(sample.origins) else None
            if tick.kind == "wrong class":
                return Correction(old, old._replace(label=label), origin)
            if has_outlines:
                raise NotRepairable("a box can't replace an outline. Redraw it in your own tool.")
            return Correction(old, old._replace(xyxy=xyxy), origin)
    raise NotRepairable(
        "that label has changed since. Diagnose again, and see if it is still listed."
    )
