"""Finding the cause of a group of errors: choose an edit on a few, and test it on the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from detexplain.core.boxes import area
from detexplain.data.dataset import ImageId
from detexplain.data.load import image_seed
from detexplain.evaluation.errors import Error
from detexplain.evaluation.slices import objects_called
from detexplain.experiment.effect import judge, paired_effect
from detexplain.experiment.outcome import Outcome
from detexplain.experiment.trials import Trial
from detexplain.perturb.edits import Brighten, Edit, Levels, Turn, jitter, zoom
from detexplain.runs.record import Record
from detexplain.stats.exact import ALPHA
from detexplain.studies.diagnose.causes.observation import error_places, nearness_to_fixed
from detexplain.studies.diagnose.causes.remedies import MOST_OF_VIEW
from detexplain.studies.diagnose.standing import Standing

DETAIL = "group causes"  # the key of their results in the manifest
MOST_GROUPS = 4
LEAST_IMAGES = 12
_SCREENED = 8  # the most errors on which the edit is chosen, each from a different image
_TESTED = 28  # the most further errors on which the chosen edit is tested
_LEAST_GAIN = 0.2  # the share of the errors that an edit must fix beyond its control

_ZOOMS = {"zooming in 2x": 2, "zooming in 4x": 4, "zooming out": 0.6}
_WHOLE_IMAGE_EDITS: dict[str, Edit] = {
    "brightening": Brighten(),
    "darkening": Levels(gamma=2),
    "more contrast": Levels(64, 192),
    **{f"turning by {90 * quarters}°": Turn(quarters) for quarters in (1, 2, 3)},
}
EDITS = (*_ZOOMS, *_WHOLE_IMAGE_EDITS)
PASSES_PER_GROUP = _SCREENED * (len(EDITS) + 1) + 2 * _TESTED

_SMALLER = "Train with more of them at this size, or with scale augmentation that shrinks."
_TURNED = "Train with rotation augmentation, or turn the photos upright first."
ACTIONS = {
    "zooming in 2x": _SMALLER,
    "zooming in 4x": _SMALLER,
    "zooming out": "Train with more close-ups of them, or with scale augmentation.",
    "brightening": "Brighten the photos first, or train with brightness augmentation.",
    "darkening": "Train with brighter photos, or with brightness augmentation.",
    "more contrast": "Train with duller photos, or with contrast augmentation.",
    **{f"turning by {90 * quarters}°": _TURNED for quarters in (1, 2, 3)},
}

RunTrials = Callable[[Sequence[tuple[ImageId, Trial]]], list[list[Outcome]]]


@dataclass(frozen=True)
class ErrorGroup:
    """Similar errors that may share a cause. `trouble` is the kind of their finding."""

    trouble: str
    name: str  # in the plural, as in "truck called car"
    errors: list[Error]


@dataclass(frozen=True)
class GroupCause:
    """The result of the search on one group. Its fields are JSON keys of the summary."""

    trouble: str
    group: str
    edit: str | None  # the edit that did best on the screened errors; None if none helped
    errors: int = 0  # the number of held-out errors on which the edit was then tested
    fixed: int = 0
    fixed_unedited: int = 0
    confirmed: bool = False


class StoredGroupCauses(BaseModel):
    """The causes of groups as a run's manifest keeps them."""

    records: str  # a digest of the images and labels that the causes were found on
    causes: list[GroupCause]


def notable_groups(standing: Standing) -> list[ErrorGroup]:
    """Return the groups of missed, misclassified and badly boxed objects that stand out.

    False alarms form no group, because almost any edit removes one.
    """
    missed, confused = standing.troubles["missed"], standing.troubles["wrong-class"]
    groups = [
        ErrorGroup("missed", f"missed {objects_called(name) if tag == 'slice' else name}", errors)
        for tag, name, _, errors in standing.weak_spots[:1]
    ] or [ErrorGroup("missed", "missed objects", missed)]
    for (truth, called), _ in standing.confusions[:2]:
        errors = [error for error in confused if error.labels == [called, truth]]
        groups.append(ErrorGroup("wrong-class", f"{truth} called {called}", errors))
    groups.append(ErrorGroup("bad-boxes", "badly boxed objects", standing.troubles["bad-boxes"]))
    for label, _ in Counter(error.labels[0] for error in missed).most_common(1):
        errors = [error for error in missed if error.labels == [label]]
        groups.append(ErrorGroup("missed", f"missed {label}", errors))
    return groups


def is_wanted(error: Error, types: Sequence[str], classes: Sequence[str]) -> bool:
    """Return whether an error stands for an unfound object, of the chosen types and classes."""
    has_class = not classes or bool(set(error.labels) & set(classes))
    return error.unfound is not None and error.kind in (types or [error.kind]) and has_class


def groups_to_test(
    standing: Standing, seed: int, types: Sequence[str], classes: Sequence[str]
) -> list[ErrorGroup]:
    """Return up to four groups, each with its largest object per image, in a random order.

    A fault of the whole photo shows best on a large object, which the model would otherwise find.
    Images of one scene count as one image.
    """
    every_miss = ErrorGroup("missed", "missed objects", standing.troubles["missed"])
    first, *others = notable_groups(standing)
    groups: list[ErrorGroup] = []
    for group in (first, every_miss, *others):
        wanted = (error for error in group.errors if is_wanted(error, types, classes))
        largest: dict[object, Error] = {}
        for error in sorted(wanted, key=lambda error: -area(np.array(error.targets[-1].xyxy))):
            largest.setdefault(error.image.group or error.image.id, error)
        errors = sorted(largest.values(), key=lambda error: image_seed(seed, error.image.id))
        if len(errors) >= LEAST_IMAGES and all(errors != other.errors for other in groups):
            groups.append(ErrorGroup(group.trouble, group.name, errors))
    return groups[:MOST_GROUPS]


def find_group_causes(
    groups: Sequence[ErrorGroup], records: Sequence[Record[Any]], run: RunTrials, seed: int
) -> list[GroupCause]:
    """Search for each group's cause. The groups share a 5% chance of any false cause."""
    sizes = {record.image: record.size for record in records}

    def trial(error: Error, name: str | None) -> tuple[ImageId, Trial]:
        """Return the trial of a named edit, or of no edit, under the image's own slight shift."""
        size = sizes[error.image.id]
        assert size is not None
        place = error_places(error, size)[0]
        edits = [_WHOLE_IMAGE_EDITS[name]] if name in _WHOLE_IMAGE_EDITS else []
        if name in _ZOOMS:
            room = MOST_OF_VIEW / np.subtract(place.xyxy[2:], place.xyxy[:2]).max()
            edits = [zoom(place.xyxy, round(min(_ZOOMS[name], max(float(room), 1)), 2))]
        shift = jitter(np.random.default_rng(image_seed(seed, error.image.id)))
        return error.image.id, Trial((*edits, shift), (place,))

    def measured(errors: Sequence[Error], names: Sequence[str | None]) -> np.ndarray:
        """Return whether each error is fixed, and how nearly, in shape (2, edits, errors)."""
        pairs = [(error, name) for name in names for error in errors]
        outcomes = run([trial(error, name) for error, name in pairs])
        labels = [error.labels[-1] for error, _ in pairs]
        rows = [
            (outcome.wins(label), nearness_to_fixed(outcome, label))
            for [outcome], label in zip(outcomes, labels, strict=True)
        ]
        return np.array(rows, float).T.reshape(2, len(names), len(errors))

    def cause(group: ErrorGroup) -> GroupCause:
        """Choose the best edit on the group's first errors, and test it on the next ones."""
        screened = min(_SCREENED, len(group.errors) // 3)
        fixed, nearness = measured(group.errors[:screened], [None, *EDITS])
        unedited, *merits = (0.25 * fixed + nearness).mean(axis=1)
        if max(merits) <= unedited:
            return GroupCause(group.trouble, group.name, None)
        edit = EDITS[int(np.argmax(merits))]
        (control, fixed), _ = measured(group.errors[screened:][:_TESTED], [None, edit])
        verdict = judge(paired_effect(fixed, control), _LEAST_GAIN, level=ALPHA / len(groups))
        counts = len(fixed), int(fixed.sum()), int(control.sum())
        return GroupCause(group.trouble, group.name, edit, *counts, verdict.is_present)

    return list(map(cause, groups))
