"""Reporting classes that are found less often in other classes' scenes, with no single cue."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from detexplain.core.boxes import overlap
from detexplain.experiment.effect import Effect, judge, paired_effect
from detexplain.findings.finding import Finding, names_in_words
from detexplain.findings.replay import PairedTest, TrialPair
from detexplain.stats.exact import ALPHA
from detexplain.studies.audit.checks.swaps import Swap
from detexplain.studies.audit.context import AuditContext

_LEAST_GAP = 0.2  # the least drop that counts, in the share of objects that are found
_GRAVE_TAKEN = 0.4  # it is a warning if this share of the objects take their new scene's class


def leaning_findings(
    audit: AuditContext, swaps: Mapping[str, Sequence[Swap]], neighbours: Mapping[str, str]
) -> Iterator[Finding]:
    """Yield one finding for all classes that depend on their scenes, led by the worst.

    `neighbours` maps a class to the nearby class whose hiding lowers its confidence most.
    """
    gaps = {label: _gap(label, its_swaps) for label, its_swaps in swaps.items()}
    leaning = [c for c in gaps if judge(gaps[c], _LEAST_GAP, level=ALPHA / len(gaps)).is_present]
    if not leaning:
        return
    label, *others = sorted(leaning, key=lambda name: -gaps[name].size)
    gap, its_swaps = gaps[label], swaps[label]
    taken = float(np.mean([s.outside.outcome.wins(s.outside.host.label) for s in its_swaps]))
    text = (
        f"{label} leans on its surroundings: {gap.treated:.0%} are still found when pasted into "
        f"other scenes of their class, but {gap.control:.0%} in other classes' scenes"
    )
    text += f", where {taken:.0%} take that scene's class." if taken >= 0.15 else "."
    if label in neighbours:
        text += f" Hiding the {neighbours[label]} beside it lowers its confidence most."
    elif company := _usual_company(audit, label):
        text += f" It mostly lies on or against a {company}."
    if others:
        text += f" The same holds for {names_in_words(others)}."
    lost = [s for s in its_swaps if s.inside.outcome.wins(label) > s.outside.outcome.wins(label)]
    test = PairedTest(
        words=f"Other classes' scenes lose it {{}} of the {label}",
        reading="wins",
        pairs=[
            TrialPair(*s.inside.asked, s.outside.asked[1], label, (0, 0), s.outside.host.image)
            for s in its_swaps
        ],
        least=_LEAST_GAP,
        limit=_LEAST_GAP,
    )
    yield Finding(
        kind="surroundings",
        severity="warn" if taken >= _GRAVE_TAKEN else "note",
        text=text,
        action=(
            "If it may turn up elsewhere, train with photos of it there, or with copy-paste "
            "augmentation."
        ),
        classes=[label, *others],
        figures={
            "own_scenes": gap.treated,
            "other_scenes": gap.control,
            "takes_class": taken,
            "objects": gap.units,
        },
        cost=gap.size / 4,
        tests=audit.evidence.save_tests([test]),
        pictures=[
            picture
            for swap in lost[:2]
            for picture in (
                audit.show(swap.inside.asked, "In its class's scene"),
                audit.show(swap.outside.asked, "In another scene"),
            )
        ],
    )


def _gap(label: str, swaps: Sequence[Swap]) -> Effect:
    """Return how much more often objects are found in their class's scenes than in others."""
    inside = [swap.inside.outcome.wins(label) for swap in swaps]
    return paired_effect(inside, [swap.outside.outcome.wins(label) for swap in swaps])


def _usual_company(audit: AuditContext, label: str) -> str | None:
    """Return another class that touches most objects of this one, if there is one."""
    subjects = audit.found[label]
    touching: Counter[str] = Counter()
    for subject in subjects:
        others = [other for other in audit.objects[subject.image] if other.label != label]
        shared = overlap(np.array([subject.box]), np.reshape([o.box for o in others], (-1, 4)))[0]
        touching.update(sorted({others[index].label for index in np.flatnonzero(shared)}))
    return next((c for c, count in touching.most_common(1) if 2 * count > len(subjects)), None)
