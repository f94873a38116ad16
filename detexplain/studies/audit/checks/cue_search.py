"""Asking the model for a cue: the small region outside a box whose hiding most harms a class.

This finds cues that have no fixed place, such as a ruler beside the object.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, grown, overlap
from detexplain.experiment.effect import Effect, paired_effect
from detexplain.experiment.outcome import Place
from detexplain.experiment.regions import WINDOW_TRIES, narrowed, with_rim, worst_window
from detexplain.experiment.trials import StoredExperiment
from detexplain.perturb.edits import MEDIAN, Edit, Hide, jitter
from detexplain.perturb.patches import WHOLE, Patch, cut_out, within_picture
from detexplain.studies.audit.checks.cues import BORDER, INSIDE_BORDER, CueSample
from detexplain.studies.audit.checks.swaps import EditedScene
from detexplain.studies.audit.context import AuditContext

_COARSE_STEPS, _FINE_STEPS = 2, 5
PASSES_PER_SCENE = 2 + WINDOW_TRIES + 2 * (_COARSE_STEPS + _FINE_STEPS) + 2
_SHORTEST = 0.1  # the shortest side of a region
_ENOUGH = 0.85  # the share of the harm that a smaller region must keep
_PADDING = 0.04  # of the photo's sides: a search stops at the part of a cue that does most


def _patches(region: Corners, box: Corners) -> tuple[Patch, ...]:
    """Return what to hide for a region, sparing the box. The whole photo stands for its border."""
    far = 1 - BORDER
    strips = [(0, 0, 1, BORDER), (0, far, 1, 1), (0, 0, BORDER, 1), (far, 0, 1, 1)]
    return tuple(Patch(part, with_rim(box)) for part in (strips if region == WHOLE else [region]))


@dataclass(frozen=True)
class _Search:
    """Finds the most harmful small region of one scene, and its harm in log-odds."""

    edits: tuple[Edit, ...]
    place: Place
    label: str

    def __call__(self, experiment: StoredExperiment) -> tuple[Corners, float]:
        [whole] = experiment.at(self.place, [self.edits])

        def harms(regions: list[Corners]) -> np.ndarray:
            series = [(*self.edits, Hide(_patches(r, self.place.xyxy), MEDIAN)) for r in regions]
            leads = [outcome.lead(self.label) for outcome in experiment.at(self.place, series)]
            return np.asarray(whole.lead(self.label) - np.array(leads))

        region = worst_window(harms) or WHOLE
        region = narrowed(region, harms, -np.inf, _COARSE_STEPS, shortest=_SHORTEST)
        [harm] = harms([region])
        region = narrowed(region, harms, _ENOUGH * max(harm, 0), _FINE_STEPS, shortest=_SHORTEST)
        harm, of_the_border = harms([region, WHOLE]).tolist()
        # A border holds most corner cues too, so it must do clearly more.
        return (
            (WHOLE, of_the_border) if _ENOUGH * of_the_border > 1.5 * harm > 0 else (region, harm)
        )


@dataclass(frozen=True)
class SearchResult:
    """The most suspect regions of some scenes, and what hiding them does under another fill."""

    samples: list[CueSample]  # from the half of the scenes in which the search found most
    hiding: Effect  # the confidence lost, beyond that lost to a random patch of the same size
    neighbour: str | None  # the class of a labelled object that most of those regions lie on


def search_scenes(audit: AuditContext, label: str, scenes: Sequence[EditedScene]) -> SearchResult:
    """Search each scene, and hide what was found again, with another fill on a shifted copy."""
    rng = audit.rng(f"cues of {label}")
    searches = [
        (scene.host.image, _Search(scene.edits, scene.host.place, label)) for scene in scenes
    ]
    found, asked = [], []
    for scene, (region, harm) in zip(scenes, audit.runner.perform(searches), strict=True):
        region, box, shift = _padded(region), scene.host.box, jitter(rng)
        control = _control(region, box, rng)
        found.append((harm, scene, region, control))
        for hidden in (control, region):
            asked.append(scene.host.trial(*scene.edits, Hide(_patches(hidden, box), "mean"), shift))
    left = [outcome.support(label) for outcome in audit.outcomes(asked)]
    best = sorted(found, key=lambda row: -row[0])[: max(len(found) // 2, 3)]
    under = Counter(_object_under(audit, scene, region) for _, scene, region, _ in best)
    [(neighbour, count)] = under.most_common(1)
    return SearchResult(
        [_sample(audit, *row[1:]) for row in best],
        paired_effect(left[::2], left[1::2]),
        neighbour if 2 * count >= len(best) else None,
    )


def _padded(region: Corners) -> Corners:
    return within_picture(np.add(region, np.multiply(_PADDING, (-1, -1, 1, 1))))


def _control(region: Corners, box: Corners, rng: np.random.Generator) -> Corners:
    """Return a random rectangle of the region's size, away from it and from the box."""
    edge, sides = 0.0, np.subtract(region[2:], region[:2])
    if region == WHOLE:
        edge, sides = BORDER, np.full(2, (1 - area(np.array(INSIDE_BORDER))) ** 0.5)
    starts = edge + rng.random((64, 2)) * (1 - 2 * edge - sides)
    places = np.hstack([starts, starts + sides]).round(4)
    shared = overlap(places, np.array([with_rim(box), grown(region, 0.25)]))
    return as_corners(places[(shared @ [1, 0 if region == WHOLE else 3]).argmin()])


def _sample(
    audit: AuditContext, scene: EditedScene, region: Corners, control: Corners
) -> CueSample:
    record, picture = audit.records[scene.host.image], audit.picture(scene.host.image)
    control = INSIDE_BORDER if region == WHOLE else control
    pixels, other = (cut_out(picture, xyxy).copy() for xyxy in (region, control))
    return CueSample(record.file, record.size or (1, 1), region, pixels, other, scene.host.box)


def _object_under(audit: AuditContext, scene: EditedScene, region: Corners) -> str | None:
    """Return the class of another labelled object that a region mostly is, if there is one."""
    cue = np.array([region])
    for other in audit.objects[scene.host.image][::-1]:
        box = np.array([other.box])
        shared = overlap(cue, box)[0, 0]
        is_on_it = shared > 0.5 * min(area(cue)[0], area(box)[0]) and shared > 0.25 * area(box)[0]
        if other != scene.host and region != WHOLE and is_on_it:
            return other.label
    return None
