"""Finding marks: photo properties, such as a colour cast, that set one class's photos apart."""

from dataclasses import dataclass

import numpy as np

from detexplain.data_checks.properties import PROPERTIES, Direction, Property
from detexplain.data_checks.survey import SurveyedPhoto
from detexplain.stats.ranks import Separation, separation
from detexplain.studies.audit.context import AuditContext

LEAST_PHOTOS = 8  # a test needs this many photos with the class, and as many without it


@dataclass(frozen=True)
class Mark:
    """How well one property tells the photos of one class from the rest."""

    label: str
    trait: Property
    split: str
    apart: Separation  # the AUC, taken in the direction in which the class's photos differ
    from_each: float  # the least AUC against any one other class
    difference: float  # the class's median minus the other photos' median

    @property
    def directions(self) -> tuple[Direction, Direction]:
        """Return the direction toward the class's photos, and then the opposite direction."""
        pair = self.trait.higher, self.trait.lower
        return pair if self.difference > 0 else pair[::-1]

    @property
    def in_words(self) -> str:
        """Describe the mark, as in "training photos of X are bluer than the rest, in ..."."""
        return (
            f"{self.split} photos of {self.label} are {self.directions[0].words} than the rest, in "
            f"{self.apart.auc:.0%} of pairs"
        )


def measure_marks(audit: AuditContext, label: str) -> list[Mark]:
    """Return a mark for each property, showing how well it sets the class's photos apart.

    Each comes from a split in which the mark is clear, or else from the split with most photos to
    compare.
    """
    by_split = [_marks(label, split, photos) for split, photos in audit.splits.items()]

    def weight(mark: Mark) -> tuple[bool, int]:
        return mark.apart.low > 0.7, mark.apart.fewest

    return [max(marks, key=weight) for marks in zip(*filter(None, by_split), strict=True)]


def _marks(label: str, split: str, photos: list[SurveyedPhoto]) -> list[Mark]:
    """Return each property's mark in one split, or none if all photos or none have the class."""

    def members(name: str) -> np.ndarray:
        return np.array([name in photo.labels for photo in photos])

    has_it = members(label)
    if has_it.all() or not has_it.any():
        return []
    rivals = [members(name) & ~has_it for name in {n for photo in photos for n in photo.labels}]
    rivals = [rival for rival in rivals if rival.sum() >= LEAST_PHOTOS] or [~has_it]
    marks = []
    for trait in PROPERTIES:
        values = np.array([photo.properties[trait.name] for photo in photos])
        difference = float(np.median(values[has_it]) - np.median(values[~has_it]))
        sign = 1 if separation(values[has_it], values[~has_it]).auc >= 0.5 else -1
        ours, theirs = sign * values[has_it], sign * values[~has_it]
        from_each = min(float(np.mean(ours[:, None] > sign * values[rival])) for rival in rivals)
        apart = separation(ours, theirs)
        marks.append(Mark(label, trait, split, apart, from_each, sign * max(abs(difference), 1e-9)))
    return marks
