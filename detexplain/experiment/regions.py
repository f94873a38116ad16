"""Searches for a small rectangle whose removal changes an outcome.

Rectangles are given in fractions of the picture. The caller supplies `harms`, which hides each
rectangle that it is given and returns how much damage that did. The result is only a candidate,
which the caller must confirm.
"""

from collections.abc import Callable, Sequence

import numpy as np

from detexplain.core.boxes import Corners, grown
from detexplain.perturb.patches import WHOLE, within_picture

Harms = Callable[[list[Corners]], np.ndarray]

WINDOW_TRIES = 8  # how many rectangles `worst_window` hides
_AROUND_BOX = 0.04  # the rim's width, as a share of a box's sides
_CUTS = (0.6, 0.8)  # the shares of a side that a step of `narrowed` tries to keep


def with_rim(box: Corners) -> Corners:
    """Return a box with a thin rim, which is never hidden since labels are not exact."""
    return within_picture(grown(box, _AROUND_BOX))


def worst_window(harms: Harms, within: Corners = WHOLE, least: float = -np.inf) -> Corners | None:
    """Return the quarter of a rectangle that does most harm, or None if none does `least`.

    Four overlapping halves are tried down the rectangle, and then four across the worst one. Some
    half always holds the whole of a small cue.
    """
    part = np.array(within, float)
    for axis in (1, 0):
        length = part[axis + 2] - part[axis]
        halves = np.tile(part, (4, 1))
        halves[:, axis] += length * np.linspace(0, 0.5, 4)
        halves[:, axis + 2] = halves[:, axis] + length / 2
        measured = harms([within_picture(half) for half in halves])
        if measured.max() < least:
            return None
        part = halves[measured.argmax()]
    return within_picture(part)


def narrowed(
    xyxy: Corners,
    harms: Harms,
    least: float,
    steps: int,
    *,
    shortest: float,
    cuts: Sequence[float] = _CUTS,
    until_area: float = 0,
) -> Corners:
    """Shrink a rectangle for as long as hiding it still does at least `least` harm.

    Each of at most `steps` steps tries two rectangles. No side gets shorter than `shortest`.
    """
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
        parts = _both_ends(xyxy, axis, cuts[failures[axis]])
        measured = harms(parts)
        if measured.max() >= least:
            xyxy = parts[int(measured.argmax())]
        else:
            failures[axis] += 1
    return xyxy


def _both_ends(xyxy: Corners, axis: int, share: float) -> list[Corners]:
    """Return the two rectangles that keep a share of one side, from either end of it."""
    first, second = np.array(xyxy, float), np.array(xyxy, float)
    length = share * (xyxy[axis + 2] - xyxy[axis])
    first[axis + 2] = xyxy[axis] + length
    second[axis] = xyxy[axis + 2] - length
    return [within_picture(first), within_picture(second)]
