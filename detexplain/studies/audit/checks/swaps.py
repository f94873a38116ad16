"""Pasting objects into other scenes, to measure how much a class's own scenes help it.

A host is the object that a pasted object covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import grown
from detexplain.experiment.effect import Effect, paired_effect
from detexplain.experiment.outcome import Outcome
from detexplain.experiment.regions import with_rim
from detexplain.perturb.edits import MEDIAN, Edit, Hide, Paste
from detexplain.perturb.patches import WHOLE, Patch, cut_out, within_picture
from detexplain.studies.audit.context import AuditContext
from detexplain.studies.audit.subjects import Asked, Subject

_MARGIN = 0.03  # boxes grow by this share of their sides, so that the host is fully covered
_REUSE_COST = 0.3  # the penalty for each reuse of a host, added to its misfit in log side lengths
_MOST_HOSTS = 5000


@dataclass(frozen=True)
class EditedScene:
    """An object's place in an edited image, and what the model says there."""

    host: Subject
    edits: tuple[Edit, ...]
    outcome: Outcome

    @property
    def asked(self) -> Asked:
        """Return the trial that gave this outcome."""
        return self.host.trial(*self.edits)


@dataclass(frozen=True)
class Swap:
    """One object in a scene of the class under test, and in a scene without that class."""

    subject: Subject
    inside: EditedScene
    outside: EditedScene

    def gain(self, label: str) -> float:
        """Return how much more confident of the class the model is in the class's scene."""
        return self.inside.outcome.support(label) - self.outside.outcome.support(label)


def scene_effect(swaps: Sequence[Swap], label: str) -> Effect:
    """Return how much the class's scenes raise its confidence on the pasted objects."""
    inside = [swap.inside.outcome.support(label) for swap in swaps]
    return paired_effect(inside, [swap.outside.outcome.support(label) for swap in swaps])


def alone(subject: Subject) -> Hide:
    """Return the edit that hides all of an image but one object."""
    return Hide((Patch(WHOLE, with_rim(subject.box)),), MEDIAN)


class Swapper:
    """Pastes objects over hosts of a similar size and shape, so that the scenes stay whole."""

    def __init__(self, audit: AuditContext) -> None:
        self._audit = audit
        self._hosts = [s for objects in audit.objects.values() for s in objects][:_MOST_HOSTS]
        self._sides = np.array([self._log_sides(host) for host in self._hosts]).reshape(-1, 2)
        self._labels = np.array([host.label for host in self._hosts], object)
        self._images = np.array([host.image for host in self._hosts], object)

    def swap(self, label: str, subjects: Sequence[Subject]) -> list[Swap]:
        """Paste each subject into a scene of the class, and into a scene without it.

        If every image holds the class, its own scene is compared with no scene at all.
        """
        with_it = {subject.image for subject in self._audit.labelled[label]}
        foreign = np.array([image not in with_it for image in self._images], bool)
        uses = np.zeros(len(self._hosts))
        kept: list[Subject] = []
        scenes: list[tuple[Subject, tuple[Edit, ...]]] = []
        for subject in subjects:
            elsewhere = self._images != subject.image
            sides = (self._labels == label) & elsewhere, foreign & elsewhere
            if not foreign.any():
                scenes += [(subject, ()), (subject, (alone(subject),))]
            elif all(allowed.any() for allowed in sides):
                hosts = [self._host(subject, allowed, uses) for allowed in sides]
                scenes += [(host, (self._paste(subject, host),)) for host in hosts]
            else:
                continue
            kept.append(subject)
        outcomes = self._audit.outcomes([host.trial(*edits) for host, edits in scenes])
        seen = [EditedScene(*scene, o) for scene, o in zip(scenes, outcomes, strict=True)]
        return [Swap(*row) for row in zip(kept, seen[::2], seen[1::2], strict=True)]

    def _paste(self, subject: Subject, host: Subject) -> Paste:
        """Return the edit that pastes the subject's pixels over the host."""
        source, place = (within_picture(grown(s.box, _MARGIN)) for s in (subject, host))
        return Paste(cut_out(self._audit.picture(subject.image), source).copy(), place)

    def _host(self, subject: Subject, allowed: np.ndarray, uses: np.ndarray) -> Subject:
        """Return the allowed host that best fits the subject's size, and count it in `uses`."""
        misfit = np.abs(self._sides - self._log_sides(subject)).sum(axis=1) + _REUSE_COST * uses
        best = int(np.where(allowed, misfit, np.inf).argmin())
        uses[best] += 1
        return self._hosts[best]

    def _log_sides(self, subject: Subject) -> np.ndarray:
        """Return the logarithms of a box's width and height, relative to its image's long side."""
        size = np.array(self._audit.records[subject.image].size)
        sides = np.subtract(subject.box[2:], subject.box[:2]) * size / size.max()
        return np.log(np.maximum(sides, 1e-3))
