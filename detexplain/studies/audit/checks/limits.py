"""Measuring how dark, blurred, small or hidden an object can be before the model loses it.

An object also counts as lost if it is called something else. The conditions are simulated, because
a validation set from one sunny week can't show that the model is blind at dusk.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from detexplain.experiment.effect import Effect, Verdict, judge, paired_effect, units_needed
from detexplain.experiment.trials import Trial
from detexplain.findings.finding import (
    Checked,
    Finding,
    Picture,
    names_in_words,
    not_tested,
    passed,
)
from detexplain.findings.repairs import Augment
from detexplain.findings.replay import PairedTest, TrialPair
from detexplain.perturb.edits import jitter
from detexplain.stats.bootstrap import wilson
from detexplain.stats.exact import LEAST_IMAGES
from detexplain.studies.audit.checks.condition_trials import LOST, Results, Tested, trial_under
from detexplain.studies.audit.checks.conditions import CONDITIONS, Condition
from detexplain.studies.audit.checks.renaming import renaming_findings
from detexplain.studies.audit.context import AuditContext
from detexplain.studies.audit.subjects import Subject, balanced

MOST_IMAGES = 60
_BATCH = 12
_MOST_OBJECTS = 8  # per image
_BROKEN = 0.7  # once this share is lost, stronger edits tell nothing new
_PICTURE_TRIES = 4  # objects that are tried at a limit, to find one for its picture


@dataclass(frozen=True)
class Limit:
    """One condition's curve of lost objects. Its fields are JSON keys of the summary."""

    condition: str
    strengths: list[float]
    lost: list[float]  # the share of objects lost at each strength
    images: list[int]  # the number of images tested at each strength
    limit: float | None  # the strength at which a fifth are lost; None if that is not reached
    low: float | None  # the mild end of the limit's interval
    high: float | None  # the strong end; None where that lies beyond what was tried
    text: str
    pictures: list[Picture] = field(default_factory=list)


def check(audit: AuditContext) -> Iterator[Finding | Checked | Limit]:
    """Yield each condition's curve, the findings on near limits, and what was ruled out."""
    results = _results(audit, balanced((audit.found[c] for c in audit.classes), 2 * MOST_IMAGES))
    if len({one.subject.image for one in results["dark", 0]}) < LEAST_IMAGES:
        text = (
            f"limits, which need {LEAST_IMAGES} different images with an object that it finds "
            "steadily."
        )
        yield not_tested("limits", text)
        return
    side = int(np.median([max(record.size or ()) for record in audit.records.values()]))
    limits: dict[Condition, Limit] = {}
    for condition in CONDITIONS:
        limit = _limit(audit, condition, results, side)
        if limit:
            limits[condition] = limit
    yield from limits.values()
    renamings = list(renaming_findings(audit, results, side))
    yield from renamings
    verdicts = {condition: _in_ordinary_use(condition, m) for condition, m in limits.items()}
    frail = {c: m for c, m in limits.items() if verdicts[c].is_present}
    near = {
        c: m for c, m in limits.items() if m.limit is not None and c.is_within(m.limit, c.extreme)
    }
    if frail or near:
        nearest = dict(sorted((frail or near).items(), key=_mildness)[: 3 if frail else 2])
        finding = _finding(nearest, side, is_frail=bool(frail))
        tests = (_test(condition, limit, results, side) for condition, limit in nearest.items())
        yield replace(finding, tests=audit.evidence.save_tests(tests))
    faulted = {name for finding in renamings for name in finding.figures}
    yield from _checked({c.name: v for c, v in verdicts.items() if c.name not in faulted})


def _checked(verdicts: dict[str, Verdict]) -> Iterator[Checked]:
    """Yield the conditions that the model withstands, and those that could not be judged."""
    if sturdy := {name: verdict for name, verdict in verdicts.items() if verdict.is_ruled_out}:
        images = min(verdict.effect.units for verdict in sturdy.values())
        text = (
            "under a fifth of the objects are lost when moderately "
            f"{names_in_words(list(sturdy), 9, 'or')}. Each test had at least {images} images."
        )
        yield passed("limits", list(sturdy.values()), text)
    if unclear := [name for name, verdict in verdicts.items() if verdict.value == "can't tell"]:
        text = (
            "whether a fifth of the objects are lost when moderately "
            f"{names_in_words(unclear, 9, 'or')}. That takes {units_needed(LOST)} images if none "
            "is lost, and far more if nearly a fifth are."
        )
        yield not_tested("limits", text)


def _results(audit: AuditContext, leaders: Sequence[Subject]) -> Results:
    """Try every condition on batches of images, for as long as the passes last.

    `leaders` holds one object from each image. A strength is dropped once the next milder one
    already loses most objects.
    """
    results: Results = defaultdict(list)
    levels = [(c, level) for c in CONDITIONS for level in range(len(c.strengths))]
    rng = audit.rng("limits")
    done = 0
    waiting = list(leaders)
    for_pictures = (2 * _PICTURE_TRIES + 2) * len(CONDITIONS)
    while True:
        affordable = (audit.passes_left - for_pictures) // (len(levels) + 1)
        count = min(_BATCH, MOST_IMAGES - done, len(waiting), affordable)
        if count <= 0:
            return results
        steady = _steady_objects(audit, waiting[:count], rng)
        batch = [list(objects) for objects in steady]
        shifts = {s: shift for objects in steady for s, shift in objects.items()}
        waiting = waiting[count:]
        sides = rng.integers(4, size=len(batch)).tolist()
        asked = [(*level, *image) for image in zip(batch, sides, strict=True) for level in levels]
        trials = [
            trial_under(c, c.strengths[level], objects, side) for c, level, objects, side in asked
        ]
        for (c, level, objects, side), (image, trial), outcomes in zip(
            asked, trials, audit.runner.run(trials), strict=True
        ):
            for place, (subject, outcome) in enumerate(zip(objects, outcomes, strict=True)):
                shift, shifted_place = shifts[subject]
                pair = TrialPair(image, shift, trial, subject.label, (shifted_place, place))
                if outcome.in_view:
                    results[c.name, level].append(Tested(subject, side, outcome.winner, pair))
        done += len(batch)
        if done >= _BATCH:
            levels = [
                (c, n)
                for c, n in levels
                if not n or _share_lost(results[c.name, n - 1])[0] < _BROKEN
            ]


def _steady_objects(
    audit: AuditContext, leaders: Sequence[Subject], rng: np.random.Generator
) -> list[dict[Subject, tuple[Trial, int]]]:
    """Return each image's objects that are still found after a slight shift.

    Each object comes with the trial of that shift, and its place in the trial.
    The others are so marginal that any edit could lose them, which says nothing about a condition.
    """
    groups = []
    for leader in leaders:
        others = (s for s in audit.objects[leader.image] if s.found and s.label in audit.classes)
        groups.append(list(dict.fromkeys([leader, *others]))[:_MOST_OBJECTS])
    trials = [(g[0].image, Trial((jitter(rng),), tuple(s.place for s in g))) for g in groups]
    kept = (
        {s: (trial, n) for n, s in enumerate(group) if outcomes[n].wins(s.label)}
        for group, (_, trial), outcomes in zip(
            groups, trials, audit.runner.run(trials), strict=True
        )
    )
    return list(filter(None, kept))


def _share_lost(tested: Sequence[Tested]) -> tuple[float, int]:
    """Return the share of objects lost, with each image counting once, and the number of images."""
    images = [one.subject.image for one in tested]
    effect = paired_effect([one.lost for one in tested], np.zeros(len(tested)), images)
    return effect.size, effect.units


def _bands(shares: Sequence[float], images: Sequence[int]) -> tuple[list[float], list[float]]:
    """Return the lower and the upper confidence bounds of the share lost at each strength."""
    bands = [wilson(round(share * n), n) for share, n in zip(shares, images, strict=True)]
    lows = [min(band.low or 0, share) for band, share in zip(bands, shares, strict=True)]
    return lows, [max(band.high or 0, share) for band, share in zip(bands, shares, strict=True)]


def _crossing(condition: Condition, shares: Sequence[float]) -> float | None:
    """Return the strength at which a curve first reaches a fifth, or None if it never does."""
    strengths = (condition.none, *condition.strengths)
    curve = (0, *shares)
    level = next((n for n, share in enumerate(curve) if share >= LOST), None)
    if level is None:
        return None
    return float(np.interp(LOST, curve[level - 1 : level + 1], strengths[level - 1 : level + 1]))


def _in_ordinary_use(condition: Condition, limit: Limit) -> Verdict:
    """Judge the largest share that is lost at any strength up to that of ordinary use."""
    distances = np.abs(np.subtract([condition.none, *limit.strengths], condition.none))
    reach = abs(condition.likely - condition.none)
    lows, highs = _bands(limit.lost, limit.images)
    size, low, high = (
        float(np.interp(reach, distances, np.maximum.accumulate([0, *curve])))
        for curve in (limit.lost, lows, highs)
    )
    high = high if reach <= distances[-1] else 1  # that strength was never tried
    images = limit.images[min(int(np.searchsorted(distances, reach)), len(limit.images)) - 1]
    return judge(Effect(size, low, high, images, p_value=float(low < LOST)), LOST)


def _limit(audit: AuditContext, condition: Condition, results: Results, side: int) -> Limit | None:
    """Return a condition's curve and limit, or None if too few images were tested.

    `side` is the longer side of a typical photo, in pixels.
    """
    points = [
        _share_lost(results[condition.name, level]) for level in range(len(condition.strengths))
    ]
    points = list(takewhile(lambda point: point[1] >= LEAST_IMAGES, points))
    if not points:
        return None
    shares = [share for share, _ in points]
    images = [count for _, count in points]
    strengths = list(condition.strengths[: len(points)])
    lows, highs = _bands(shares, images)
    limit = _crossing(condition, shares)
    pictures = []
    text = f"under a fifth are lost {condition.words(strengths[-1], side)}"
    if limit is not None:
        text = f"a fifth are lost {condition.words(limit, side)}"
        level = next(n for n, share in enumerate(shares) if share >= LOST)
        milder = results[condition.name, level - 1] if level else []
        lost = [one for one in (*milder, *results[condition.name, level]) if one.lost]
        pictures = _at_the_limit(
            audit, condition, (limit, strengths[level]), lost[:_PICTURE_TRIES], side
        )
    mildest, strongest = _crossing(condition, highs), _crossing(condition, lows)
    return Limit(
        condition.name, strengths, shares, images, limit, mildest, strongest, text, pictures
    )


def _at_the_limit(
    audit: AuditContext,
    condition: Condition,
    strengths: tuple[float, float],
    lost: Sequence[Tested],
    side: int,
) -> list[Picture]:
    """Return pictures of one of the `lost` objects, unedited and where it is lost.

    `strengths` has the limit, which is interpolated, and the next strength that was tried. The
    second is shown only if none of the objects is lost at the first.
    """
    for strength in strengths:
        trials = [
            trial_under(condition, round(strength, 3), [one.subject], one.side) for one in lost
        ]
        outcomes = audit.outcomes(trials)
        kept = [o.wins(one.subject.label) for one, o in zip(lost, outcomes, strict=True)]
        if not all(kept):
            break
    best = int(np.argmin(kept))
    caption = condition.words(strength, side)
    return [
        audit.show(lost[best].subject.trial(), "As it is"),
        audit.show(trials[best], caption[0].upper() + caption[1:]),
    ]


def _mildness(pair: tuple[Condition, Limit]) -> float:
    """Return a limit's strength relative to that of ordinary use. Under 1 means within it."""
    condition, limit = pair
    return abs(((limit.limit or 0) - condition.none) / (condition.likely - condition.none))


def _test(condition: Condition, limit: Limit, results: Results, side: int) -> PairedTest:
    """Return the test at the mildest strength that was tried and loses a fifth of the objects."""
    level = next(n for n, share in enumerate(limit.lost) if share >= LOST)
    return PairedTest(
        words=f"It loses {{}} of its objects {condition.words(limit.strengths[level], side)}",
        reading="wins",
        pairs=[one.pair for one in results[condition.name, level]],
        least=LOST,
        limit=LOST,
        of_found=True,
    )


def _finding(limits: dict[Condition, Limit], side: int, *, is_frail: bool) -> Finding:
    """Return the finding on the nearest limits: a warning if ordinary use meets them."""
    worst = list(limits.items())
    places = "; ".join(condition.words(limit.limit or 0, side) for condition, limit in worst)
    remedies = names_in_words([condition.remedy for condition, _ in worst])
    opening = "It fails in ordinary conditions. It" if is_frail else "Its nearest limits: it"
    return Finding(
        kind="limit",
        severity="warn" if is_frail else "note",
        text=f"{opening} loses a fifth of what it finds {places}.",
        action=f"If it will meet those, train with such photos, or with {remedies} augmentation.",
        figures={condition.name: limit.limit for condition, limit in worst},
        cost=0.04,
        repair=Augment(strengths={c.name: c.likely if is_frail else c.extreme for c in limits}),
        pictures=[picture for _, limit in worst for picture in limit.pictures],
    )
