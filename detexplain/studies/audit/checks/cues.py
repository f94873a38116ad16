"""Testing a suspected cue: pasting it beside objects, against a control patch of the same size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, product

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, overlap
from detexplain.core.frame import Size
from detexplain.experiment.effect import Effect, paired_effect
from detexplain.experiment.outcome import Outcome
from detexplain.findings.replay import Reading, read_value
from detexplain.perturb.edits import Edit, Paste
from detexplain.perturb.patches import WHOLE, within_picture
from detexplain.studies.audit.checks.swaps import alone
from detexplain.studies.audit.context import AuditContext
from detexplain.studies.audit.subjects import Asked, Subject

BORDER = 0.06  # of the photo's sides
INSIDE_BORDER: Corners = (BORDER, BORDER, 1 - BORDER, 1 - BORDER)
HOSTS = 44  # objects that a cue is pasted beside, in each of the two tests
_MOST_COVERED = 0.15  # the share of a host's box that a pasted cue may cover
_SAME_PLACE = 0.13  # of the photo's side
_PLACES = (
    ("upper left", "top", "upper right"),
    ("left", "middle", "right"),
    ("lower left", "bottom", "lower right"),
)


@dataclass(frozen=True, eq=False)
class CueSample:
    """A suspected cue as one photo shows it. Boxes are fractions of that photo."""

    file: str
    size: Size
    xyxy: Corners  # the whole photo, for a cue that runs along its border
    pixels: np.ndarray
    control: np.ndarray  # other pixels to paste in its place, which lack the cue
    beside: Corners | None = None  # the object's box, if the cue was found by a search around one

    @property
    def is_border(self) -> bool:
        return self.xyxy == WHOLE


def fixed_place(samples: Sequence[CueSample]) -> str | None:
    """Return where in the photo the cue lies, in words, if most samples agree on that."""
    if 2 * sum(sample.is_border for sample in samples) > len(samples):
        return "along the border"
    centres = np.array(
        [np.reshape(s.xyxy, (2, 2)).mean(axis=0) for s in samples if not s.is_border]
    )
    usual = np.median(centres, axis=0)
    if np.sum(np.abs(centres - usual).max(axis=1) < _SAME_PLACE) < max(0.7 * len(samples), 3):
        return None
    column, row = np.minimum(3 * usual, 2).astype(int)
    # Objects mostly lie in the middle, so whatever lies beside them does too.
    return None if (row, column) == (1, 1) else f"at the {_PLACES[row][column]}"


@dataclass(frozen=True)
class PasteTest:
    """What the model says of some objects with a cue beside them, and with its control there."""

    label: str
    samples: list[CueSample]  # the one that each object got
    trials: list[tuple[Asked, Asked]]
    outcomes: list[tuple[Outcome, Outcome]]

    @property
    def gains(self) -> np.ndarray:
        """How much the cue raises the confidence of the class, for each object."""
        return np.array([a.support(self.label) - b.support(self.label) for a, b in self.outcomes])

    def _paired(self, reading: Reading) -> Effect:
        values = [[read_value(o, reading, self.label) for o in pair] for pair in self.outcomes]
        return paired_effect(*np.reshape(values, (-1, 2)).T)

    @cached_property
    def on_the_class(self) -> Effect:
        """What the cue does to the confidence of its class."""
        return self._paired("support")

    @cached_property
    def on_rivals(self) -> Effect:
        """What the cue does to the confidence of the best other class."""
        return self._paired("rival")

    @cached_property
    def reading(self) -> Reading:
        """Whichever the cue raises more: its class's confidence, or its lead over the rivals."""
        return "lead" if self._paired("lead").size > self.on_the_class.size else "support"

    @cached_property
    def effect(self) -> Effect:
        """The rise of the cue's class, or its mean with the rivals' fall if that is larger."""
        return self._paired(self.reading)

    @property
    def wins(self) -> tuple[int, int]:
        """How many of the objects get the class with the cue, and with its control."""
        with_cue = sum(outcome.wins(self.label) for outcome, _ in self.outcomes)
        return with_cue, sum(outcome.wins(self.label) for _, outcome in self.outcomes)


def paste_test(
    audit: AuditContext,
    label: str,
    samples: Sequence[CueSample],
    hosts: Sequence[Subject],
    *,
    hide_scene: bool = False,
) -> PasteTest:
    """Paste a sample of the cue beside each host, and then its control in the same place.

    `hide_scene` first hides the host's own surroundings, which may hold the cue somewhere else.
    """
    is_fixed = fixed_place(samples) is not None
    used, trials, turns = list[CueSample](), list[tuple[Asked, Asked]](), cycle(samples)
    for host in sorted(hosts, key=lambda host: is_fixed and _covers(samples[0], host)):
        others = (next(turns) for _ in samples)
        sample = next((s for s in others if s.file != audit.records[host.image].file), None)
        if sample is None or len(used) == HOSTS:
            continue
        first: list[Edit] = [alone(host)] if hide_scene else []
        cue, control = (host.trial(*first, edit) for edit in _pastes(sample, host, is_fixed))
        used.append(sample)
        trials.append((cue, control))
    outcomes = audit.outcomes([asked for pair in trials for asked in pair])
    return PasteTest(label, used, trials, list(zip(outcomes[::2], outcomes[1::2], strict=True)))


def _covers(sample: CueSample, host: Subject) -> bool:
    """Return whether the cue, at its own place, would cover much of the host."""
    box = np.array([host.box])
    shared = overlap(np.array([sample.xyxy]), box)[0, 0]
    return not sample.is_border and bool(shared > _MOST_COVERED * area(box)[0])


def _pastes(sample: CueSample, host: Subject, is_fixed: bool) -> list[Paste]:
    """Return the pastes of the cue and of its control, without the cue's own object."""
    place, spared = np.array(sample.xyxy), [INSIDE_BORDER] if sample.is_border else []
    if sample.beside and not sample.is_border:
        place = _place_beside(sample.xyxy, sample.beside, host.box, is_fixed)
    if sample.beside:
        spared += [host.box, as_corners((np.add(sample.beside, place - sample.xyxy)).round(4))]
    elif _covers(sample, host):
        spared.append(host.box)
    return [
        Paste(pixels, within_picture(place), tuple(spared))
        for pixels in (sample.pixels, sample.control)
    ]


def _place_beside(cue: Corners, own: Corners, host: Corners, is_fixed: bool) -> np.ndarray:
    """Return a free place for the cue, as near as can be to where it lay in its own photo."""
    sides, centre = np.subtract(cue[2:], cue[:2]), np.add(cue[:2], cue[2:]) / 2
    if not is_fixed:  # it then lies to the host as it lay to its own object
        nearest = centre.clip(own[:2], own[2:])
        centre += [np.interp(nearest[i], own[i::2], host[i::2]) for i in (0, 1)] - nearest
    wanted = (centre - sides / 2).clip(0, 1 - sides)
    grid = np.array(list(product(np.linspace(0, 1, 13), repeat=2))) * (1 - sides)
    starts = np.array([wanted, *grid])
    places = np.hstack([starts, starts + sides])
    lost = overlap(places, np.array([host]))[:, 0] / sides.prod()
    costs = 3 * np.maximum(lost - _MOST_COVERED, 0) + np.hypot(*(starts - wanted).T)
    return np.asarray(places[costs.argmin()])
