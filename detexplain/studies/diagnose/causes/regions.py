"""Proposing small regions whose removal may fix an error.

All rectangles here are in fractions of the image.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, clipped, grown, iou, overlap
from detexplain.experiment.regions import WINDOW_TRIES, narrowed, worst_window
from detexplain.perturb.edits import Hide
from detexplain.perturb.patches import (
    WHOLE,
    Patch,
    hidden_mask,
    in_fractions,
    in_pixels,
    within_picture,
)
from detexplain.studies.diagnose.causes.intervention import Attempt, Intervention, PossibleFix
from detexplain.studies.diagnose.causes.remedies import hidden_patches
from detexplain.studies.diagnose.payload import NamedRegion

_MAP_CELLS = 8  # how many of the cells that the map blames most are tried
_NEIGHBOURS = 3
_RETRIED = 4
_MOST_PATCHES = 4
_COPIES = 2  # the number of shifted copies on which a candidate is tried
SCAN_PASSES = 2 * (WINDOW_TRIES + _COPIES)
_SHORTEST = 0.03  # the shortest side of a region
_NARROW_ENOUGH = 0.01  # narrowing stops at this share of the image's area
_SAFETY = 0.01  # the margin around a narrowed region, as a share of the image's sides
_MASK_SIZE = (400, 400)


def hiding(patches: Sequence[Patch], fill: str = "blur") -> PossibleFix:
    """Return the possible fix that hides these patches."""
    return PossibleFix("region", "hiding one region", (Hide(tuple(patches), fill),))


def from_map(intervention: Intervention, blamed: Sequence[Corners], passes: int) -> Attempt | None:
    """Build a region greedily from the map's most blamed cells and the nearest objects.

    Each round adds the candidate whose hiding helps most. The result is the best attempt within
    `passes`, which may not fix the error.
    """
    stop = intervention.passes + passes
    candidates = _candidates(intervention, blamed)
    best = None
    chosen: tuple[Patch, ...] = ()
    while candidates and len(chosen) < _MOST_PATCHES:
        candidates = candidates[: max(stop - intervention.passes, 0) // _COPIES]
        fixes = [hiding(list(dict.fromkeys(chosen + more))) for more in candidates]
        attempts = intervention.attempt(fixes, _COPIES)
        order = np.argsort([-attempt.merit for attempt in attempts], kind="stable")
        if not attempts or (best and attempts[order[0]].merit <= best.merit):
            break
        best = attempts[order[0]]
        chosen = tuple(hidden_patches(best.fix))
        if best.fixed.all() and best.margins.min() > 0.15:
            break
        others = (candidates[index] for index in order[1:])
        candidates = [more for more in others if not set(more) <= set(chosen)][:_RETRIED]
    return best


def scan(intervention: Intervention) -> Attempt | None:
    """Search for a window whose hiding fixes the error, without using the map.

    The surroundings are searched first, and then the object itself.
    """
    areas: list[tuple[Corners, Corners | None]] = [(WHOLE, intervention.box)]
    if intervention.error.truth is not None:  # hiding part of a false alarm would prove nothing
        areas.append((within_picture(grown(intervention.box, 0.05)), None))
    for within, spared in areas:

        def merits(windows: list[Corners], spared: Corners | None = spared) -> np.ndarray:
            fixes = [hiding([Patch(window, spared)]) for window in windows]
            return np.array([attempt.merit for attempt in intervention.attempt(fixes, 1)])

        window = worst_window(merits, within) or within
        [attempt] = intervention.attempt([hiding([Patch(window, spared)])], _COPIES)
        if attempt.fixed.all():
            return attempt
    return None


def _candidates(intervention: Intervention, blamed: Sequence[Corners]) -> list[tuple[Patch, ...]]:
    """Return the groups of patches to try: blamed cells, widened cells and nearby objects."""
    box, error = np.array([intervention.box]), intervention.error

    def patch(xyxy: Corners) -> Patch:
        size = area(np.array(xyxy))
        on_box = overlap(np.array([xyxy]), grown(box, 0.15))[0, 0] > 0.9 * size
        # Only a small cell on a true object may cover the box. Hiding a false alarm itself proves
        # nothing, and a large context cell merely happens to overlap the box.
        may_cover = on_box and size < area(box)[0] / 2 and error.truth is not None
        return Patch(xyxy, None if may_cover else intervention.box)

    others = [
        in_fractions(label.xyxy, intervention.size)
        for label in error.image.truth
        if label != error.truth and not label.crowd
    ]
    nearness = iou(grown(box, 0.5), np.reshape(others, (-1, 4)))[0]
    nearest = np.argsort(-nearness, kind="stable")[:_NEIGHBOURS]
    neighbours = [patch(others[index]) for index in nearest if nearness[index] > 0]
    cells = [patch(xyxy) for xyxy in blamed[:_MAP_CELLS]]
    # A cue can span several cells, and may keep working until all of it is hidden.
    wider = [replace(part, xyxy=as_corners(grown(part.xyxy, 0.5))) for part in cells[:2]]
    singles = [(part,) for part in (*wider, *cells, *neighbours)]
    groups = dict.fromkeys([tuple(cells[:2]), tuple(cells[:4]), *singles])
    return [group for group in groups if hidden_share(group) > 0]


def narrow(intervention: Intervention, start: Attempt, passes: int) -> list[Patch]:
    """Shrink the hidden area for as long as the error stays fixed, and return its patches."""
    stop = intervention.passes + passes
    patches = hidden_patches(start.fix)

    def margin(bounds: Corners) -> float:
        """Return the mean margin with only this part hidden, or -inf unless all copies pass."""
        fix, margins = hiding(_cut(patches, bounds)), []
        for _ in range(_COPIES):
            if intervention.passes >= stop:
                return -np.inf
            [attempt] = intervention.attempt([fix], 1)
            if not attempt.fixed.all():
                return -np.inf
            margins.append(attempt.margins[0])
        return float(np.mean(margins))

    bounds = narrowed(
        _bounds(patches),
        lambda parts: np.array(list(map(margin, parts))),
        0.5 * max(float(start.margins.mean()), 0),
        passes // 2,
        shortest=_SHORTEST,
        until_area=_NARROW_ENOUGH,
    )
    return _cut(patches, as_corners(np.add(bounds, np.multiply(_SAFETY, [-1, -1, 1, 1]))))


def _cut(patches: Sequence[Patch], bounds: Corners) -> list[Patch]:
    """Return the parts of the patches that lie within the bounds."""
    boxes = (np.clip(part.xyxy, np.tile(bounds[:2], 2), np.tile(bounds[2:], 2)) for part in patches)
    return [
        replace(part, xyxy=as_corners(box))
        for part, box in zip(patches, boxes, strict=True)
        if area(box) > 0
    ]


def hidden_share(patches: Sequence[Patch]) -> float:
    """Return the share of the image that the patches cover."""
    return float(hidden_mask(patches, _MASK_SIZE).mean())


def _bounds(patches: Sequence[Patch]) -> Corners:
    """Return the smallest rectangle around all patches, clipped to the image."""
    boxes = clipped([part.xyxy for part in patches], (1, 1))
    return as_corners([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)])


def describe(intervention: Intervention, patches: Sequence[Patch]) -> NamedRegion:
    """Return a region's place and size, with the labelled object that it fits best, if any."""
    size, error = intervention.size, intervention.error
    mask, fits = hidden_mask(patches, _MASK_SIZE), {}
    for box in error.image.truth:
        covered = hidden_mask([Patch(in_fractions(box.xyxy, size))], _MASK_SIZE)
        shared = np.count_nonzero(mask & covered)
        if shared and 2 * shared >= min(mask.sum(), covered.sum()):
            fits[box] = shared / np.count_nonzero(mask | covered)
    best = max(fits, key=fits.__getitem__, default=None)
    return NamedRegion(
        xyxy=in_pixels(_bounds(patches), size),
        area=float(mask.mean()),
        object=best.label if best else None,
        # A "both" error only touches its true box, so that box is not the error's own object.
        on_itself=best is not None and best == error.truth and error.kind != "both",
    )
