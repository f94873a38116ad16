"""Objects pasted over others, in scenes of their own class and in scenes without it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import Corners, as_corners, clipped, grown
from detexplain.data.dataset import ImageId
from detexplain.perturb.edits import Paste, cut_out
from detexplain.studies.audit.lab import Lab, Subject
from detexplain.studies.audit.shots import Look

_MARGIN = 0.03  # of a box's sides, so that the host is covered
_REUSE_COST = 0.3  # of a host, against a misfit in the logarithms of the sides
_MOST_HOSTS = 5000


@dataclass(frozen=True)
class Swap:
    subject: Subject
    host: Subject  # the object that it covers
    paste: Paste
    called: str | None

    @property
    def at_home(self) -> bool:
        return self.host.label == self.subject.label

    @property
    def survives(self) -> bool:
        return self.called == self.subject.label

    @property
    def look(self) -> tuple[ImageId, Look]:
        return self.host.look(self.paste)


def with_margin(box: Corners, margin: float) -> Corners:
    return as_corners(clipped(grown(box, margin), (1, 1)).round(4))


class Swapper:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        known = set(lab.model.labels)
        hosts = [s for objects in lab.objects.values() for s in objects if s.label in known]
        self._hosts = hosts[:_MOST_HOSTS]
        self._sides = np.array([self._log_sides(host) for host in self._hosts]).reshape(-1, 2)
        self._labels = np.array([host.label for host in self._hosts], object)
        self._images = np.array([host.image for host in self._hosts], object)
        self._uses = np.zeros(len(self._hosts))

    def swap(self, subjects: Sequence[Subject]) -> list[Swap]:
        """Of one class. Each goes into one scene of its class, and one without it."""
        lab, pairs = self._lab, []
        foreign = self.foreign(subjects[0].label) if subjects else np.zeros(0, bool)
        for subject in subjects:
            home = (self._labels == subject.label) & (self._images != subject.image)
            if home.any() and foreign.any():
                pairs += [(subject, self._host(subject, allowed)) for allowed in (home, foreign)]
        pastes = [
            Paste(
                cut_out(lab.picture(s.image), with_margin(s.box, _MARGIN)).copy(),
                with_margin(host.box, _MARGIN),
            )
            for s, host in pairs
        ]
        called = lab.labels(
            [host.look(paste) for (_, host), paste in zip(pairs, pastes, strict=True)]
        )
        return [
            Swap(*pair, paste, label)
            for pair, paste, label in zip(pairs, pastes, called, strict=True)
        ]

    def foreign(self, label: str) -> np.ndarray:
        """The hosts in images that have no object of this class."""
        with_it = set(self._images[self._labels == label])
        return np.array([image not in with_it for image in self._images], bool)

    def _host(self, subject: Subject, allowed: np.ndarray) -> Subject:
        """Of a like size and shape, so that the scene stays whole."""
        misfit = (
            np.abs(self._sides - self._log_sides(subject)).sum(axis=1) + _REUSE_COST * self._uses
        )
        best = int(np.where(allowed, misfit, np.inf).argmin())
        self._uses[best] += 1
        return self._hosts[best]

    def _log_sides(self, subject: Subject) -> np.ndarray:
        size = np.array(self._lab.records[subject.image].size)
        sides = np.subtract(subject.box[2:], subject.box[:2]) * size / size.max()
        return np.log(np.maximum(sides, 1e-3))


@dataclass(frozen=True)
class Gap:
    """One class's swaps, in pairs: at home, and then abroad."""

    pairs: list[tuple[Swap, Swap]]

    @classmethod
    def of(cls, swaps: Sequence[Swap]) -> "Gap":
        return cls(list(zip(swaps[::2], swaps[1::2], strict=True)))

    @property
    def home(self) -> float:
        return float(np.mean([home.survives for home, _ in self.pairs]))

    @property
    def abroad(self) -> float:
        return float(np.mean([abroad.survives for _, abroad in self.pairs]))

    @property
    def taken(self) -> float:
        """The share that take the class of the object that they cover."""
        return float(np.mean([abroad.called == abroad.host.label for _, abroad in self.pairs]))

    @property
    def losses(self) -> np.ndarray:
        """By the object's image."""
        losses = Counter[ImageId]()
        for home, abroad in self.pairs:
            losses[home.subject.image] += home.survives - abroad.survives
        return np.array(list(losses.values()), int)
