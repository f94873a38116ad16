"""A property of the photos that marks one class in the data, and that the model uses.

If one species was shot with a camera whose whites are blue, a network may call any bluish photo
that species. Both halves are needed: the mark in the data, and labels that move with it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.findings.finding import Checked, Finding, names_in_words
from detexplain.perturb.edits import Adjust
from detexplain.stats.exact import ALPHA, holm, sign_flip_p
from detexplain.studies.audit.lab import Lab, Subject, balanced
from detexplain.studies.audit.properties import PROPERTIES, Direction, Property, measure
from detexplain.studies.audit.shots import labelled_boxes

_LEAST_IMAGES = 8  # with the class, and without it
_LEAST_AUC = 0.75
_MOST_MARKS = 6
_FIRST, _SUBJECTS = 10, 32  # on each side
_LEAST_MOVED = 0.25
_LEAST_REACH = 2 / 3  # of the difference in the data. Sharpening undoes only half of a blur
_GRAVE_AUC, _GRAVE_MOVED = 0.85, 0.3


@dataclass(frozen=True)
class Mark:
    label: str
    trait: Property
    auc: float  # the chance that it tells a photo of the class from another
    apart: float  # the least such chance, of those against each other class
    difference: float  # of the class's median from the others'

    @property
    def directions(self) -> tuple[Direction, Direction]:
        """Toward the class's photos, and away from them."""
        pair = self.trait.higher, self.trait.lower
        return pair if self.difference > 0 else pair[::-1]


@dataclass(frozen=True)
class Shift:
    """Objects under an edit, and under the opposite edit, which is its control."""

    subjects: list[Subject]
    edit: Adjust
    moved: np.ndarray  # whether each changed its class, to or from the marked one
    by_control: np.ndarray

    @property
    def effect(self) -> float:
        return float(self.moved.mean() - self.by_control.mean()) if self.subjects else 0

    @property
    def p_value(self) -> float:
        return sign_flip_p(self.moved.astype(int) - self.by_control) / 2 if self.effect > 0 else 1


def check(lab: Lab) -> Iterator[Finding | Checked]:
    marks = _marks(lab)
    if marks is None:
        text = (
            f"appearance, which needs a class with {_LEAST_IMAGES} images of its own and as many "
            "without it."
        )
        yield Checked("appearance", "not tested", text)
        return
    tried: list[tuple[Mark, list[Shift]]] = []
    unsettled = []
    for mark in marks[:_MOST_MARKS]:
        if lab.passes_left >= 4 * _SUBJECTS + 2:
            shifts, undone = _shifts(lab, mark)
            tried.append((mark, shifts))
            # No effect of an edit that falls short is no sign that the model does without the mark.
            if undone < _LEAST_REACH:
                unsettled.append(mark)
    p_values = np.reshape(holm([s.p_value for _, shifts in tried for s in shifts]), (-1, 2))
    used = []
    for (mark, shifts), pair in zip(tried, p_values, strict=True):
        sure = [
            s for s, p in zip(shifts, pair, strict=True) if p <= ALPHA and s.effect >= _LEAST_MOVED
        ]
        if sure:
            used.append((mark, shifts, max(sure, key=lambda shift: shift.effect)))
    if used:
        # One camera changes several properties, and marks the other classes by their absence. The
        # finding is of the clearest property, and of the class that it draws most objects to.
        trait = max(used, key=lambda row: 2 * row[0].apart + row[2].effect)[0].trait
        alike = [row for row in used if row[0].trait == trait]
        is_grave = any(m.auc >= _GRAVE_AUC and best.effect >= _GRAVE_MOVED for m, _, best in alike)
        mark, shifts, best = max(alike, key=lambda row: row[1][0].effect)
        opposite = [other.label for other, *_ in alike if other.difference * mark.difference < 0]
        yield _finding(lab, mark, shifts, best, opposite, is_grave=is_grave)
    else:
        yield from _without_finding(marks, unsettled)
    if untried := marks[len(tried) :]:
        text = (
            f"{len(untried)} weaker marks of appearance, such as the {untried[0].trait.name} of "
            f"{untried[0].label}."
        )
        yield Checked("appearance", "not tested", text)


def _without_finding(marks: list[Mark], unsettled: list[Mark]) -> Iterator[Checked]:
    if unsettled:
        mark = unsettled[0]
        text = (
            f"whether it needs photos of {mark.label} to be {mark.directions[0].words} than the "
            f"rest, as they are in {mark.auc:.0%} of pairs. No edit undoes that, so try it on "
            f"photos of {mark.label} that were taken like the rest."
        )
        yield Checked("appearance", "not tested", text)
    left = {mark.trait for mark in unsettled}
    traits = names_in_words([p.name for p in PROPERTIES if p not in left], len(PROPERTIES), "or")
    outcome = "both marks a class and moves its labels" if marks else "marks a class"
    yield Checked("appearance", "passed", f"no {traits} {outcome}.")


def _marks(lab: Lab) -> list[Mark] | None:
    """The strongest first. None if no class can be tested."""
    images = [image for image, objects in lab.objects.items() if objects]
    values = np.array(
        [[lab.records[i].payload.properties[p.name] for p in PROPERTIES] for i in images]
    )
    marks, p_values = [], []
    by_class = lab.subjects()
    present = [{subject.label for subject in lab.objects[image]} for image in images]
    members = {label: np.array([label in labels for labels in present]) for label in by_class}
    for label, subjects in by_class.items():
        with_it = members[label]
        if min(len(subjects), (~with_it).sum()) >= _LEAST_IMAGES and lab.wanted(label):
            ours, theirs = values[with_it], values[~with_it]
            aucs, chances = _auc(ours, theirs)
            differences = np.median(ours, axis=0) - np.median(theirs, axis=0)
            rivals = [
                values[~with_it & has]
                for has in members.values()
                if (~with_it & has).sum() >= _LEAST_IMAGES
            ]
            by_rival = np.array([_auc(ours, rival)[0] for rival in rivals or [theirs]])
            apart = np.where(aucs > 0.5, by_rival, 1 - by_rival).min(axis=0)
            columns = np.maximum(aucs, 1 - aucs).tolist(), apart.tolist(), differences.tolist()
            marks += [Mark(label, *row) for row in zip(PROPERTIES, *columns, strict=True)]
            p_values += chances.tolist()
    strong = [
        m for m, p in zip(marks, holm(p_values), strict=True) if p <= ALPHA and m.auc >= _LEAST_AUC
    ]
    return sorted(strong, key=lambda mark: -mark.auc) if marks else None


def _auc(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each property, with its p-value."""
    test = scipy.stats.mannwhitneyu(ours, theirs, method="asymptotic")
    return test.statistic / (len(ours) * len(theirs)), np.nan_to_num(test.pvalue, nan=1)


def _shifts(lab: Lab, mark: Mark) -> tuple[list[Shift], float]:
    """Other classes made to look like its photos, and its own made to look like theirs.

    With the share of the mark that the latter undoes.
    """
    subjects, label = lab.subjects(), mark.label
    with_it = {
        image for image, objects in lab.objects.items() if any(s.label == label for s in objects)
    }
    others = balanced(
        ([s for s in group if s.image not in with_it] for group in subjects.values()), _SUBJECTS
    )
    ours = subjects[label][:_SUBJECTS]
    (toward, _), (away, undone) = (
        _edit(lab, mark, way, sample or ours)
        for way, sample in zip(mark.directions, (others, ours), strict=True)
    )

    def shift(sample: list[Subject], edit: Adjust, control: Adjust) -> Shift:
        def moved(objects: list[Subject], step: Adjust) -> np.ndarray:
            called = lab.labels([subject.look(step) for subject in objects])
            if sample is others:
                return np.array(called == label, bool)
            return np.array([name not in (label, None) for name in called], bool)

        if not (first := moved(sample[:_FIRST], edit)).any():
            return Shift(sample[:_FIRST], edit, first, first)
        by_edit = np.append(first, moved(sample[_FIRST:], edit))
        return Shift(sample, edit, by_edit, moved(sample, control))

    return [shift(others, toward, away), shift(ours, away, toward)], undone


def _edit(
    lab: Lab, mark: Mark, direction: Direction, sample: Sequence[Subject]
) -> tuple[Adjust, float]:
    """As strong as the difference in the data, and no more. With the share that it reaches."""

    def change(subject: Subject, strength: float) -> float:
        record, name = lab.records[subject.image], mark.trait.name
        picture = Adjust(direction.adjustment, strength).apply(lab.picture(subject.image))
        return abs(
            measure(picture, labelled_boxes(record, lab.model))[name]
            - record.payload.properties[name]
        )

    changes = [
        np.median([change(s, strength) for s in sample[:5]]) for strength in direction.strengths
    ]
    strength = np.interp(abs(mark.difference), np.maximum.accumulate(changes), direction.strengths)
    reach = float(max(changes) / abs(mark.difference)) if max(changes) < abs(mark.difference) else 1
    return Adjust(direction.adjustment, round(float(strength), 3)), reach


def _finding(
    lab: Lab, mark: Mark, shifts: list[Shift], best: Shift, opposite: list[str], *, is_grave: bool
) -> Finding:
    (toward, away), label, (gained, lost) = mark.directions, mark.label, shifts
    moves = []
    if gained.effect > 0.1:
        moves.append(
            f"Made as much {toward.words}, {gained.moved.sum()} of {len(gained.subjects)} other "
            f"objects become {label}."
        )
    if lost.effect > 0.1:
        moves.append(
            f"Made like the rest, {lost.moved.sum()} of {len(lost.subjects)} {label} get another "
            "class."
        )
    shown = [s for s, moved in zip(best.subjects, best.moved, strict=True) if moved][:3]
    lab.look([subject.look() for subject in shown[:2]])
    caption = f"Made {(toward if best is gained else away).words}"
    rivals = f" from {names_in_words(opposite)}" if opposite else ""
    return Finding(
        kind="appearance",
        severity="stop" if is_grave else "warn",
        text=(
            f"It tells {label}{rivals} partly by the look of the photo. Photos of {label} "
            f"are {toward.words} "
            f"than the rest, in {mark.auc:.0%} of pairs. {' '.join(moves)}"
        ),
        action=(
            "Photograph every class with the same cameras and light, or train with strong "
            f"{mark.trait.augmentation} augmentation."
        ),
        classes=[label, *opposite],
        figures={
            "property": mark.trait.name,
            "auc": mark.auc,
            "moved_to": gained.effect,
            "moved_from": lost.effect,
        },
        cost=0.4 + best.effect / 2,
        pictures=[
            picture
            for subject in shown[:2]
            for picture in (
                lab.show(*subject.look(), "As it is"),
                lab.show(*subject.look(best.edit), caption),
            )
        ],
    )
