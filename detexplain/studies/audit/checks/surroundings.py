"""Checking whether each class follows the object, or something else in the photo.

A network that was shown a date stamp on every photo of one moth reads the stamp. It scores 92% on
a validation set from the same camera, and 0% in the field.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from detexplain.core.boxes import area
from detexplain.data.account import counted
from detexplain.experiment.effect import Verdict, judge
from detexplain.findings.finding import Checked, Finding, names_in_words, not_tested, passed
from detexplain.studies.audit.checks import shortcuts
from detexplain.studies.audit.checks.cue_search import PASSES_PER_SCENE, search_scenes
from detexplain.studies.audit.checks.cues import fixed_place
from detexplain.studies.audit.checks.data_cues import DataCue, cue_samples, propose_cues
from detexplain.studies.audit.checks.leaning import leaning_findings
from detexplain.studies.audit.checks.shortcuts import LIMIT, paste_both_ways
from detexplain.studies.audit.checks.swaps import EditedScene, Swap, Swapper, scene_effect
from detexplain.studies.audit.context import AuditContext
from detexplain.studies.audit.subjects import Subject

_CHECK = "surroundings"
_LEAST_SUBJECTS = 3  # that the model must find, for a class to be looked at
_ENOUGH_SUBJECTS = 20  # which usually settles a class
_SCREENED, _SWAPPED, _SEARCHED = 6, 24, 10  # objects
_MOST_CLASSES = 30
_LARGEST = 0.8  # of the image: a larger object has no surroundings to speak of
_WORTH_A_SEARCH = 0.08  # a change in confidence that the scene makes
_CLEAR_AUC = 0.85  # from which an unused cue in the data is worth a note
_PICTURES = 8  # passes that are left for the pictures of findings

_TOO_FEW = (
    f"too few were found to confirm or rule out a cue. About {_ENOUGH_SUBJECTS} images of each, "
    "and as many without it, would settle that."
)
_NO_PASSES = "the passes ran out. Name them with --classes."
_UNCLEAR = (
    "parts of the scene move the confidence, too little to name a cue and too much to rule one "
    "out. More images would settle that."
)
_SUSPECTED = "a cue is suspected, and more images would settle it. See the crops of that finding."
_MARKED = "the look of the photo may decide it, which would hide any other cue."


@dataclass
class _ClassResult:
    """What is known of one class so far."""

    findings: list[Finding] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)  # all must rule a cue out, for a pass
    untested: str | None = None  # why there can be no pass
    swaps: list[Swap] = field(default_factory=list)
    neighbour: str | None = None

    @property
    def has_shortcut(self) -> bool:
        return any(finding.kind == "shortcut" for finding in self.findings)


def check(audit: AuditContext) -> Iterator[Finding | Checked]:
    results = {label: _ClassResult() for label in audit.classes}
    for cue in sorted(propose_cues(audit).values(), key=lambda cue: -cue.auc):
        _test_data_cue(audit, cue, results[cue.label])
    swapper = Swapper(audit)
    usable = {c: [s for s in audit.found[c] if area(np.array(s.box)) <= _LARGEST] for c in results}
    left = [c for c in results if len(usable[c]) >= _LEAST_SUBJECTS and not results[c].has_shortcut]
    # A first look at a few objects of each class decides which classes get the passes first.
    first_look = dict.fromkeys(left, -1.0)
    for label in left[:_MOST_CLASSES]:
        if audit.passes_left >= 2 * _SCREENED + _PICTURES:
            results[label].swaps = swapper.swap(label, usable[label][:_SCREENED])
            doubt = max(scene_effect(results[label].swaps, label).size, 0)
            first_look[label] = (0.1 + doubt) * min(len(usable[label]), _SWAPPED)
    for label in sorted(left, key=lambda label: -first_look[label]):
        _test_scenes(audit, swapper, label, usable[label], results[label])
    for result in results.values():
        yield from result.findings
    if not audit.model.is_classifier:
        yield from _leaning(audit, results)
    yield from _checked(audit, results)


def _test_data_cue(audit: AuditContext, proposed: DataCue, result: _ClassResult) -> None:
    """Ask the model about a cue that the data shows."""
    if audit.passes_left < shortcuts.PASSES + _PICTURES:
        result.untested = _NO_PASSES
        return
    cue = paste_both_ways(audit, proposed.label, cue_samples(audit, proposed), proposed)
    if cue.is_used:
        result.findings.append(shortcuts.shortcut_finding(audit, cue))
    elif all(verdict.is_ruled_out for verdict in cue.verdicts):
        if proposed.auc >= _CLEAR_AUC:
            result.findings.append(shortcuts.unused_cue_finding(audit, cue))
    else:
        evidence = (
            f"That tells its {proposed.split} photos from the rest in {proposed.auc:.0%} of pairs."
        )
        result.findings.append(shortcuts.suspect_finding(audit, cue, evidence))
        result.untested = _SUSPECTED


def _test_scenes(
    audit: AuditContext,
    swapper: Swapper,
    label: str,
    subjects: Sequence[Subject],
    result: _ClassResult,
) -> None:
    """Measure what the class's scenes do to its own objects and to others, and search them."""
    if audit.passes_left < 4 * _SWAPPED + _PICTURES:
        result.untested = result.untested or _NO_PASSES
        return
    result.swaps = swapper.swap(label, subjects[:_SWAPPED])
    guests = swapper.swap(label, audit.without(label, _SWAPPED))
    effects = [scene_effect(swaps, label) for swaps in (result.swaps, guests) if swaps]
    result.verdicts = [judge(effect, LIMIT) for effect in effects]
    is_slight = max((effect.size for effect in effects), default=0) < _WORTH_A_SEARCH
    if is_slight and (len(subjects) < _SWAPPED or all(v.is_ruled_out for v in result.verdicts)):
        return
    if audit.passes_left < _SEARCHED * PASSES_PER_SCENE + shortcuts.PASSES + _PICTURES:
        result.untested = result.untested or _NO_PASSES
        return
    _search(audit, label, _most_telling([*result.swaps, *guests], label), result)


def _most_telling(swaps: Sequence[Swap], label: str) -> list[EditedScene]:
    """Return the class's scenes that added most to its confidence, one for each image."""
    scenes: dict[object, EditedScene] = {}
    for swap in sorted(swaps, key=lambda swap: -swap.gain(label)):
        scenes.setdefault(swap.inside.host.image, swap.inside)
    return list(scenes.values())[:_SEARCHED]


def _search(
    audit: AuditContext, label: str, scenes: Sequence[EditedScene], result: _ClassResult
) -> None:
    """Search scenes for a cue, and test what is found beside other objects."""
    found = search_scenes(audit, label, scenes)
    cue, place = (
        paste_both_ways(audit, label, found.samples, hiding=found.hiding),
        fixed_place(found.samples),
    )
    result.verdicts, result.neighbour = cue.verdicts, found.neighbour
    if audit.model.is_classifier and not place:  # with no box, it may be a part of the object
        if cue.is_used:
            result.untested = "with no box, what it uses can't be told from a part of the object."
    elif found.neighbour:
        if cue.is_used:
            result.untested = f"it uses the {found.neighbour} beside it, which hides any other cue."
    elif cue.is_used:
        result.findings = [shortcuts.shortcut_finding(audit, cue)]
    elif _is_suspect(cue, found.hiding.size) and not result.findings:
        evidence = (
            f"Hiding that lowers the confidence by {found.hiding.size:.2f} in "
            f"{counted(found.hiding.units, 'scene')}, beyond what a random patch does."
        )
        result.findings.append(shortcuts.suspect_finding(audit, cue, evidence))
        result.untested = _SUSPECTED
    if len(scenes) < _SEARCHED:
        result.untested = result.untested or _TOO_FEW


def _is_suspect(cue: shortcuts.PastedCue, lost_by_hiding: float) -> bool:
    """Return whether an unconfirmed cue did enough in its own scenes to be shown to the user."""
    if lost_by_hiding >= 2 * LIMIT:
        return True
    is_open = not all(verdict.is_ruled_out for verdict in cue.verdicts)
    is_likely = fixed_place(cue.samples) is not None or cue.strongest.effect.size >= LIMIT
    return is_open and is_likely and lost_by_hiding >= LIMIT


def _leaning(audit: AuditContext, results: dict[str, _ClassResult]) -> Iterator[Finding]:
    # A scene with a cue in it misleads any object, which is no fault of that object's class.
    misleading = {c for c, result in results.items() if result.has_shortcut} | audit.marked
    swaps = {
        label: [s for s in result.swaps if s.outside.host.label not in {*misleading, label}]
        for label, result in results.items()
        if label not in misleading
    }
    neighbours = {label: r.neighbour for label, r in results.items() if r.neighbour}
    return leaning_findings(audit, {c: s for c, s in swaps.items() if s}, neighbours)


def _checked(audit: AuditContext, results: dict[str, _ClassResult]) -> Iterator[Checked]:
    """Yield what passed, and one line for each reason that a class could not be tested."""
    by_reason, clear = defaultdict(list), {}
    for label, result in results.items():
        if result.has_shortcut:
            continue
        reason = _MARKED if label in audit.marked else result.untested
        if not reason and result.verdicts and all(v.is_ruled_out for v in result.verdicts):
            clear[label] = result.verdicts
        else:
            fewest = min((verdict.effect.units for verdict in result.verdicts), default=0)
            by_reason[reason or (_TOO_FEW if fewest < _ENOUGH_SUBJECTS else _UNCLEAR)].append(label)
    if clear:
        verdicts = [verdict for its_verdicts in clear.values() for verdict in its_verdicts]
        where = "at a fixed place near the edge" if audit.model.is_classifier else "outside the box"
        text = (
            f"no small cue {where} was found that moves the confidence of "
            f"{names_in_words(list(clear), last='or')} by {LIMIT} or more. Each test had at least "
            f"{min(verdict.effect.units for verdict in verdicts)} objects."
        )
        yield passed(_CHECK, verdicts, text, list(clear))
    for reason, labels in by_reason.items():
        yield not_tested(_CHECK, f"shortcuts for {names_in_words(labels)}: {reason}", labels)
    if not results:
        yield not_tested(_CHECK, "shortcuts: there is no object to test.")
