"""Does each class's label follow the object, or the scene?

A network that was shown a date stamp on every photo of one moth reads the stamp. It scores 92% on
a validation set from the same camera, and 0% in the field.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from detexplain.core.boxes import area, overlap
from detexplain.data.account import counted
from detexplain.findings.finding import Checked, Finding, names_in_words
from detexplain.methods.cues import surrounded
from detexplain.perturb.edits import MEDIAN, WHOLE, Hide
from detexplain.perturb.views import Patch
from detexplain.stats.exact import ALPHA, holm, sign_flip_p
from detexplain.studies.audit.checks.shortcuts import FIRST_PASSES, Hunt, Scene, hunt
from detexplain.studies.audit.checks.swaps import Gap, Swap, Swapper
from detexplain.studies.audit.lab import Lab, Subject

LEAST_SUBJECTS = 8
_SUBJECTS = 24
_MOST_CLASSES = 30
_FEW_CLASSES = 6  # which all get the full number of swaps
_FOR_CUES = 900  # passes that swaps leave
_LARGEST = 0.8  # of the image: a larger object has no surroundings to speak of
_LEAST_GAP = 0.2
_LEAST_PULL = 0.3  # of the foreign objects in a class's scenes, that take its name


def check(lab: Lab) -> Iterator[Finding | Checked]:
    usable = {
        label: [s for s in subjects if area(np.array(s.box)) <= _LARGEST]
        for label, subjects in lab.subjects().items()
    }
    enough = [
        c for c, subjects in usable.items() if len(subjects) >= LEAST_SUBJECTS and lab.wanted(c)
    ]
    classes, swapper = enough[:_MOST_CLASSES], Swapper(lab)
    swaps = {label: swapper.swap(usable[label][:LEAST_SUBJECTS]) for label in classes}
    for label in sorted(
        (c for c in classes if swaps[c]), key=lambda c: -Gap.of(swaps[c]).losses.sum()
    ):
        is_open = len(classes) <= _FEW_CLASSES or Gap.of(swaps[label]).losses.sum() >= 2
        if is_open and lab.passes_left - 4 * _SUBJECTS >= _FOR_CUES:
            subjects = usable[label][:_SUBJECTS]
            swaps[label] += swapper.swap(subjects[LEAST_SUBJECTS:] + subjects)
    every_swap = [swap for of_class in swaps.values() for swap in of_class]
    doubts = [_doubt(lab, label, usable[label], swaps[label], every_swap) for label in classes]
    hunts: dict[str, Hunt] = {}
    for label, (_, scenes) in sorted(
        zip(classes, doubts, strict=True), key=lambda pair: -pair[1][0]
    ):
        if scenes:
            hunts[label] = hunt(lab, label, scenes) if lab.passes_left >= FIRST_PASSES else Hunt(0)
    cued = [label for label, hunted in hunts.items() if hunted.finding]
    yield from (hunted.finding for hunted in hunts.values() if hunted.finding)
    # A scene with a cue in it misleads any object, which is no fault of that object's class.
    gaps = {
        label: Gap([pair for pair in Gap.of(swaps[label]).pairs if pair[1].host.label not in cued])
        for label in classes
        if label not in cued
    }
    leaning = _leaning({label: gap for label, gap in gaps.items() if gap.pairs})
    if leaning and not lab.model.is_classifier:
        yield _finding(lab, leaning, hunts)
    yield from _checked(
        lab, [c for c in classes if c not in cued], hunts, enough[_MOST_CLASSES:], enough
    )


def _doubt(
    lab: Lab, label: str, subjects: Sequence[Subject], swaps: Sequence[Swap], every: Sequence[Swap]
) -> tuple[float, list[Scene]]:
    """How much the scene seems to decide, and the scenes to search for a cue, if it does."""
    # Any patch may end a detection that doesn't survive being pasted among its own kind.
    frail = {swap.subject for swap in swaps if swap.at_home and not swap.survives}
    scenes = [Scene(subject) for subject in sorted(subjects, key=frail.__contains__)]
    if not swaps:  # no image lacks the class, so its objects are shown alone
        asked = [s.look(Hide((Patch(WHOLE, surrounded(s.box)),), MEDIAN)) for s in subjects[:16]]
        lost = float(np.mean(lab.labels(asked) != label))
        return lost, scenes if lost >= 2 * _LEAST_GAP else []
    gap = Gap.of(swaps)
    guests = [swap for swap in every if swap.host.label == label and not swap.at_home]
    taken = {swap.host.image: swap for swap in guests if swap.called == label}
    pull = sum(swap.called == label for swap in guests) / max(len(guests), LEAST_SUBJECTS)
    # Where its own objects don't need the cue, others that it misleads still show it.
    if gap.home - gap.abroad < 0.4 and pull >= _LEAST_PULL and len(taken) >= 6:
        return pull, [Scene(swap.host, (swap.paste,)) for swap in taken.values()]
    if gap.home - gap.abroad >= _LEAST_GAP and sign_flip_p(gap.losses) <= 2 * ALPHA:
        return gap.home - gap.abroad + pull, scenes
    return 0, []


def _leaning(gaps: dict[str, Gap]) -> dict[str, Gap]:
    """Those beyond chance, the widest first."""
    p_values = holm([sign_flip_p(gap.losses) for gap in gaps.values()])
    sure = [(c, gap) for (c, gap), p in zip(gaps.items(), p_values, strict=True) if p <= ALPHA]
    wide = [(label, gap) for label, gap in sure if gap.home - gap.abroad >= _LEAST_GAP]
    return dict(sorted(wide, key=lambda pair: pair[1].abroad - pair[1].home))


def _finding(lab: Lab, leaning: dict[str, Gap], hunts: dict[str, Hunt]) -> Finding:
    (label, gap), *others = leaning.items()
    text = (
        f"{label} leans on its surroundings: {gap.home:.0%} are still found when pasted into other "
        f"scenes of their class, but {gap.abroad:.0%} in other classes' scenes"
    )
    text += f", where {gap.taken:.0%} take that scene's class." if gap.taken >= 0.15 else "."
    if neighbour := hunts.get(label, Hunt(0)).neighbour:
        text += f" Hiding the {neighbour} beside it often ends the detection."
    elif company := _usual_company(lab, label):
        text += f" It mostly lies on or against a {company}."
    if others:
        text += f" So it is with {names_in_words([name for name, _ in others])}."
    shown = [pair for pair in gap.pairs if pair[0].survives and not pair[1].survives]
    shown = list({home.subject.image: (home, abroad) for home, abroad in shown}.values())[:2]
    return Finding(
        kind="surroundings",
        severity="warn" if gap.taken >= 0.4 else "note",
        text=text,
        action=(
            "If it may turn up elsewhere, train with photos of it there, or with copy-paste "
            "augmentation."
        ),
        classes=list(leaning),
        figures={
            "own_scenes": gap.home,
            "other_scenes": gap.abroad,
            "takes_class": gap.taken,
            "objects": len(gap.losses),
        },
        cost=(gap.home - gap.abroad) / 4,
        pictures=[
            lab.show(*swap.look, caption)
            for pair in shown
            for swap, caption in zip(pair, ("In its class's scene", "In another"), strict=True)
        ],
    )


def _usual_company(lab: Lab, label: str) -> str | None:
    subjects, touching = lab.subjects()[label], Counter[str]()
    for subject in subjects:
        others = [other for other in lab.objects[subject.image] if other.label != label]
        shared = overlap(np.array([subject.box]), np.reshape([o.box for o in others], (-1, 4)))[0]
        touching.update(
            sorted({o.label for o, touches in zip(others, shared, strict=True) if touches})
        )
    return next(
        (other for other, count in touching.most_common(1) if 2 * count > len(subjects)), None
    )


def _checked(
    lab: Lab,
    uncued: Sequence[str],
    hunts: dict[str, Hunt],
    over: Sequence[str],
    enough: Sequence[str],
) -> Iterator[Checked]:
    unfinished = [label for label in uncued if label in hunts and not hunts[label].searched]
    if passed := [label for label in uncued if label not in unfinished]:
        where = "at a fixed place near the edge" if lab.model.is_classifier else "outside the box"
        yield Checked(
            "surroundings",
            "passed",
            f"no small cue {where} was found to decide {names_in_words(passed, last='or')}.",
        )
    if left := [*unfinished, *over]:
        text = (
            f"shortcuts for {names_in_words(left)}: the passes ran out. Name them with --classes."
        )
        yield Checked("surroundings", "not tested", text)
    present = {s.label for objects in lab.objects.values() for s in objects}
    if thin := [
        c
        for c in dict.fromkeys(lab.model.labels)
        if c in present and c not in enough and lab.wanted(c)
    ]:
        images = counted(LEAST_SUBJECTS, "image")
        text = (
            f"shortcuts for {names_in_words(thin)}: each must be found in {images}, with some "
            "scene around it."
        )
        yield Checked("surroundings", "not tested", text)
    if not present:
        yield Checked("surroundings", "not tested", "shortcuts: there is no object to test.")
