"""The objects that an audit's checks experiment on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import Corners, area, as_corners, clipped
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.experiment.outcome import Place, outcome_of, place_among
from detexplain.experiment.trials import Trial
from detexplain.perturb.edits import Edit
from detexplain.runs.record import Record

CENTRE: Corners = (0.2, 0.2, 0.8, 0.8)  # where a classifier's object is taken to be
_SURE = 0.5  # the confidence at which a detection stands in for a label

Asked = tuple[ImageId, Trial]  # a trial, with the image to run it on


@dataclass(frozen=True)
class Subject:
    """An object in one of the run's images."""

    image: ImageId
    place: Place
    label: str
    found: bool  # whether its class wins on its box in the unedited image

    @property
    def box(self) -> Corners:
        """Return the object's box, in fractions of the image."""
        return self.place.xyxy

    def trial(self, *edits: Edit) -> Asked:
        """Return the trial that applies these edits, and reads the outcome at this object."""
        return self.image, Trial(edits, (self.place,))


def subjects_of(record: Record[Any], model: Detector, threshold: float) -> list[Subject]:
    """Return an image's objects, the largest first.

    If the image has no labels, the model's confident detections stand in for them.
    """
    assert record.detections is not None
    assert record.size is not None
    shown = record.detections.above(threshold)
    truth = record.truth
    if truth is None:
        sure = shown.above(_SURE)
        pairs = zip(sure.xyxy, sure.classes, strict=True)
        truth = tuple(TrueBox(as_corners(xyxy), model.labels[c], False) for xyxy, c in pairs)
    subjects = []
    for index, box in enumerate(truth):
        xyxy = clipped(box.xyxy, record.size)
        if box.crowd or box.label not in model.labels or area(xyxy) <= 0:
            continue
        labelled = None if record.truth is None else index
        place = place_among(xyxy.tolist(), record.size, record.truth or (), labelled)
        place = Place(CENTRE) if model.is_classifier else place
        found = outcome_of(model, shown, record.size, place, threshold).wins(box.label)
        subjects.append(Subject(record.image, place, box.label, found))
    return sorted(subjects, key=lambda subject: -area(np.array(subject.box)))


def balanced(groups: Iterable[Sequence[Subject]], count: int) -> list[Subject]:
    """Take up to `count` subjects from the groups in turn, and at most one from an image."""
    turns = sorted(
        ((rank, subject) for group in groups for rank, subject in enumerate(group)),
        key=lambda turn: turn[0],
    )
    chosen: dict[ImageId, Subject] = {}
    for _, subject in turns:
        chosen.setdefault(subject.image, subject)
    return list(chosen.values())[:count]
