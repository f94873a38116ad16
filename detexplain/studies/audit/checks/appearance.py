"""Checking whether the model tells a class by the look of its photos.

If one species was shot with a camera whose whites are blue, a network may call any bluish photo
that species. A property that sets one class's photos apart like this is called a mark. To show that
the model uses one takes both the mark in the data, and confidences that change when the mark is
added or removed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.data_checks.properties import PROPERTIES, Direction
from detexplain.data_checks.survey import measured
from detexplain.experiment.effect import Effect, Verdict, judge, paired_effect
from detexplain.experiment.outcome import Outcome
from detexplain.findings.finding import (
    Checked,
    Finding,
    Picture,
    names_in_words,
    not_tested,
    passed,
)
from detexplain.findings.repairs import LevelLook
from detexplain.findings.replay import PairedTest, Reading, TrialPair, read_value
from detexplain.perturb.edits import Adjust
from detexplain.stats.exact import ALPHA
from detexplain.studies.audit.checks.marks import LEAST_PHOTOS, Mark, measure_marks
from detexplain.studies.audit.checks.shortcuts import LIMIT
from detexplain.studies.audit.context import AuditContext
from detexplain.studies.audit.subjects import Asked, Subject

_CHECK = "appearance"
_MOST_CLASSES = 30
# These three are AUCs with which a mark separates a class's photos from the rest.
_WORTH_A_TEST = 0.75
_STRONG = 0.85
_PLAIN = 0.9  # a mark this clear is reported even if no edit can undo it
_FIRST = 18  # the objects in a test's first round, which is enough if it rules the effect out
_SUBJECTS = 32  # the most objects in a test
_PASSES = 6 * _SUBJECTS + 2
_LEAST_OF_STRONG = 0.1  # the least change in confidence that counts, for a strong mark
_LEAST_OF_WEAK = 0.2  # and for a weaker mark
_GRAVE = 0.2  # a mark that changes the confidence this much is a "stop"
_GRAVE_IF_STRONG = 0.15  # the same, for a strong mark that draws other classes to its own
_LEVEL = 0.005  # the significance level, lowered because several marks are each tested both ways
# An edit undoes a mark if it covers this share of the difference in the data. Sharpening falls
# short, since it undoes only half of a blur.
_LEAST_REACH = 2 / 3


@dataclass(frozen=True)
class Shift:
    """The effect of an edit on some objects, measured against the opposite edit as a control."""

    subjects: list[Subject]
    edit: Adjust
    outcomes: list[Outcome]
    gains: np.ndarray  # each object's gain in confidence for the class that it is pushed toward
    verdict: Verdict
    test: PairedTest


@dataclass(frozen=True)
class TriedMark:
    """A mark, with the results of adding it to other classes and removing it from its own."""

    mark: Mark
    others: Shift  # the other classes, made to look like the marked one
    own: Shift  # the marked class, made to look like the others
    is_undone: bool  # whether an edit can take the mark away

    @property
    def is_used(self) -> bool:
        """Return whether the model's confidence follows the mark, in either test."""
        return self.others.verdict.is_present or self.own.verdict.is_present

    @property
    def strongest(self) -> Shift:
        """Return whichever of the two tests had the larger effect."""
        return max(self.others, self.own, key=lambda shift: shift.verdict.effect.size)


def check(audit: AuditContext) -> Iterator[Finding | Checked]:
    """Measure each class's marks, test the clearest on the model, and yield the results."""
    marks = {label: measure_marks(audit, label) for label in audit.classes[:_MOST_CLASSES]}
    all_marks = [mark for its_marks in marks.values() for mark in its_marks]
    worth_testing = [
        m for m in all_marks if _is_real(m, len(all_marks)) and m.apart.fewest >= LEAST_PHOTOS
    ]
    tested: dict[Mark, TriedMark] = {}
    for mark in sorted(worth_testing, key=lambda mark: -mark.apart.auc):
        if audit.passes_left >= _PASSES:
            tested[mark] = _test(audit, mark)
    findings = list(_findings(audit, list(tested.values())))
    named = {label for finding in findings for label in finding.classes}
    audit.marked |= named
    yield from findings
    yield from _checked(audit, {c: marks.get(c) for c in audit.classes if c not in named}, tested)


def _is_real(mark: Mark, marks: int) -> bool:
    """Return whether a mark is significant, and may be strong enough for a model to learn.

    `marks` is the number of marks that were measured, for the multiple-comparison correction.
    """
    may_be_strong = mark.apart.auc >= _WORTH_A_TEST or mark.apart.high >= _STRONG
    return may_be_strong and mark.apart.p_value <= ALPHA / (2 * marks)


def _test(audit: AuditContext, mark: Mark) -> TriedMark:
    """Add the mark to objects of the other classes, and remove it from its own class's."""
    label = mark.label
    others = audit.without(label, _SUBJECTS)
    own = audit.labelled[label][:_SUBJECTS]
    toward, _ = _calibrated(audit, mark, mark.directions[0], others or own)
    away, reach = _calibrated(audit, mark, mark.directions[1], own)
    least = _LEAST_OF_STRONG if mark.apart.auc >= _STRONG else _LEAST_OF_WEAK

    def shift(
        subjects: list[Subject], edit: Adjust, control: Adjust, reading: Reading, words: str
    ) -> Shift:
        """Compare an edit with its control, on more objects unless the first rule it out."""
        for count in (_FIRST, _SUBJECTS):
            treated = [subject.trial(edit) for subject in subjects[:count]]
            controls = _control_trials(audit, subjects[:count], control)
            sides = audit.outcomes(treated), audit.outcomes(controls)
            values = np.array([[read_value(o, reading, label) for o in side] for side in sides])
            verdict = judge(paired_effect(*values), least, LIMIT, _LEVEL)
            if verdict.is_ruled_out and verdict.effect.size < least / 2:
                break
        pairs = [TrialPair(*a, b[1], label) for a, b in zip(treated, controls, strict=True)]
        test = PairedTest(words=words, reading=reading, pairs=pairs, least=least, limit=LIMIT)
        return Shift(subjects[:count], edit, sides[0], values[0] - values[1], verdict, test)

    added = f"Made {mark.directions[0].words}, other classes gain {{}} in confidence as {label}"
    removed = f"Made {mark.directions[1].words}, {label} gains {{}} in confidence as another class"
    # Both tests look for a rise in confidence, which merely spoiling the photo would not cause.
    return TriedMark(
        mark,
        shift(others, toward, away, "support", added),
        shift(own, away, toward, "rival", removed),
        reach >= _LEAST_REACH,
    )


def _control_trials(audit: AuditContext, subjects: list[Subject], control: Adjust) -> list[Asked]:
    """Return each object's trial under a control edit, or unedited where that edit erases it.

    Against an erased object, any confidence at all would look like a rise.
    """
    outcomes = audit.outcomes([subject.trial(control) for subject in subjects])
    return [
        subject.trial() if subject.found and not outcome.proposed else subject.trial(control)
        for subject, outcome in zip(subjects, outcomes, strict=True)
    ]


def _calibrated(
    audit: AuditContext, mark: Mark, direction: Direction, subjects: Sequence[Subject]
) -> tuple[Adjust, float]:
    """Return an edit as strong as the difference in the data, and how much of it is reached.

    The second value is a share, which is under 1 if even the strongest edit falls short.
    """
    changes = []
    for subject in subjects[:5]:
        picture = audit.picture(subject.image)
        boxes = [] if audit.model.is_classifier else [s.box for s in audit.objects[subject.image]]
        edits = [Adjust(direction.adjustment, strength) for strength in direction.strengths]
        pictures = [picture, *(edit.apply(picture) for edit in edits)]
        values = np.array([measured(one, boxes)[mark.trait.name] for one in pictures])
        changes.append(np.abs(values[1:] - values[0]))
    reached = np.maximum.accumulate(np.median(changes, axis=0))
    wanted = abs(mark.difference)
    strength = round(float(np.interp(wanted, reached, direction.strengths)), 3)
    return Adjust(direction.adjustment, strength), min(float(reached[-1]) / wanted, 1)


def _findings(audit: AuditContext, tested: list[TriedMark]) -> Iterator[Finding]:
    """Yield a finding for the clearest mark that is used, or else for one that can't be undone."""
    if used := [one for one in tested if one.is_used]:
        # One camera changes several properties, and marks the other classes by their absence. The
        # finding is about the clearest property, and the class that it draws most objects to.
        clearest = max(used, key=lambda t: 2 * t.mark.from_each + t.strongest.verdict.effect.size)
        alike = [one for one in used if one.mark.trait == clearest.mark.trait]
        best = max(alike, key=lambda t: 2 * t.mark.from_each + t.others.verdict.effect.size)
        opposite = [t.mark.label for t in alike if t.mark.difference * best.mark.difference < 0]
        its_marks = (t.mark for t in [best, *used] if t.mark.label == best.mark.label)
        properties = list(dict.fromkeys(mark.trait.name for mark in its_marks))
        repair = LevelLook(label=best.mark.label, properties=properties)
        yield _used_finding(audit, best, opposite, repair)
    elif lasting := [t for t in tested if not t.is_undone and t.mark.apart.auc >= _PLAIN]:
        yield _lasting_finding(audit, max(lasting, key=lambda one: one.mark.from_each))


def _used_finding(
    audit: AuditContext, tested: TriedMark, opposite: list[str], repair: LevelLook
) -> Finding:
    """Return the finding for a mark that the model uses.

    `opposite` lists the classes whose photos differ the other way in the same property.
    """
    mark, others, own = tested.mark, tested.others, tested.own
    label = mark.label
    rivals = f" from {names_in_words(opposite)}" if opposite else ""
    text = f"It tells {label}{rivals} partly by the look of the photo. The {mark.in_words}."
    if others.verdict.is_present:
        effect = others.verdict.effect
        count = sum(outcome.wins(label) for outcome in others.outcomes)
        text += (
            f" When {effect.units} objects of other classes are made as much "
            f"{mark.directions[0].words}, their confidence as {label} rises by {effect.size:.2f}, "
            f"and {count} are called that."
        )
    if own.verdict.is_present:
        count = sum(outcome.winner not in (None, label) for outcome in own.outcomes)
        text += (
            f" When {len(own.subjects)} {label} are made to look like the rest, another class's "
            f"confidence rises by {own.verdict.effect.size:.2f}, and {count} are called something "
            "else."
        )
    size = tested.strongest.verdict.effect.size
    is_strong = mark.apart.auc >= _STRONG and others.verdict.is_present
    draws_others = is_strong and others.verdict.effect.size >= _GRAVE_IF_STRONG
    return Finding(
        kind="appearance",
        severity="stop" if size >= _GRAVE or draws_others else "warn",
        text=text,
        action=_action(mark),
        classes=[label, *opposite],
        figures=_figures(tested),
        cost=0.4 + size / 2,
        pictures=_pictures(audit, tested, tested.strongest),
        repair=repair,
        tests=audit.evidence.save_tests(s.test for s in (others, own) if s.verdict.is_present),
    )


def _lasting_finding(audit: AuditContext, tested: TriedMark) -> Finding:
    """Return the warning for a clear mark that no edit undoes, so that its use is unknown."""
    mark, others = tested.mark, tested.others
    effect = others.verdict.effect
    lost = sum(
        subject.found and not outcome.wins(subject.label)
        for subject, outcome in zip(others.subjects, others.outcomes, strict=True)
    )
    return Finding(
        kind="appearance",
        severity="warn",
        text=(
            f"The {mark.in_words}. No edit undoes that, so it is not known whether it finds "
            f"{mark.label} in other photos. When {effect.units} objects of other classes are made "
            f"as much {mark.directions[0].words}, {lost} are lost, and their confidence as "
            f"{mark.label} changes by {effect.size:+.2f}."
        ),
        action=f"Try it on photos of {mark.label} that were taken like the rest. {_action(mark)}",
        classes=[mark.label],
        figures=_figures(tested),
        cost=0.35,
        pictures=_pictures(audit, tested, others),
        repair=LevelLook(label=mark.label, properties=[mark.trait.name]),
    )


def _action(mark: Mark) -> str:
    """Return the advice for keeping a mark out of training."""
    return (
        "Photograph every class with the same cameras and light. Until then, detexplain repair "
        f"writes a training set in which {mark.trait.name} tells no class."
    )


def _figures(tested: TriedMark) -> dict[str, object]:
    """Return the numbers behind a finding on a mark, for its JSON."""
    return {
        "property": tested.mark.trait.name,
        "auc": tested.mark.apart.auc,
        "moved_to": tested.others.verdict.effect.size,
        "moved_from": tested.own.verdict.effect.size,
    }


def _pictures(audit: AuditContext, tested: TriedMark, shift: Shift) -> list[Picture]:
    """Return pictures of the two objects that the edit affected most, before and after it."""
    direction = tested.mark.directions[shift is tested.own]
    return [
        picture
        for index in np.argsort(-shift.gains, kind="stable")[:2]
        for picture in (
            audit.show(shift.subjects[index].trial(), "As it is"),
            audit.show(shift.subjects[index].trial(shift.edit), f"Made {direction.words}"),
        )
    ]


def _ruling_out(mark: Mark, tested: TriedMark | None) -> list[Verdict]:
    """Return the verdicts that must all be "ruled out" for a mark to pass.

    These are the tests on the model if it uses the mark, or if the data leaves the mark open and an
    edit can undo it. Otherwise the verdict on the data decides.
    """
    apart = mark.apart
    in_data = judge(Effect(apart.auc, apart.low, apart.high, apart.fewest), _STRONG)
    if tested and (tested.is_used or (tested.is_undone and not in_data.is_ruled_out)):
        return [tested.others.verdict, tested.own.verdict]
    return [in_data]


def _checked(
    audit: AuditContext, marks: dict[str, list[Mark] | None], tested: dict[Mark, TriedMark]
) -> Iterator[Checked]:
    """Yield what passed, and one line for each reason that a class could not be tested."""
    by_reason = defaultdict(list)
    clear: dict[str, list[Verdict]] = {}
    for label, its_marks in marks.items():
        verdicts = {mark: _ruling_out(mark, tested.get(mark)) for mark in its_marks or ()}
        open_marks = [m for m, its in verdicts.items() if not all(v.is_ruled_out for v in its)]
        worst = max(open_marks, key=lambda mark: mark.apart.auc, default=None)
        if worst and worst.apart.auc >= _STRONG and worst.apart.p_value <= ALPHA / len(PROPERTIES):
            audit.marked.add(label)
            reason = (
                f"the {worst.in_words}, and more images would settle whether the model uses that."
            )
        elif its_marks is None:
            reason = (
                f"only the {_MOST_CLASSES} commonest classes are checked. Name them with --classes."
            )
        elif not its_marks or min(mark.apart.fewest for mark in its_marks) < LEAST_PHOTOS:
            reason = f"each needs {LEAST_PHOTOS} images of its own, and as many without it."
        elif worst:
            reason = "the model may go by how the photos look. More images would settle that."
        else:
            clear[label] = [verdict for its in verdicts.values() for verdict in its]
            continue
        by_reason[reason].append(label)
    if clear:
        ruled_out = [verdict for its in clear.values() for verdict in its]
        traits = names_in_words([trait.name for trait in PROPERTIES], len(PROPERTIES), "or")
        text = (
            f"it does not tell {names_in_words(list(clear), last='or')} by the photos' {traits}. "
            f"Each either separates the classes in under {_STRONG:.0%} of pairs of photos, "
            f"or moves a confidence by under {LIMIT}. Each test had at least "
            f"{min(verdict.effect.units for verdict in ruled_out)} photos."
        )
        yield passed(_CHECK, ruled_out, text, list(clear))
    for reason, labels in by_reason.items():
        yield not_tested(
            _CHECK, f"the look of the photos of {names_in_words(labels)}: {reason}", labels
        )
    if not audit.classes:
        yield not_tested(_CHECK, "the look of the photos: there is no object to test.")
