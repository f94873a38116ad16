"""Finding the cue that decides a class, and proving it on objects that the search never saw."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product

import cv2
import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, overlap
from detexplain.data.dataset import ImageId
from detexplain.findings.finding import Finding, Picture
from detexplain.methods.cues import BORDER, MOST_PASSES, Cue, surrounded
from detexplain.perturb.edits import MEDIAN, WHOLE, Hide, Paste, Step, cut_out, nudge
from detexplain.perturb.views import Patch
from detexplain.stats.exact import sign_flip_p
from detexplain.studies.audit.checks.swaps import with_margin
from detexplain.studies.audit.lab import Lab, Subject, balanced
from detexplain.studies.audit.shots import CueSearch, Look

_FIRST_SEARCHES, _SEARCHES = 4, 10
_HOSTS = 24
FIRST_PASSES = _FIRST_SEARCHES * (MOST_PASSES + 2)
_LATER_PASSES = (_SEARCHES - _FIRST_SEARCHES) * (MOST_PASSES + 2) + 4 * _HOSTS + 1
_LEAST_ENDED = 3  # of the searched objects
_LEAST_EFFECT = 0.25  # of a pasted cue, over its control
_GRAVE_EFFECT = 0.4
_ALPHA = 0.01  # which allows for two proofs, and for a few classes
_SHOWN_CROPS = 5
_PADDING = 0.04  # of the image's sides
_INSIDE: Corners = (BORDER, BORDER, 1 - BORDER, 1 - BORDER)
_PLACES = (
    "upper left",
    "top",
    "upper right",
    "left",
    "middle",
    "right",
    "lower left",
    "bottom",
    "lower right",
)


@dataclass(frozen=True)
class Scene:
    """A box that the model gives the class: a real object's, or that of one pasted there."""

    subject: Subject
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Clue:
    scene: Scene
    cue: Cue
    control: Cue  # as large, elsewhere in the same photo
    hidden: Look
    ends: bool
    control_ends: bool

    @property
    def image(self) -> ImageId:
        return self.scene.subject.image


@dataclass(frozen=True)
class Proof:
    """Cues pasted beside other objects, each against a control patch of the same photo."""

    clues: list[Clue]
    looks: list[tuple[ImageId, Look]]
    with_cue: np.ndarray  # whether each is then given the class
    with_control: np.ndarray

    @property
    def effect(self) -> float:
        return float(self.with_cue.mean() - self.with_control.mean()) if self.looks else 0

    @property
    def holds(self) -> bool:
        changes = self.with_cue.astype(int) - self.with_control
        return self.effect >= _LEAST_EFFECT and sign_flip_p(changes) / 2 <= _ALPHA


@dataclass(frozen=True)
class Hunt:
    searched: int
    finding: Finding | None = None
    neighbour: str | None = None  # a labelled object that its cues lie on


def hunt(lab: Lab, label: str, scenes: Sequence[Scene]) -> Hunt:
    searched = scenes[:_FIRST_SEARCHES]
    clues = _clues(lab, label, searched)
    if not any(clue.ends and not clue.control_ends for clue in clues):
        return Hunt(len(searched))
    if lab.passes_left < _LATER_PASSES:
        return Hunt(0)
    searched = scenes[:_SEARCHES]
    clues += _clues(lab, label, searched[_FIRST_SEARCHES:])
    ending = [clue for clue in clues if clue.ends and not clue.control_ends]
    if len(ending) < _LEAST_ENDED:
        return Hunt(len(searched))
    under = [_object_under(lab, clue) for clue in ending]
    neighbour, count = Counter(other for other, _ in under).most_common(1)[0]
    neighbour = neighbour if 2 * count >= len(ending) else None
    if neighbour and np.median([share for _, share in under]) > 0.25:
        return Hunt(len(searched), neighbour=neighbour)  # the cue is that object
    place, subjects = _fixed_place(ending), lab.subjects()
    if lab.model.is_classifier and not place:
        return Hunt(len(searched))  # with no box, it can't be told from a part of the object
    with_it = {s.image for objects in lab.objects.values() for s in objects if s.label == label}
    others = balanced(
        ([s for s in group if s.image not in with_it] for group in subjects.values()), _HOSTS
    )
    proof, renames = _paste(lab, label, ending, others, alone=False), True
    if not proof.holds and not neighbour:
        used = {scene.subject.image for scene in searched}
        fresh = [subject for subject in subjects.get(label, ()) if subject.image not in used]
        proof, renames = _paste(lab, label, ending, fresh[:_HOSTS], alone=True), False
    if not proof.holds:
        return Hunt(len(searched), neighbour=neighbour)
    finding = _finding(lab, label, clues, ending, len(searched), proof, place, renames=renames)
    return Hunt(len(searched), finding)


def _clues(lab: Lab, label: str, scenes: Sequence[Scene]) -> list[Clue]:
    """Each cue is searched for with one fill, and tried with another on a shifted copy."""
    rng = lab.rng(f"cues {label} {len(scenes)}")
    searches = [
        (s.subject.image, CueSearch(s.steps, s.subject.box, label, int(rng.integers(1 << 30))))
        for s in scenes
    ]
    tried, asked = [], []
    for scene, cue in zip(scenes, lab.search(searches), strict=True):
        if cue:
            box, shift = scene.subject.box, nudge(rng)
            control = _control(cue, box, rng)
            asked += [
                scene.subject.look(*scene.steps, Hide(_widened(c).region(box), "mean"), shift)
                for c in (cue, control)
            ]
            tried.append((scene, cue, control))
    ends = (lab.labels(asked) != label).reshape(-1, 2).tolist()
    return [
        Clue(*row, look, *ended)
        for row, (_, look), ended in zip(tried, asked[::2], ends, strict=True)
    ]


def _widened(cue: Cue) -> Cue:
    return replace(cue, xyxy=_padded(cue.xyxy, _PADDING / 2))


def _control(cue: Cue, box: Corners, rng: np.random.Generator) -> Cue:
    sides = np.full(2, cue.area**0.5) if cue.is_border else np.subtract(cue.xyxy[2:], cue.xyxy[:2])
    edge = BORDER if cue.is_border else 0
    starts = edge + rng.random((64, 2)) * (1 - 2 * edge - sides)
    places = np.hstack([starts, starts + sides]).round(4)
    avoided = overlap(places, np.array([surrounded(box), with_margin(cue.xyxy, 0.5)]))
    return Cue(as_corners(places[(avoided @ [1, 0 if cue.is_border else 3]).argmin()]))


def _object_under(lab: Lab, clue: Clue) -> tuple[str | None, float]:
    """The labelled object that a cue lies on, and the share of it that the cue covers."""
    cue = np.array([clue.cue.xyxy])
    for other in lab.objects[clue.image][::-1]:
        shared = overlap(cue, box := np.array([other.box]))[0, 0]
        if (
            other.box != clue.scene.subject.box
            and not clue.cue.is_border
            and shared > 0.5 * min(area(cue), area(box))
        ):
            return other.label, float(shared / area(box)[0])
    return None, 0


def _fixed_place(clues: Sequence[Clue]) -> str | None:
    if 2 * sum(clue.cue.is_border for clue in clues) > len(clues):
        return "along the border"
    centres = np.array([np.reshape(clue.cue.xyxy, (2, 2)).mean(axis=0) for clue in clues])
    usual = np.median(centres, axis=0)
    if np.mean(np.abs(centres - usual).max(axis=1) < 0.13) < 0.7:
        return None
    column, row = np.minimum(3 * usual, 2).astype(int)
    return f"at the {_PLACES[3 * row + column]}"


def _paste(
    lab: Lab, label: str, clues: Sequence[Clue], hosts: Sequence[Subject], *, alone: bool
) -> Proof:
    """With `alone`, each host's own surroundings are hidden first."""
    asked, used, fixed = [], list(islice(cycle(clues), len(hosts))), bool(_fixed_place(clues))
    for host, clue in zip(hosts, used, strict=True):
        base = (Hide((Patch(WHOLE, surrounded(host.box)),), MEDIAN),) if alone else ()
        asked += [host.look(*base, paste) for paste in _pastes(lab, clue, host, fixed=fixed)]
    given = (lab.labels(asked) == label).reshape(-1, 2)
    return Proof(used, asked[::2], given[:, 0], given[:, 1])


def _pastes(lab: Lab, clue: Clue, host: Subject, *, fixed: bool) -> list[Paste]:
    """The cue and its control, for one place. No pixel of either object is pasted or covered."""
    donor, box = lab.picture(clue.image), clue.scene.subject.box
    if clue.cue.is_border:
        kept = _INSIDE, host.box, box
        return [Paste(pixels, WHOLE, kept) for pixels in (donor, cut_out(donor, _INSIDE).copy())]
    source = np.array(_padded(clue.cue.xyxy))
    sides, centre = source[2:] - source[:2], (source[:2] + source[2:]) / 2
    if not fixed:  # it then lies as it did to its own object
        nearest = centre.clip(box[:2], box[2:])
        centre += [np.interp(nearest[i], box[i::2], host.box[i::2]) for i in (0, 1)] - nearest
    wanted = (centre - sides / 2).clip(0, 1 - sides)
    starts = np.array(
        [wanted, *(np.array(list(product(np.linspace(0, 1, 13), repeat=2))) * (1 - sides))]
    )
    places = np.hstack([starts, starts + sides])
    covers = overlap(places, np.array([host.box]))[:, 0] / area(source)
    place = places[(3 * np.maximum(covers - 0.15, 0) + np.hypot(*(starts - wanted).T)).argmin()]
    spared = host.box, as_corners((np.add(box, place - source)).round(4))
    crops = (
        cut_out(donor, xyxy).copy() for xyxy in (as_corners(source), _padded(clue.control.xyxy))
    )
    return [Paste(pixels, as_corners(place.round(4)), spared) for pixels in crops]


def _padded(xyxy: Corners, padding: float = _PADDING) -> Corners:
    """The search stops at the part of a cue that does most, which is seldom the whole."""
    return as_corners(np.add(xyxy, np.multiply(padding, (-1, -1, 1, 1))).clip(0, 1).round(4))


def _finding(
    lab: Lab,
    label: str,
    clues: Sequence[Clue],
    ending: Sequence[Clue],
    searched: int,
    proof: Proof,
    place: str | None,
    *,
    renames: bool,
) -> Finding:
    ended, controls = (sum(getattr(c, name) for c in clues) for name in ("ends", "control_ends"))
    given, by_control, hosts = (
        int(proof.with_cue.sum()),
        int(proof.with_control.sum()),
        len(proof.looks),
    )
    where = f"{place} of the photo" if place else "beside the object"
    pasted = f"Pasted beside other classes, it turns {given} of {hosts} into {label}"
    if not renames:
        pasted = f"With all else around them hidden, pasting it brings back {given} of {hosts}"
    return Finding(
        kind="shortcut",
        # Otherwise it may be an ordinary part of the object's surroundings.
        severity="stop" if renames or place or proof.effect >= _GRAVE_EFFECT else "warn",
        text=(
            f"It tells {label} by something {where}, and not by the object alone. Hiding that "
            f"ends {ended} of {searched} detections (another patch: {controls}). {pasted} "
            f"(another patch: {by_control})."
        ),
        action=(
            "See what the crops show. Remove it from the training photos, or add it to those of "
            "every class, and train again."
        ),
        classes=[label],
        figures={
            "searched": searched,
            "ended": ended,
            "ended_by_control": controls,
            "pasted": hosts,
            "given_the_class": given,
            "given_by_control": by_control,
        },
        cost=0.5 + proof.effect / 2,
        pictures=_pictures(lab, ending, proof, renames=renames),
    )


def _pictures(lab: Lab, ending: Sequence[Clue], proof: Proof, *, renames: bool) -> list[Picture]:
    worked = Counter(
        c.image
        for c, helped in zip(proof.clues, proof.with_cue & ~proof.with_control, strict=True)
        if helped
    )
    ending = sorted(
        (clue for clue in ending if worked[clue.image]), key=lambda clue: -worked[clue.image]
    )
    first = ending[0]
    _, plain = asked = first.scene.subject.look(*first.scene.steps)
    lab.look([asked])
    outline = _INSIDE if first.cue.is_border else first.cue.xyxy
    host, pasted = proof.looks[int((proof.with_cue & ~proof.with_control).argmax())]
    paste = pasted.steps[-1]
    assert isinstance(paste, Paste)
    pictures = [
        lab.show(first.image, plain, "With the cue", [outline]),
        lab.show(first.image, first.hidden, "Cue hidden", [outline]),
        lab.show(
            host,
            pasted,
            "Cue beside another class" if renames else "Only the cue added",
            [paste.into],
        ),
    ]
    for clue in ending[:_SHOWN_CROPS]:
        record, xyxy = lab.records[clue.image], _padded(clue.cue.xyxy)
        crop = cut_out(lab.picture(clue.image), xyxy)
        scale = 240 / max(crop.shape[:2])
        crop = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        place = as_corners((np.tile(record.size or (1, 1), 2) * xyxy).round(1))
        pictures.append(lab.evidence.save(crop, "The cue, close up", record.file, crop=place))
    return pictures
