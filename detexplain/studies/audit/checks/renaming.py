"""Finding a condition, such as darkness, under which one class turns into another."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from detexplain.data.dataset import ImageId
from detexplain.experiment.effect import judge, paired_effect
from detexplain.findings.finding import (
    Finding,
)
from detexplain.findings.repairs import Augment
from detexplain.findings.replay import PairedTest, TrialPair
from detexplain.stats.exact import ALPHA
from detexplain.studies.audit.checks.condition_trials import LOST, Results, Tested, trial_under
from detexplain.studies.audit.checks.conditions import CONDITIONS, Condition
from detexplain.studies.audit.context import AuditContext

_LEAST_RENAMED = 0.5  # the share of a class that must turn into one other class for a finding


@dataclass(frozen=True)
class _Renaming:
    """Objects of one class that a condition turns into one other class."""

    condition: Condition
    strength: float
    renamed: list[Tested]
    tested: list[Tested]  # the class's objects, renamed or not

    @property
    def total(self) -> int:
        return len(self.tested)

    @property
    def is_ordinary(self) -> bool:
        """Return whether the model would meet this strength in ordinary use."""
        # A night camera gives no colour at all, so that extreme is an ordinary one.
        condition = self.condition
        return (
            condition.is_within(self.strength, condition.likely) or condition.name == "colourless"
        )


def _renamings(results: Results) -> Iterator[_Renaming]:
    """Yield each condition, strength and class at which most of the class gets one other name."""
    for condition in CONDITIONS:
        for level, strength in enumerate(condition.strengths):
            if not condition.is_within(strength, condition.extreme):
                continue
            by_class: dict[str, dict[ImageId, Tested]] = defaultdict(dict)
            for one in results[condition.name, level]:
                by_class[one.subject.label].setdefault(one.subject.image, one)
            for images in by_class.values():
                names = Counter(one.called for one in images.values() if one.lost and one.called)
                for name, _ in names.most_common(1):
                    became = [one.called == name for one in images.values()]
                    # The control is all zeros, since every object had its own class unedited.
                    effect = paired_effect(became, np.zeros(len(became)))
                    if judge(effect, _LEAST_RENAMED, level=ALPHA / len(CONDITIONS)).is_present:
                        renamed = [one for one in images.values() if one.called == name]
                        yield _Renaming(condition, strength, renamed, list(images.values()))


def renaming_findings(audit: AuditContext, results: Results, side: int) -> Iterator[Finding]:
    """Yield a finding for the worst change of class, preferring one in ordinary conditions."""
    worst = max(
        _renamings(results), key=lambda r: (r.is_ordinary, len(r.renamed) / r.total), default=None
    )
    if worst is None:
        return
    condition, strength, renamed = worst.condition, worst.strength, worst.renamed
    label, name = renamed[0].subject.label, str(renamed[0].called)
    how = "without colour" if strength == 0 else condition.words(strength, side)
    test = PairedTest(
        words=f"{{}} of the {label} turn into {name} {how}",
        reading="wins",
        pairs=[
            TrialPair(pair.image, pair.control, pair.treated, name, pair.places[::-1])
            for pair in (one.pair for one in worst.tested)
        ],
        least=LOST,
        limit=_LEAST_RENAMED,
    )
    yield Finding(
        kind="limit",
        severity="warn" if worst.is_ordinary else "note",
        text=f"{len(renamed)} of {worst.total} {label} turn into {name} {how}.",
        action=(
            f"If it will meet that, train with such photos of both, or with {condition.remedy} "
            "augmentation."
        ),
        classes=[label, name],
        figures={condition.name: strength, "renamed": len(renamed), "objects": worst.total},
        cost=0.35 * len(renamed) / worst.total,
        repair=Augment(strengths={condition.name: strength}),
        tests=audit.evidence.save_tests([test]),
        pictures=[
            picture
            for one in renamed[:2]
            for picture in (
                audit.show(one.subject.trial(), "As it is"),
                audit.show(
                    trial_under(condition, strength, [one.subject], one.side), how.capitalize()
                ),
            )
        ],
    )
