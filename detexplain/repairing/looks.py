"""Editing the training photos so that a look, such as a colour cast, no longer tells a class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import Corners
from detexplain.core.frame import shrink
from detexplain.data.account import counted
from detexplain.data_checks.properties import PROPERTIES, Direction, Property, measure
from detexplain.findings.finding import names_in_words
from detexplain.findings.repairs import LevelLook
from detexplain.perturb.edits import Adjust
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.source import TRAIN, DatasetPhoto, SourceData
from detexplain.stats.ranks import separation

_MEASURED = 100  # photos with the class, and as many without it
_MEASURED_SIDE = 384
_EXAMPLES = 6  # photos on which an edit's strength is matched to a change of the property
_LEAST_AUC = 0.62
_BEYOND = 0.25  # the range reaches past both kinds of photo, by this share of their difference
# Blur and noise can't be undone, so these properties move in one direction only.
_ONE_WAY = {"sharpness": -1, "noise": 1}

Measured = tuple[DatasetPhoto, np.ndarray]  # a photo, and a reduced copy of its pixels


@dataclass(frozen=True)
class _Dial:
    """The strengths of an edit in one direction, and how far each one moves a property."""

    adjustment: str
    strengths: Sequence[float]
    changes: np.ndarray

    def edit(self, change: float) -> Adjust:
        """Return the edit that moves the property this far, or as far as it can."""
        strength = float(np.interp(change, self.changes, self.strengths))
        return Adjust(self.adjustment, max(strength, 0.01))


@dataclass(frozen=True)
class _Leveller:
    """Moves one property of any photo to a level that is drawn alike for all classes."""

    difference: float  # the marked class's median, minus that of the other photos
    levels: tuple[float, float]  # the range that is drawn from, measured from the others' median
    lower: _Dial
    higher: _Dial

    def apply(self, pixels: np.ndarray, is_marked: bool, level: float) -> np.ndarray:
        change = level - self.difference * is_marked
        return (self.higher if change > 0 else self.lower).edit(abs(change)).apply(pixels)


def _boxes(photo: DatasetPhoto) -> Sequence[Corners]:
    return () if photo.is_whole_image else photo.objects


def _values(photos: Sequence[Measured], name: str) -> np.ndarray:
    return np.array([measure(pixels, _boxes(photo))[name] for photo, pixels in photos])


def _auc(own: Sequence[Measured], others: Sequence[Measured], name: str) -> float:
    """Return the share of pairs in which a property tells the two sets of photos apart."""
    auc = separation(_values(own, name), _values(others, name)).auc
    return max(auc, 1 - auc)


def _dial(name: str, direction: Direction, examples: Sequence[Measured]) -> _Dial:
    """Measure how far each strength of a direction's edit moves a property."""
    before = _values(examples, name)
    changes = [0.0]
    for strength in direction.strengths:
        edit = Adjust(direction.adjustment, strength)
        after = _values([(photo, edit.apply(pixels)) for photo, pixels in examples], name)
        changes.append(float(np.median(np.abs(after - before))))
    neutral = 0 if name in _ONE_WAY else 1  # the other edits take a factor
    return _Dial(
        direction.adjustment, (neutral, *direction.strengths), np.maximum.accumulate(changes)
    )


def _leveller(trait: Property, own: Sequence[Measured], others: Sequence[Measured]) -> _Leveller:
    """Return the leveller of one property, from photos with the marked class and without it."""
    name = trait.name
    difference = float(np.median(_values(own, name)) - np.median(_values(others, name)))
    low, high = sorted((0.0, difference))
    beyond = _BEYOND * (high - low)
    levels = {-1: (low - beyond, low), 1: (high, high + beyond), 0: (low - beyond, high + beyond)}
    lowest, highest = (others, own) if difference > 0 else (own, others)
    return _Leveller(
        difference,
        levels[_ONE_WAY.get(name, 0)],
        _dial(name, trait.lower, highest[:_EXAMPLES]),
        _dial(name, trait.higher, lowest[:_EXAMPLES]),
    )


def level_look(step: LevelLook, source: SourceData, rng: np.random.Generator) -> DatasetChange:
    """Return the change that draws each marked property from one range for all classes."""
    training = source.of_split(TRAIN)
    shuffled = [training[index] for index in rng.permutation(len(training))]

    def measured(is_marked: bool) -> list[Measured]:
        photos = [photo for photo in shuffled if (step.label in photo.classes) == is_marked]
        return [(photo, shrink(photo.pixels(), _MEASURED_SIDE)) for photo in photos[:_MEASURED]]

    own, others = measured(True), measured(False)
    if not (own and others):
        raise NotRepairable(f"It takes training photos with {step.label}, and others without it.")
    levellers: dict[str, _Leveller] = {}
    rest = own  # one camera changes several properties, so each is measured once the last is undone
    for trait in (t for name in step.properties for t in PROPERTIES if t.name == name):
        if _auc(rest, others, trait.name) >= _LEAST_AUC:
            levellers[trait.name] = leveller = _leveller(trait, rest, others)
            rest = [(photo, leveller.apply(pixels, True, 0)) for photo, pixels in rest]
    if not levellers:
        raise NotRepairable(
            f"The training photos of {step.label} don't differ from the rest in "
            f"{names_in_words(step.properties, last='or')}, so the model learned that elsewhere."
        )

    def edit(photo: DatasetPhoto, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        for one in levellers.values():
            pixels = one.apply(pixels, step.label in photo.classes, rng.uniform(*one.levels))
        return pixels

    first = next(iter(levellers))
    after = (
        [(photo, edit(photo, pixels, rng)) for photo, pixels in side] for side in (own, others)
    )
    text = (
        f"Drew the {names_in_words(list(levellers))} of all "
        f"{counted(len(training), 'training photo')} from one range for every class. The {first} "
        f"told {step.label} from the rest in {_auc(own, others, first):.0%} of pairs, and now does "
        f"in {_auc(next(after), next(after), first):.0%}."
    )
    if _ONE_WAY.keys() & levellers.keys():
        text += (
            " Blur and noise can't be undone, so every photo is now as poor as the poorest "
            "class's. "
            "Better photos of that class would let you keep the others as they were."
        )
    examples = [photo for photo, _ in (*own[:2], *others[:2])]
    return DatasetChange("appearance", text, len(training), edit, examples)
