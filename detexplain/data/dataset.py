"""Images with their true boxes."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from detexplain.core.errors import InputError, notify, suggest
from detexplain.core.frame import Size
from detexplain.core.labels import find_label, match_label

ImageId = int | str


class TrueBox(NamedTuple):
    xyxy: tuple[float, float, float, float]
    label: str
    crowd: bool


@dataclass(frozen=True)
class Sample:
    id: ImageId
    name: str  # as the dataset gives it
    path: Path | None  # None where the file is missing
    size: Size | None  # that the boxes were drawn on
    truth: tuple[TrueBox, ...] | None  # None where nothing is known, unlike "no object"


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]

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
        """The model's label for each class that has one. Only a `whole` set has them all."""
        used = sorted({box.label for sample in self.samples for box in sample.truth or ()})
        matched = {n: labels[i] for n in used if (i := match_label(n, labels)) is not None}
        for name, label in class_map.items():
            if (index := match_label(name, used)) is not None:
                matched[used[index]] = labels[find_label(label, labels)]
            elif whole:
                raise InputError(f"The dataset has no box of class {name!r}. {suggest(name, used)}")
        if unmatched := [name for name in used if name not in matched]:
            notify(
                f"The model has no class for {listed(unmatched)}, so those true boxes are left "
                "out. Pair them with --class-map DATASET_NAME=MODEL_NAME."
            )
        return matched


def listed(names: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def fit_boxes(
    boxes: Sequence[TrueBox], size: Size | None, repairs: Counter[str]
) -> tuple[TrueBox, ...]:
    """Clip boxes to the image, skip those with no area in it, and count both in `repairs`."""
    kept = []
    for box in boxes:
        x0, y0, x1, y1 = box.xyxy
        if size is not None:
            x0, y0, x1, y1 = (
                max(0.0, x0),
                max(0.0, y0),
                min(x1, size[0] + 0.0),
                min(y1, size[1] + 0.0),
            )
        if x1 <= x0 or y1 <= y0:
            repairs["skipped, having no area inside their image"] += 1
            continue
        # Rounding in a file's last digit is not worth a notice.
        if max(abs(a - b) for a, b in zip(box.xyxy, (x0, y0, x1, y1), strict=True)) > 0.05:
            repairs["clipped to their image"] += 1
        kept.append(box._replace(xyxy=(x0, y0, x1, y1)))
    return tuple(kept)


def report_repairs(repairs: Counter[str], source: Path) -> None:
    if repairs:
        counts = "; ".join(f"{count:,} {what}" for what, count in sorted(repairs.items()))
        notify(f"Boxes in {source}: {counts}.")
