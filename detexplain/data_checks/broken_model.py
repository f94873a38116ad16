"""Detecting broken models, which find nothing, ignore the image, or have mixed-up class names."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from detexplain.core.boxes import MATCH_IOU
from detexplain.data.account import counted
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.findings.finding import Finding, names_in_words
from detexplain.runs.record import Record

CHECK_THE_SETUP = (
    "Check the weights, the --layout and the preprocessing: --size, --resize and --channels."
)
_NEXT_TO_NONE = 0.05  # a recall, or the share of unlabelled images with a box
_LEAST_IMAGES = 4  # the fewest distinct images on which an answer can be called constant
_CONSTANT = 0.9  # the share of images that get the very same best box
_LEAST_OBJECTS = 4  # the fewest objects of a class on which it can be called renamed
_RENAMED = 0.7  # at least this share of a renamed class's boxes get one other name
_KEPT = 0.15  # and at most this share keep their own name


def finds_nothing(
    records: Sequence[Record[Any]], board: Scoreboard, threshold: float
) -> Iterator[Finding]:
    """Yield a finding if the model finds almost no labelled object.

    Without labels, the test is whether almost no image has a detection.
    """
    if objects := len(board.found_at):
        found = int((board.found_at > threshold).sum())
        total = objects
        text = (
            f"it finds {f'only {found:,}' if found else 'none'} of the {counted(total, 'object')}"
        )
    elif records and all(record.truth is None for record in records):
        found = sum(bool(len(image.above(threshold).detections)) for image in board.images)
        total = len(records)
        text = f"it finds nothing in {total - found:,} of the {counted(total, 'image')}"
    else:
        return
    if found <= _NEXT_TO_NONE * total:
        yield Finding(
            kind="nothing-found",
            severity="stop",
            text=f"At confidence {threshold:g} {text}.",
            action=f"{CHECK_THE_SETUP} With labels, detexplain diagnose measures those settings.",
            figures={"found": found, "objects": objects},
            cost=0.9,
        )


def constant_answers(records: Sequence[Record[Any]], threshold: float) -> Iterator[Finding]:
    """Yield a finding if different images all get the same best box, class and confidence."""
    different = {record.group or record.sha256: record for record in records}.values()
    answers: Counter[tuple[float, ...]] = Counter()
    for record in different:
        if record.size and record.detections and record.detections.confidence[0] > threshold:
            x0, y0, x1, y1, confidence, index = record.detections.to_rows()[0]
            in_pixels = x0, y0, x1, y1
            for box in {in_pixels, tuple(np.divide(in_pixels, np.tile(record.size, 2)))}:
                answers[*np.round([*box, confidence], 4), index] += 1
    count = max(answers.values(), default=0)
    # Labels that never change, as of one part on a jig, make a constant answer the right one.
    labels = {record.truth for record in different}
    answer_should_vary = None in labels or len(labels) > 1
    if count >= max(_LEAST_IMAGES, _CONSTANT * len(different)) and answer_should_vary:
        yield Finding(
            kind="constant",
            severity="stop",
            text=(
                f"It gives the very same answer for {count:,} of {len(different):,} different "
                "images, so it does not look at them."
            ),
            action=CHECK_THE_SETUP,
            figures={"alike": count, "images": len(different)},
            cost=0.95,
        )


def swapped_names(board: Scoreboard, threshold: float) -> Iterator[Finding]:
    """Yield a finding if several classes each get another's name, as with a misordered list."""
    called: dict[str, Counter[str]] = defaultdict(Counter)
    for image in (image.above(threshold) for image in board.images):
        for index in np.flatnonzero(image.counted).tolist():
            rows = np.flatnonzero(image.overlaps[:, index] >= MATCH_IOU)
            if len(rows):
                called[image.truth[index].label][image.called[rows[0]]] += 1
    renamed = {}
    for label, names in called.items():
        [(name, count)] = names.most_common(1)
        total = names.total()
        if count >= max(_LEAST_OBJECTS, _RENAMED * total) and names[label] <= _KEPT * total:
            renamed[label] = name
    # A class that takes over other classes and keeps its own objects is a confusion, not a swap.
    swapped = {c: name for c, name in renamed.items() if name in renamed or name not in called}
    if len(set(swapped.values())) >= 2:
        pairs = [
            f"{c} is called {name} ({called[c][name]:,} of {called[c].total():,})"
            for c, name in swapped.items()
        ]
        yield Finding(
            kind="swapped-names",
            severity="stop",
            text=f"Its class names seem to be in the wrong order: {names_in_words(pairs, 3)}.",
            action=(
                "Give --names in the order that it was trained with. If they are right, check the "
                "order of its colours with --channels."
            ),
            classes=list(swapped),
            figures={"classes": len(swapped)},
            cost=0.93,
        )
