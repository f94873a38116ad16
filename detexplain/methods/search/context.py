"""Is it looking at the object? The box with its surroundings hidden, and any cue among them.

Places are fractions of the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, clipped, grown, overlap
from detexplain.core.detections import Proposals
from detexplain.explanation.parts import Context, StoredCue
from detexplain.methods.cues import class_lead, narrowed, surrounded
from detexplain.methods.search.config import CONFIG
from detexplain.perturb.views import Patch, hidden_mask
from detexplain.probe.probe import Probe

_WHOLE: Corners = (0, 0, 1, 1)
_SHIFT = 0.015  # of the image's sides, or less for a small box
_SHORTEST = 0.07  # a cue's side
_LEAST_SURROUNDINGS = 0.02  # of the image
_CONFIRMING = 7  # passes
# Of its confidence. A box that is barely over the threshold is ended by anything, which is no cue.
_HARMED = 0.6
_LEAD_WEIGHT = 0.01


@dataclass(frozen=True)
class Look:
    hidden: Corners | None
    fill: str
    shift: int = 0  # 1 and -1 are opposite ways


@dataclass(frozen=True)
class Seen:
    confidence: float
    lead: float
    other: str  # the best other class that is detected on the box, if any
    is_ended: bool


class ContextTest:
    def __init__(self, probe: Probe, box: int, fill: str, fills: Sequence[str]) -> None:
        """It searches with `fill`, and confirms with all `fills`."""
        self._probe, self._box, self._fill = probe, box, fill
        self._fills = sorted(fills, key=lambda other: other != fill)
        size = np.array(probe.frame.size)
        self._xyxy = probe.boxes[box] / np.tile(size, 2)
        sides = self._xyxy[2:] - self._xyxy[:2]
        self._step = np.maximum(np.rint(size * np.minimum(_SHIFT, 0.05 * sides)), 1).astype(int)
        self._slack = np.tile(self._step / size, 2) * [-1, -1, 1, 1]
        reach = np.array([surrounded(as_corners(self._xyxy)), self._xyxy + self._slack])
        self._spared = as_corners(clipped([*reach[:, :2].min(0), *reach[:, 2:].max(0)], (1, 1)))
        self._outside = as_corners(clipped(self._xyxy, (1, 1)))  # a cue may touch the box
        self._threshold, self._confidence = probe.usual_threshold, float(probe.detected[box])
        self._seen: dict[Look, Seen] = {}

    def run(self, passes: int) -> Context:
        """`passes` is the most that it may take."""
        has_surroundings = area(np.array(self._spared)) < 1 - _LEAST_SURROUNDINGS
        is_detected = self._confidence > self._threshold
        if self._probe.model.is_classifier or not (has_surroundings and is_detected) or passes < 3:
            return Context()
        fills = (self._fills * 3)[:3]
        alone = self._look([Look(_WHOLE, *pair) for pair in zip(fills, (0, 1, -1), strict=True)])
        matters = sum(seen.is_ended for seen in alone) >= 2
        searches = matters and passes >= 3 + _CONFIRMING + 16
        return Context(
            alone_confidences=tuple(seen.confidence for seen in alone),
            alone_becomes=tuple(seen.other for seen in alone),
            spared=self._spared,
            cues_searched=searches,
            stored_cues=tuple(self._cues(passes)) if searches else (),
        )

    def _cues(self, passes: int) -> list[StoredCue]:
        cues: list[StoredCue] = []
        start = self._worst_quarter()
        while start and (cue := self._cue(start, passes)):
            cues.append(cue)
            # Another needs no new search: some region elsewhere has already ended the detection.
            found = np.array([cue.xyxy for cue in cues])
            elsewhere = [
                look.hidden
                for look, seen in self._seen.items()
                if look.hidden
                and seen.is_ended
                and not overlap(np.array([look.hidden]), found).any()
            ]
            start = min(elsewhere, key=self._area, default=None)
        return cues

    def _worst_quarter(self) -> Corners | None:
        """Of four overlapping halves along each side, one holds the whole of any small cue."""
        part = _WHOLE
        for axis in (1, 0):
            halves = np.tile(np.array(part, float), (4, 1))
            halves[:, axis] = np.linspace(0, 0.5, 4).round(4)
            halves[:, axis + 2] = halves[:, axis] + 0.5
            if (harms := self._harms(list(map(as_corners, halves)))).max() < 0:
                return None
            part = as_corners(halves[harms.argmax()])
        return part

    def _cue(self, part: Corners, passes: int) -> StoredCue | None:
        def cut_down(part: Corners, enough: float, until_area: float) -> Corners:
            steps, [harm] = (passes - _CONFIRMING - len(self._seen)) // 2, self._harms([part])
            least = max(enough * harm, 0)
            return narrowed(
                part, self._harms, least, steps, shortest=_SHORTEST, until_area=until_area
            )

        small = cut_down(part, 0.8, CONFIG.largest_cue)
        if self._area(small) > CONFIG.largest_cue:
            return None
        tight = cut_down(small, 0.96, 0)
        # A tight rectangle may leave enough of the cue for another fill to keep the detection.
        for candidate in dict.fromkeys((tight, small)):
            xyxy = as_corners(clipped(grown(candidate, 0.06) + self._slack, (1, 1)))
            affordable = len(self._seen) + _CONFIRMING <= passes
            if affordable and not self._surrounds(xyxy) and (cue := self._confirmed(xyxy)):
                return cue
        return None

    def _area(self, xyxy: Corners) -> float:
        box = np.array([xyxy])
        return float(area(box)[0] - overlap(box, np.array([self._outside]))[0, 0])

    def _surrounds(self, xyxy: Corners) -> bool:
        """The rim around a box is the object's outline, and no cue."""
        return bool((xyxy[:2] < self._xyxy[:2]).all() and (self._xyxy[2:] < xyxy[2:]).all())

    def _harms(self, parts: list[Corners]) -> np.ndarray:
        """The share of the confidence that hiding each costs, or -1 if that is little."""
        seen = self._look([Look(part, self._fill) for part in parts])
        left = np.array([outcome.confidence for outcome in seen]) / self._confidence
        # The lead still moves where the confidence is near 0, and tells part of a cue from all.
        leads = np.array([outcome.lead for outcome in seen])
        return np.where(left <= _HARMED, 1 - left - _LEAD_WEIGHT * np.minimum(leads, 0), -1)

    def _confirmed(self, xyxy: Corners) -> StoredCue | None:
        """Under every fill, and on shifted copies that are still detected with nothing hidden."""
        first, second, third = (self._fills * 3)[:3]
        stages = (
            [Look(xyxy, second), Look(xyxy, third)],
            [Look(xyxy, first), Look(xyxy, second, 1), Look(xyxy, third, -1)],
        )
        seen: list[Seen] = []
        for looks in stages:
            seen += self._look(looks)
            if not all(s.is_ended and s.confidence <= _HARMED * self._confidence for s in seen):
                return None
        controls = self._look([Look(None, first, 1), Look(None, first, -1)])
        if min(control.confidence for control in controls) <= self._threshold:
            return None
        becomes = tuple(dict.fromkeys(outcome.other for outcome in seen))
        return StoredCue(xyxy, self._outside, max(outcome.confidence for outcome in seen), becomes)

    def _look(self, looks: list[Look]) -> list[Seen]:
        probe, new = self._probe, [look for look in dict.fromkeys(looks) if look not in self._seen]

        def shown(index: int) -> np.ndarray:
            hidden = new[index].hidden
            spared = self._spared if hidden == _WHOLE else self._outside
            patches = [Patch(hidden, spared)] if hidden else []
            return ~hidden_mask(patches, (1, 1), probe.frame.size)

        shifts = [(look.shift * self._step[0], look.shift * self._step[1]) for look in new]
        masking = probe.shifted(shown, [look.fill for look in new], shifts)
        box = np.array(probe.targets[self._box].xyxy)
        seen = probe.read_each(masking, lambda i, boxes: self._read(boxes, masking.move(i, box)))
        self._seen.update(zip(new, seen, strict=True))
        return [self._seen[look] for look in looks]

    def _read(self, proposals: Proposals, box: np.ndarray) -> Seen:
        probe, index = self._probe, int(self._probe.classes[self._box])
        confidences = probe.classes_at(box, proposals)
        own, (other, rival) = float(confidences[index]), probe.other_class(self._box, confidences)
        # Where a box can carry several labels, it has also become another once that one leads.
        is_ended = own <= self._threshold or own < min(rival, self._confidence / 2)
        return Seen(own, class_lead(proposals, box, index), other, is_ended)
