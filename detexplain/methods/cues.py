"""Searching for a cue: a small region outside a box, on which its class depends.

Places are fractions of the image.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from detexplain.core.boxes import MATCH_IOU, Corners, area, as_corners, clipped, grown, iou, overlap
from detexplain.core.detections import Proposals
from detexplain.perturb.sampling import latin_hypercube
from detexplain.perturb.views import Patch
from detexplain.stats.hsic import Dependence
from detexplain.stats.significance import mean_effects

Region = tuple[Patch, ...]
Margins = Callable[[Sequence[Region]], np.ndarray]  # the class's lead, with each region hidden
GRID = 6
BORDER = 0.06  # of the image's sides
_MASKS = 14  # each with its complement
_CANDIDATES = 11
_TRIMS = 8
MOST_PASSES = 1 + 2 * _MASKS + _CANDIDATES + _TRIMS
_ENOUGH = 0.9  # of the best region's effect, for a smaller one to be taken
_AROUND_BOX = 0.04  # of its sides, that are never hidden: labels are not exact
_FAINT = 0.01
_CUTS = (0.6, 0.8)  # of a side, that a step of `narrowed` keeps


@dataclass(frozen=True)
class Cue:
    xyxy: Corners
    is_border: bool = False  # the image's whole border, in place of that rectangle

    def region(self, box: Corners) -> Region:
        spared, far = surrounded(box), 1 - BORDER
        strips = (0, 0, 1, BORDER), (0, far, 1, 1), (0, 0, BORDER, 1), (far, 0, 1, 1)
        return tuple(Patch(part, spared) for part in (strips if self.is_border else [self.xyxy]))

    @property
    def area(self) -> float:
        return 1 - (1 - 2 * BORDER) ** 2 if self.is_border else float(area(np.array(self.xyxy)))


def surrounded(box: Corners) -> Corners:
    return _corners(grown(box, _AROUND_BOX))


def _corners(xyxy: np.ndarray) -> Corners:
    return as_corners(clipped(xyxy, (1, 1)).round(4))


def class_lead(proposals: Proposals, box: np.ndarray | None, index: int) -> float:
    """Over the best other class on a box, before NMS and the threshold, so that it is smooth."""
    near = proposals if box is None else proposals[iou(box[None], proposals.xyxy)[0] >= MATCH_IOU]
    best = (near.objectness[:, None] * near.probabilities).max(axis=0, initial=0)
    best = best.clip(_FAINT, 1 - _FAINT)
    best = np.log(best / (1 - best))  # in which the parts of a cue add up
    return float(best[index] - np.delete(best, index).max(initial=np.log(_FAINT)))


def ends_of(xyxy: Corners, axis: int, share: float) -> list[Corners]:
    """The two rectangles that keep a share of one side, from either end."""
    first, second = np.array(xyxy), np.array(xyxy)
    length = share * (xyxy[axis + 2] - xyxy[axis])
    first[axis + 2], second[axis] = xyxy[axis] + length, xyxy[axis + 2] - length
    return [_corners(first), _corners(second)]


def narrowed(
    xyxy: Corners,
    harms: Callable[[list[Corners]], np.ndarray],
    least: float,
    steps: int,
    *,
    shortest: float,
    cuts: Sequence[float] = _CUTS,
    until_area: float = 0,
) -> Corners:
    """Cuts a rectangle down while hiding it still does `least` harm. A step takes two passes."""
    failures = [0, 0]
    for _ in range(steps):
        sides = np.subtract(xyxy[2:], xyxy[:2])
        axes = [
            axis
            for axis in (0, 1)
            if failures[axis] < len(cuts) and cuts[failures[axis]] * sides[axis] >= shortest
        ]
        if not axes or sides.prod() <= until_area:
            break
        axis = min(axes, key=lambda axis: (failures[axis], -sides[axis]))
        measured = harms(parts := ends_of(xyxy, axis, cuts[failures[axis]]))
        if measured.max() >= least:
            xyxy = parts[int(measured.argmax())]
        else:
            failures[axis] += 1
    return xyxy


def search_cue(margins: Margins, box: Corners, rng: np.random.Generator) -> Cue | None:
    """The small region that does the class most harm. It is a candidate, for others to confirm."""
    cells = np.array([(x, y, x + 1, y + 1) for y, x in product(range(GRID), repeat=2)]) / GRID
    cells = cells[overlap(cells, np.array([surrounded(box)]))[:, 0] < 0.9 / GRID**2]
    if len(cells) < 2:
        return None
    shown = latin_hypercube(_MASKS, len(cells), rng)
    shown = np.concatenate([shown, ~shown])
    regions = [sum((Cue(_corners(cell)).region(box) for cell in cells[~row]), ()) for row in shown]
    whole, *scores = margins([(), *regions])
    values = np.array(scores)
    signed = Dependence(shown, values).main_effects() * np.sign(mean_effects(shown, values))
    if signed.max() <= 0:
        return None
    first, second = cells[np.argsort(-signed, kind="stable")[:2]]
    # A cue can lie across cells, and need all of it hidden.
    reaches = [(0, 0, 0, 0), *np.diag([-1, -1, 1, 1]), (-1, 0, 1, 0), (0, -1, 0, 1)]
    reaches += [(-0.5, -0.5, 0.5, 0.5), (-1, -0.5, 1, 0.5)]
    candidates = [Cue(_corners(first + np.divide(reach, GRID))) for reach in reaches]
    candidates += [Cue(_corners(grown(second, 0.5))), Cue((0, 0, 1, 1), is_border=True)]
    candidates = list(dict.fromkeys(candidates))
    harms = whole - margins([cue.region(box) for cue in candidates])
    if harms.max() <= 0:
        return None
    least = _ENOUGH * harms.max()
    cue = min(
        (c for c, harm in zip(candidates, harms, strict=True) if harm >= least),
        key=lambda c: c.area,
    )
    return (
        cue
        if cue.is_border
        else _trimmed(cue, lambda c: whole - margins([c.region(box)])[0] >= least)
    )


def _trimmed(cue: Cue, still_harms: Callable[[Cue], bool]) -> Cue:
    """Each side moves inward by a quarter, twice over, where that costs the effect nothing."""
    for side in (1, 3, 0, 2) * (_TRIMS // 4):
        xyxy = np.array(cue.xyxy)
        length = xyxy[(side + 2) % 4] - xyxy[side]
        xyxy[side] += length / 4
        if abs(length) > 0.6 / GRID and still_harms(smaller := Cue(_corners(xyxy))):
            cue = smaller
    return cue
