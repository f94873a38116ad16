"""Tests whether a detection needs its surroundings, and searches them for a cue.

A cue is a small region outside the box whose removal loses the detection. All rectangles are given
in fractions of the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, clipped, grown, overlap
from detexplain.experiment.masks import target_places, unmasked_outcomes
from detexplain.experiment.outcome import Outcome
from detexplain.experiment.regions import narrowed, with_rim, worst_window
from detexplain.experiment.trials import Experiment
from detexplain.explanation.parts import Context, StoredCue
from detexplain.perturb.edits import JITTER, Edit, Hide, Move
from detexplain.perturb.patches import WHOLE, Patch
from detexplain.probe.probe import Probe

_LARGEST_CUE = 0.12  # as a share of the image's area
_SHORTEST = 0.07  # the shortest side of a cue
_LEAST_SURROUNDINGS = 0.02  # the share of the image that must lie outside the box for a test
_ALONE_PASSES = 3
_SEARCH_PASSES = 16
_CONFIRMING_PASSES = 7
# Hiding a cue must leave at most this share of the confidence. Without this rule, anything would be
# a cue for a box that is barely over the threshold.
_MOST_LEFT = 0.6
_LEAD_WEIGHT = 0.01


@dataclass(frozen=True)
class _Hiding:
    """The edits of one pass: a rectangle to hide outside the box, and a shift of the image."""

    hidden: Corners | None
    fill: str
    shift: int = 0  # 1 and -1 are opposite directions


class ContextTest:
    """Tests the surroundings of one of a probe's targets."""

    def __init__(self, probe: Probe, box: int, fill: str, fills: Sequence[str]) -> None:
        """Prepare to test target number `box`. Searches use `fill`, and confirmations `fills`."""
        self._is_classifier = probe.model.is_classifier
        self._experiment = Experiment(probe.executor, probe.image.pixels, probe.usual_threshold)
        self._place = target_places(probe)[box]
        self._label = probe.targets[box].label
        self._before = unmasked_outcomes(probe)[box]
        self._fill = fill
        self._fills = (sorted(fills, key=lambda other: other != fill) * 3)[:3]
        self._xyxy = np.array(self._place.xyxy)
        size = np.array(probe.frame.size)
        sides = self._xyxy[2:] - self._xyxy[:2]
        # A shift is a whole number of the model's pixels, and less for a small box.
        self._step = np.maximum(np.rint(size * np.minimum(JITTER, 0.05 * sides)), 1) / size
        self._slack = np.tile(self._step, 2) * [-1, -1, 1, 1]
        reach = np.array([with_rim(self._place.xyxy), self._xyxy + self._slack])
        self._spared = as_corners(clipped([*reach[:, :2].min(0), *reach[:, 2:].max(0)], (1, 1)))
        self._box = as_corners(clipped(self._xyxy, (1, 1)))
        self._seen: dict[_Hiding, Outcome] = {}

    def run(self, passes: int) -> Context:
        """Hide the surroundings, and search them for cues if that loses the detection.

        At most `passes` passes are spent. A target that can't be tested gets an empty result.
        """
        has_surroundings = area(np.array(self._spared)) < 1 - _LEAST_SURROUNDINGS
        is_testable = has_surroundings and self._before.detected(self._label)
        if self._is_classifier or not is_testable or passes < _ALONE_PASSES:
            return Context()
        pairs = zip(self._fills, (0, 1, -1), strict=True)
        alone = self._outcomes([_Hiding(WHOLE, fill, shift) for fill, shift in pairs])
        matters = sum(map(self._is_ended, alone)) >= 2
        searches = matters and passes >= _ALONE_PASSES + _SEARCH_PASSES + _CONFIRMING_PASSES
        return Context(
            alone_confidences=tuple(outcome.confidence(self._label) for outcome in alone),
            alone_becomes=tuple(outcome.rival(self._label) or "" for outcome in alone),
            spared=self._spared,
            cues_searched=searches,
            stored_cues=tuple(self._cues(passes)) if searches else (),
        )

    def _is_ended(self, outcome: Outcome) -> bool:
        """Return whether the detection is lost in this outcome."""
        return not outcome.survives(self._label, self._before)

    def _share_left(self, outcome: Outcome) -> float:
        """Return the share of the original confidence that remains in this outcome."""
        return outcome.confidence(self._label) / self._before.confidence(self._label)

    def _cues(self, passes: int) -> list[StoredCue]:
        """Find and confirm as many separate cues as the passes allow."""
        cues: list[StoredCue] = []
        start = worst_window(self._harms, least=0)
        while start and (cue := self._cue(start, passes)):
            cues.append(cue)
            # A further cue needs no new search: some region elsewhere has ended the detection.
            found = np.array([cue.xyxy for cue in cues])
            elsewhere = [
                hiding.hidden
                for hiding, outcome in self._seen.items()
                if hiding.hidden
                and self._is_ended(outcome)
                and not overlap(np.array([hiding.hidden]), found).any()
            ]
            start = min(elsewhere, key=self._area_outside_box, default=None)
        return cues

    def _cue(self, part: Corners, passes: int) -> StoredCue | None:
        """Narrow a harmful rectangle down, and return it if it is small and is confirmed."""

        def cut_down(part: Corners, share_of_harm: float, until_area: float) -> Corners:
            steps = (passes - _CONFIRMING_PASSES - len(self._seen)) // 2
            least = max(share_of_harm * self._harms([part])[0], 0)
            return narrowed(
                part, self._harms, least, steps, shortest=_SHORTEST, until_area=until_area
            )

        small = cut_down(part, 0.8, _LARGEST_CUE)
        if self._area_outside_box(small) > _LARGEST_CUE:
            return None
        tight = cut_down(small, 0.96, 0)
        # A tight rectangle may leave enough of the cue for another fill to keep the detection.
        for candidate in dict.fromkeys((tight, small)):
            xyxy = as_corners(clipped(grown(candidate, 0.06) + self._slack, (1, 1)))
            affordable = len(self._seen) + _CONFIRMING_PASSES <= passes
            if affordable and not self._surrounds_box(xyxy) and (cue := self._confirmed(xyxy)):
                return cue
        return None

    def _area_outside_box(self, xyxy: Corners) -> float:
        box = np.array([xyxy])
        return float(area(box)[0] - overlap(box, np.array([self._box]))[0, 0])

    def _surrounds_box(self, xyxy: Corners) -> bool:
        """Return whether a rectangle encloses the box. It then hides an outline, and is no cue."""
        return bool((xyxy[:2] < self._xyxy[:2]).all() and (self._xyxy[2:] < xyxy[2:]).all())

    def _harms(self, parts: list[Corners]) -> np.ndarray:
        """Return the share of the confidence lost by hiding each part, or -1 if little is lost."""
        outcomes = self._outcomes([_Hiding(part, self._fill) for part in parts])
        left = np.array(list(map(self._share_left, outcomes)))
        # The log-odds lead still changes where the confidence is near 0, so it tells hiding part of
        # a cue from hiding all of it.
        leads = np.array([outcome.lead(self._label) for outcome in outcomes])
        return np.where(left <= _MOST_LEFT, 1 - left - _LEAD_WEIGHT * np.minimum(leads, 0), -1)

    def _confirmed(self, xyxy: Corners) -> StoredCue | None:
        """Return the cue if hiding it loses the detection under every fill and on shifted copies.

        As a control, the shifted copies must still be detected with nothing hidden.
        """
        first, second, third = self._fills
        stages = (
            [_Hiding(xyxy, second), _Hiding(xyxy, third)],
            [_Hiding(xyxy, first), _Hiding(xyxy, second, 1), _Hiding(xyxy, third, -1)],
        )
        outcomes: list[Outcome] = []
        for hidings in stages:
            outcomes += self._outcomes(hidings)
            if not all(self._is_ended(o) and self._share_left(o) <= _MOST_LEFT for o in outcomes):
                return None
        controls = self._outcomes([_Hiding(None, first, 1), _Hiding(None, first, -1)])
        if any(map(self._is_ended, controls)):
            return None
        becomes = tuple(dict.fromkeys(outcome.rival(self._label) or "" for outcome in outcomes))
        confidence = max(outcome.confidence(self._label) for outcome in outcomes)
        return StoredCue(xyxy, self._box, confidence, becomes)

    def _outcomes(self, hidings: list[_Hiding]) -> list[Outcome]:
        """Run the model under each hiding, and record the outcomes."""
        outcomes = self._experiment.at(self._place, list(map(self._edits, hidings)))
        self._seen.update(zip(hidings, outcomes, strict=True))
        return outcomes

    def _edits(self, hiding: _Hiding) -> list[Edit]:
        edits: list[Edit] = []
        if hiding.hidden:
            # A cue may touch the box, while the test of the box alone leaves a rim around it.
            spared = self._spared if hiding.hidden == WHOLE else self._box
            edits.append(Hide((Patch(hiding.hidden, spared),), hiding.fill))
        if hiding.shift:
            x, y = (hiding.shift * self._step).tolist()
            edits.append(Move((x, y), repeats_edge=True))
        return edits
