"""The trial of objects under a simulated condition, and what the model then called them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from detexplain.experiment.trials import Trial
from detexplain.findings.replay import TrialPair
from detexplain.studies.audit.checks.conditions import Condition
from detexplain.studies.audit.subjects import Asked, Subject

LOST = 0.2  # a condition's limit is the strength at which this share of objects is lost


@dataclass(frozen=True)
class Tested:
    """What the model called one object under one condition."""

    subject: Subject
    side: int  # the side, 0 to 3, from which a directional edit came
    called: str | None
    pair: TrialPair  # the object under a slight shift, and under the condition

    @property
    def lost(self) -> bool:
        return self.called != self.subject.label


Results = dict[tuple[str, int], list[Tested]]  # by condition and level of strength


def trial_under(
    condition: Condition, strength: float, objects: Sequence[Subject], side: int
) -> Asked:
    """Return the trial of one image's objects under a condition.

    An edit that turns or moves the image is aimed at the first object.
    """
    edit = condition.edit(strength, [subject.box for subject in objects], side)
    places = tuple(replace(subject.place, least_iou=condition.least_iou) for subject in objects)
    return objects[0].image, Trial((edit,), places)
