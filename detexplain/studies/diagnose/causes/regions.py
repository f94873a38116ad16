"""Searching for a small region whose removal fixes an error."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from detexplain.core.boxes import Corners, area, as_corners, clipped, grown, iou, overlap
from detexplain.core.frame import Size, fit
from detexplain.perturb.views import Edit, Patch, hidden_mask
from detexplain.studies.diagnose.causes.intervention import Attempt, Intervention
from detexplain.studies.diagnose.payload import NamedRegion, Remedy

_MAP_CELLS = 8  # that the signed map blames most
_NEIGHBOURS = 3
_RETRIED = 4
_MOST_PATCHES = 4
_VIEWS = 2
SCAN_PASSES = 18 + _VIEWS
_HALVINGS = 4  # of each side's position, which leaves it within a sixteenth
_NARROW_ENOUGH = 0.01  # of the image
_SAFETY = 0.01  # of the image's sides, left around a narrowed region


def hiding(patches: Sequence[Patch], fill: str = "blur") -> Remedy:
    return Remedy(
        cause="region", text="hiding one region", edit=Edit(hidden=tuple(patches), fill=fill)
    )


def search(intervention: Intervention, blamed: Sequence[Corners], passes: int) -> Attempt | None:
    """Add patches greedily. `blamed` are the map's cells, the most blamed first."""
    stop, candidates = intervention.passes + passes, _candidates(intervention, blamed)
    best, chosen = None, tuple[Patch, ...]()
    while candidates and len(chosen) < _MOST_PATCHES:
        candidates = candidates[: max(stop - intervention.passes, 0) // _VIEWS]
        attempts = intervention.run(
            [hiding(list(dict.fromkeys(chosen + more))) for more in candidates], _VIEWS
        )
        order = np.argsort([-attempt.merit for attempt in attempts], kind="stable")
        if not attempts or (best and attempts[order[0]].merit <= best.merit):
            break
        best = attempts[order[0]]
        chosen = best.remedy.edit.hidden
        if best.fixed.all() and best.margins.min() > 0.15:
            break
        others = (candidates[index] for index in order[1:])
        candidates = [more for more in others if not set(more) <= set(chosen)][:_RETRIED]
    return best


def scan(intervention: Intervention) -> Attempt | None:
    """Try overlapping windows, one of which holds any small cue whole, wherever the map put it."""
    whole = np.array([0, 0, *intervention.viewer.image_size], float)
    patches = [Patch(window, intervention.box) for window in _windows(whole, 0.5)]
    if intervention.error.truth is not None:
        patches += [Patch(window) for window in _windows(grown(intervention.box, 0.15), 0.42)]
    attempts = intervention.run([hiding([patch]) for patch in patches], 1)
    best = max(attempts, key=lambda attempt: attempt.merit)
    return best.plus(*intervention.run([best.remedy], _VIEWS)) if best.fixed.all() else None


def _windows(xyxy: np.ndarray, share: float) -> list[Corners]:
    """Three by three, each with `share` of the box's sides."""
    sides = xyxy[2:] - xyxy[:2]
    starts = (
        xyxy[:2] + np.array(place) * (1 - share) * sides for place in product((0, 0.5, 1), repeat=2)
    )
    return [as_corners([*start, *start + share * sides]) for start in starts]


def _candidates(intervention: Intervention, blamed: Sequence[Corners]) -> list[tuple[Patch, ...]]:
    box = np.array([intervention.box])

    def patch(xyxy: Corners) -> Patch:
        on_box = overlap(np.array([xyxy]), grown(box, 0.15))[0, 0] > 0.9 * area(np.array(xyxy))
        # Hiding an extra box itself proves nothing, and a cell of the context only lies under it.
        may_cover = (
            on_box
            and area(np.array(xyxy)) < area(box)[0] / 2
            and intervention.error.truth is not None
        )
        return Patch(xyxy, None if may_cover else intervention.box)

    others = [
        label.xyxy
        for label in intervention.error.image.truth
        if label != intervention.error.truth and not label.crowd
    ]
    nearness = iou(grown(box, 0.5), np.reshape(others, (-1, 4)))[0]
    near = [
        others[i] for i in np.argsort(-nearness, kind="stable")[:_NEIGHBOURS] if nearness[i] > 0
    ]
    cells = [patch(xyxy) for xyxy in blamed[:_MAP_CELLS]]
    # A cue can lie across cells, and need all of it hidden.
    wider = [replace(part, xyxy=as_corners(grown(part.xyxy, 0.5))) for part in cells[:2]]
    groups = [
        tuple(cells[:2]),
        tuple(cells[:4]),
        *((part,) for part in (*wider, *cells, *map(patch, near))),
    ]
    return [
        group
        for group in dict.fromkeys(groups)
        if hidden_share(group, intervention.viewer.image_size) > 0
    ]


def narrow(intervention: Intervention, start: Attempt, passes: int) -> Remedy:
    """Move each side of the hidden area inward, for as long as the error stays fixed."""
    size, stop, patches = (
        intervention.viewer.image_size,
        intervention.passes + passes,
        start.remedy.edit.hidden,
    )
    bounds = np.array(_bounds(patches, size))
    least_margin = 0.5 * max(float(start.margins.mean()), 0)
    for side in (0, 2, 1, 3):
        safe, unsafe = bounds[side], bounds[(side + 2) % 4]
        for _ in range(_HALVINGS):
            if (
                intervention.passes + _VIEWS > stop
                or hidden_share(_cut(patches, bounds), size) < _NARROW_ENOUGH
            ):
                break
            tried = bounds.copy()
            tried[side] = (safe + unsafe) / 2
            [attempt] = intervention.run([hiding(_cut(patches, tried))], _VIEWS)
            if attempt.fixed.all() and attempt.margins.mean() >= least_margin:
                safe, bounds = tried[side], tried
            else:
                unsafe = tried[side]
    return hiding(_cut(patches, bounds + _SAFETY * np.tile(size, 2) * [-1, -1, 1, 1]))


def _cut(patches: Sequence[Patch], bounds: np.ndarray) -> list[Patch]:
    boxes = (np.clip(part.xyxy, np.tile(bounds[:2], 2), np.tile(bounds[2:], 2)) for part in patches)
    return [
        replace(part, xyxy=as_corners(box))
        for part, box in zip(patches, boxes, strict=True)
        if area(box) > 0
    ]


def _mask(patches: Sequence[Patch], size: Size) -> np.ndarray:
    return hidden_mask(patches, size, fit(size, (640, 640)))


def hidden_share(patches: Sequence[Patch], size: Size) -> float:
    return float(_mask(patches, size).mean())


def _bounds(patches: Sequence[Patch], size: Size) -> Corners:
    boxes = clipped([part.xyxy for part in patches], size)
    return as_corners([*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)])


def describe(intervention: Intervention, patches: Sequence[Patch]) -> NamedRegion:
    """With the annotated object that it fits best, of those that it shares half of either with."""
    size, error = intervention.viewer.image_size, intervention.error
    mask, fits = _mask(patches, size), {}
    for box in error.image.truth:
        covered = _mask([Patch(box.xyxy)], size)
        shared = np.count_nonzero(mask & covered)
        if shared and 2 * shared >= min(mask.sum(), covered.sum()):
            fits[box] = shared / np.count_nonzero(mask | covered)
    best = max(fits, key=fits.__getitem__, default=None)
    return NamedRegion(
        xyxy=_bounds(patches, size),
        area=float(mask.mean()),
        object=best.label if best else None,
        # The true box of a "both" error is only one that the false alarm touches.
        on_itself=best is not None and best == error.truth and error.kind != "both",
    )
