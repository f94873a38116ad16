"""How dark, blurred, small or hidden an object can be before it is lost, or called something else.

A validation set from one sunny week can't say that the model is blind at dusk.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from detexplain.data.dataset import ImageId
from detexplain.findings.finding import Checked, Finding, Picture, names_in_words
from detexplain.perturb.edits import nudge
from detexplain.stats.bootstrap import wilson
from detexplain.stats.exact import ALPHA, LEAST_IMAGES, fisher_p
from detexplain.studies.audit.checks.conditions import CONDITIONS, Condition
from detexplain.studies.audit.lab import Lab, Subject, balanced
from detexplain.studies.audit.shots import Look

LOST = 0.2  # the share of objects at which a condition is a limit
MOST_IMAGES = 60
_BATCH = 12
_MOST_OBJECTS = 8  # of one image
_BROKEN = 0.7  # a share lost, past which stronger edits tell nothing new
_LEAST_RENAMED = 0.5


@dataclass(frozen=True)
class Outcome:
    subject: Subject
    look: Look
    called: str | None

    @property
    def lost(self) -> bool:
        return self.called != self.subject.label


@dataclass(frozen=True)
class Limit:
    """One condition's curve. Its fields are the keys of a summary's limit."""

    condition: str
    strengths: list[float]
    lost: list[float]  # at each strength
    images: list[int]  # behind each
    limit: float | None  # None if it is not reached
    low: float | None  # the mildest that it may be
    high: float | None  # and the strongest; None where that lies beyond what was tried
    text: str
    pictures: list[Picture] = field(default_factory=list)


def check(lab: Lab) -> Iterator[Finding | Checked | Limit]:
    subjects = [group for label, group in lab.subjects().items() if lab.wanted(label)]
    outcomes = _outcomes(lab, balanced(subjects, 2 * MOST_IMAGES))
    if len({o.subject.image for o in outcomes["dark", 0]}) < LEAST_IMAGES:
        text = f"limits, which need {LEAST_IMAGES} images with an object that it finds steadily."
        yield Checked("limits", "not tested", text)
        return
    limits = {c: limit for c in CONDITIONS if (limit := _limit(lab, c, outcomes))}
    yield from limits.values()
    renamings = list(_renaming(lab, outcomes))
    yield from renamings
    # Only where even the kindest end of the interval lies within ordinary use.
    frail = {c: m for c, m in limits.items() if m.high is not None and c.is_likely(m.high)}
    reached = {c: m for c, m in limits.items() if m.limit is not None}
    if frail or reached:
        yield _finding(
            frail or dict(sorted(reached.items(), key=_mildness)[:2]), is_frail=bool(frail)
        )
    faulted = {name for finding in renamings for name in finding.figures}
    clear = (c.name for c, m in limits.items() if m.low is None or not c.is_likely(m.low))
    if sturdy := [name for name in clear if name not in faulted]:
        yield Checked(
            "limits",
            "passed",
            f"under a fifth are lost when moderately {names_in_words(sturdy, 9, 'or')}.",
        )


def _outcomes(lab: Lab, leaders: Sequence[Subject]) -> dict[tuple[str, int], list[Outcome]]:
    """By condition and level. One edited image serves all its objects."""
    outcomes: dict[tuple[str, int], list[Outcome]] = defaultdict(list)
    levels = [(c, level) for c in CONDITIONS for level in range(len(c.strengths))]
    rng, done, waiting = lab.rng("limits"), 0, list(leaders)
    while count := min(
        _BATCH,
        MOST_IMAGES - done,
        len(waiting),
        (lab.passes_left - len(CONDITIONS)) // (len(levels) + 1),
    ):
        batch, waiting = _steady(lab, waiting[:count], rng), waiting[count:]
        asked = []
        for objects in batch:
            boxes, side = tuple(s.box for s in objects), int(rng.integers(4))
            for condition, level in levels:
                step = condition.step(condition.strengths[level], boxes, side)
                asked.append(
                    ((condition.name, level), objects, Look((step,), boxes, condition.least_iou))
                )
        seen = lab.look([(objects[0].image, look) for _, objects, look in asked])
        for (key, objects, look), sightings in zip(asked, seen, strict=True):
            pairs = zip(objects, sightings, strict=True)
            outcomes[key] += [
                Outcome(s, look, sighting.label) for s, sighting in pairs if sighting.in_view
            ]
        done += len(batch)
        if done >= _BATCH:
            levels = [
                (c, n) for c, n in levels if not n or _lost(outcomes[c.name, n - 1])[0] < _BROKEN
            ]
    return outcomes


def _steady(lab: Lab, leaders: Sequence[Subject], rng: np.random.Generator) -> list[list[Subject]]:
    """Each image's objects that a slight shift doesn't lose, since any edit tips a close call."""
    groups = [
        list(
            dict.fromkeys(
                [leader, *(s for s in lab.objects[leader.image] if s.found and lab.wanted(s.label))]
            )
        )[:_MOST_OBJECTS]
        for leader in leaders
    ]
    seen = lab.look([(g[0].image, Look((nudge(rng),), tuple(s.box for s in g))) for g in groups])
    kept = (
        [s for s, sighting in zip(*pair, strict=True) if sighting.label == s.label]
        for pair in zip(groups, seen, strict=True)
    )
    return list(filter(None, kept))


def _lost(outcomes: Sequence[Outcome]) -> tuple[float, int]:
    """The share lost, with each image counting once, and the number of images."""
    by_image: dict[ImageId, list[bool]] = defaultdict(list)
    for outcome in outcomes:
        by_image[outcome.subject.image].append(outcome.lost)
    shares = [np.mean(lost) for lost in by_image.values()]
    return float(np.mean(shares)) if shares else 0.0, len(shares)


def _crossing(condition: Condition, shares: Sequence[float]) -> float | None:
    """The strength at which a curve first reaches a fifth."""
    strengths, curve = (condition.none, *condition.strengths), (0, *shares)
    level = next((n for n, share in enumerate(curve) if share >= LOST), None)
    if level is None:
        return None
    return float(np.interp(LOST, curve[level - 1 : level + 1], strengths[level - 1 : level + 1]))


def _limit(
    lab: Lab, condition: Condition, outcomes: dict[tuple[str, int], list[Outcome]]
) -> Limit | None:
    points = [_lost(outcomes[condition.name, level]) for level in range(len(condition.strengths))]
    points = list(takewhile(lambda point: point[1] >= LEAST_IMAGES, points))
    if not points:
        return None
    shares, strengths = [share for share, _ in points], list(condition.strengths[: len(points)])
    bands = [wilson(round(share * images), images) for share, images in points]
    limit = _crossing(condition, shares)
    level = next((n for n, share in enumerate(shares) if share >= LOST), len(shares) - 1)
    lost = [
        o for o in outcomes[condition.name, level] if o.lost and o.look.boxes[0] == o.subject.box
    ]
    text = f"under a fifth are lost {condition.words(strengths[-1])}"
    pictures = []
    if limit is not None:
        text = f"a fifth are lost {condition.words(limit)}"
        pictures = [
            lab.show(
                o.subject.image, o.look, f"{o.subject.label} {condition.words(strengths[level])}"
            )
            for o in lost[:1]
        ]
    return Limit(
        condition.name,
        strengths,
        shares,
        [images for _, images in points],
        limit,
        _crossing(
            condition,
            [max(band.high or 0, share) for band, share in zip(bands, shares, strict=True)],
        ),
        _crossing(
            condition,
            [min(band.low or 0, share) for band, share in zip(bands, shares, strict=True)],
        ),
        text,
        pictures,
    )


def _mildness(pair: tuple[Condition, Limit]) -> float:
    condition, limit = pair
    return abs(((limit.limit or 0) - condition.none) / (condition.likely - condition.none))


def _finding(limits: dict[Condition, Limit], *, is_frail: bool) -> Finding:
    worst = sorted(limits.items(), key=_mildness)[:3]
    places = "; ".join(condition.words(limit.limit or 0) for condition, limit in worst)
    remedies = names_in_words([condition.remedy for condition, _ in worst])
    opening = "It fails in ordinary conditions. It" if is_frail else "Its nearest limits: it"
    return Finding(
        kind="limit",
        severity="warn" if is_frail else "note",
        text=f"{opening} loses a fifth of what it finds {places}.",
        action=f"If it will meet those, train with such photos, or with {remedies} augmentation.",
        figures={condition.name: limit.limit for condition, limit in worst},
        cost=0.04,
        pictures=[picture for _, limit in worst for picture in limit.pictures],
    )


def _renaming(lab: Lab, outcomes: dict[tuple[str, int], list[Outcome]]) -> Iterator[Finding]:
    """The mildest condition under which most of one class turns into one other."""
    candidates = []
    for condition in CONDITIONS:
        for level, strength in enumerate(condition.strengths):
            by_class: dict[str, dict[ImageId, Outcome]] = defaultdict(dict)
            for outcome in outcomes[condition.name, level]:
                by_class[outcome.subject.label].setdefault(outcome.subject.image, outcome)
            for images in (group for group in by_class.values() if len(group) >= LEAST_IMAGES):
                names = Counter(o.called for o in images.values() if o.lost and o.called)
                for name, count in names.most_common(1):
                    if count >= _LEAST_RENAMED * len(images):
                        renamed = [o for o in images.values() if o.called == name]
                        p_value = fisher_p(count, len(images), 0, len(images))
                        candidates.append((p_value, condition, strength, renamed, len(images)))
    sure = [row[1:] for row in candidates if row[0] <= ALPHA / len(CONDITIONS)]
    # A night camera gives no colour at all, so that extreme is an ordinary one.
    ordinary = [row for row in sure if row[0].is_likely(row[1]) or row[0].name == "colourless"]
    if not sure:
        return
    condition, strength, renamed, total = max(
        ordinary or sure, key=lambda row: len(row[2]) / row[3]
    )
    label, name = renamed[0].subject.label, str(renamed[0].called)
    shown = [o for o in renamed if o.look.boxes[0] == o.subject.box][:2]
    lab.look([outcome.subject.look() for outcome in shown])
    how = "without colour" if strength == 0 else condition.words(strength)
    yield Finding(
        kind="limit",
        severity="warn" if ordinary else "note",
        text=f"{len(renamed)} of {total} {label} turn into {name} {how}.",
        action=(
            f"If it will meet that, train with such photos of both, or with {condition.remedy} "
            "augmentation."
        ),
        classes=[label, name],
        figures={condition.name: strength, "renamed": len(renamed), "objects": total},
        cost=0.35 * len(renamed) / total,
        pictures=[
            picture
            for o in shown
            for picture in (
                lab.show(*o.subject.look(), "As it is"),
                lab.show(o.subject.image, o.look, how.capitalize()),
            )
        ],
    )
