"""Measures what the surroundings of a box add to its value, and which of them hold it down.

Each cell is hidden alone. Those whose hiding raises the value are tried again under another fill,
and then together, since a gain under one fill is often an artefact of that fill.
"""

from dataclasses import dataclass

import numpy as np

from detexplain.core.boxes import Corners, as_corners
from detexplain.core.frame import Size, bounds_of, size_of
from detexplain.core.partition import Partition, grid_partition, partition_of
from detexplain.experiment.regions import narrowed
from detexplain.methods.parts.view import BoxView
from detexplain.perturb.box_cells import Window, ring_window
from detexplain.perturb.patches import Patch, hidden_mask

_FAR_GRID, _FAR_GRID_IF_SIGNED = 2, 4  # an error's map must show which other object is to blame
_WEAK = 0.25  # this share of the padded box, its weakest, may hold the value down too
_RETRIED, _COMBINED = 6, 5  # cells
_FLOOR = 0.0005  # the level, as a share of the map's peak, of whatever had little or no effect
_LEAST_GAIN = 0.003
# A cell shows in the map if hiding it loses this share of the value, and much beside what the box's
# own parts add.
_NEEDED = 0.35


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The cells around a box, with what hiding each one did."""

    cells: Partition
    drops: np.ndarray  # the value lost by hiding each cell alone; 0 where it was not tried
    suppressing: np.ndarray  # the cells whose joint hiding raised the value most, under two fills
    # The smallest rectangle outside the box that the value was found to need, and its effect.
    needed: tuple[np.ndarray, float] | None = None


def surrounding_cells(size: Size, xyxy: np.ndarray, box: Window, *, is_signed: bool) -> np.ndarray:
    """Return labels for a coarse grid, with a ring of up to eight cells around the padded box."""
    grid = min(_FAR_GRID_IF_SIGNED if is_signed else _FAR_GRID, *size)
    labels, ring = grid_partition(size, grid).labels.copy(), ring_window(xyxy, size)
    rows, columns = (
        np.digitize(np.arange(outer.start, outer.stop), (inner.start, inner.stop))
        for outer, inner in zip(ring, box, strict=True)
    )
    labels[ring] = grid**2 + 3 * rows[:, None] + columns
    labels[box] = grid**2 + 4
    return labels


def measure_surroundings(
    view: BoxView,
    labels: np.ndarray,
    box: Window,
    density: np.ndarray,
    passes: int,
    fills: tuple[str, str],
) -> Surroundings:
    """Hide the cells of `labels`, and the weakest quarter of the padded box, one at a time."""
    labels, core = labels.copy(), int(labels.max()) + 5
    labels[box] = core
    if not view.is_signed:
        weak = density < min(np.quantile(density[::2, ::2], _WEAK), 0.1 * density.max())
        rows, columns = (2 * np.arange(side) // side for side in density.shape)
        labels[box] = np.where(weak, core - 4 + 2 * rows[:, None] + columns, core)
    cells = partition_of(labels)
    alone, drops = np.eye(cells.cells, dtype=bool), np.zeros(cells.cells)
    # The nearest cells have the highest numbers. The last is the box itself, which is not hidden.
    in_view = np.flatnonzero(np.bincount(cells.labels[view.shown].ravel())[: cells.cells - 1])
    tried = in_view[::-1][: passes if view.is_signed else max(passes - _RETRIED, passes // 2)]

    def lost(hidden: np.ndarray, fill: str) -> np.ndarray:
        return view.whole - view.value(view.run(cells, ~hidden, fill))

    drops[tried] = lost(alone[tried], fills[0])
    if view.is_signed:
        return Surroundings(cells, drops, drops < 0)
    passes -= len(tried)
    outside = np.ones(labels.shape, bool)
    outside[box] = False
    worst = cells.labels == drops.argmax()
    if drops.max() > _NEEDED * max(view.whole, 1.5 * density.sum()) > 0 and outside[worst].all():
        needed = _narrowed_cell(view, worst, outside, drops.max(), passes, fills[0])
        return Surroundings(cells, drops, np.zeros(cells.cells, bool), (needed, drops.max()))
    gaining = np.argsort(drops, kind="stable")[
        : min(_RETRIED, passes, np.sum(drops < -_LEAST_GAIN))
    ]
    drops[gaining] = (drops[gaining] + lost(alone[gaining], fills[1])) / 2
    passes -= len(gaining)
    best = sorted((cell for cell in gaining if drops[cell] < -_LEAST_GAIN), key=drops.__getitem__)
    if not best:
        return Surroundings(cells, drops, np.zeros(cells.cells, bool))
    sets = np.cumsum(alone[best[: min(_COMBINED, 1 + passes // 2)]], axis=0) > 0
    together = np.mean([lost(sets[1:], fill) for fill in fills], axis=0)
    return Surroundings(cells, drops, sets[np.argmin([drops[best[0]], *together])])


def _narrowed_cell(
    view: BoxView, cell: np.ndarray, outside: np.ndarray, drop: float, passes: int, fill: str
) -> np.ndarray:
    """Return a mask of the least part of a cell whose hiding still has most of its effect."""

    def mask(xyxy: Corners) -> np.ndarray:
        return hidden_mask([Patch(xyxy)], size_of(cell)) & cell & outside

    def harms(parts: list[Corners]) -> np.ndarray:
        first, second = (mask(part).view(np.uint8) for part in parts)
        shown = np.array([[1, 0, 1, 0], [1, 1, 0, 0]], bool)
        return view.whole - view.value(view.run(Partition(first + 2 * second), shown, fill))

    start = as_corners(bounds_of(cell, (1, 1)))
    part = mask(narrowed(start, harms, 0.8 * drop, passes // 2, shortest=8 / max(cell.shape)))
    return part if part.any() else cell


def whole_map(
    density: np.ndarray, box: Window, around: Surroundings, xyxy: np.ndarray, *, is_signed: bool
) -> np.ndarray:
    """Join the padded box's map and its surroundings into one map of what each pixel adds."""
    cells = around.cells
    per_pixel = (around.drops / cells.areas).astype(np.float32)
    if is_signed:
        heat = cells.paint(per_pixel)
        heat[box] = density
        return heat
    peak = max(float(np.abs(density).max()), 1e-12)
    # Surroundings that only nudge the value rank below the whole box: by their effect, and where
    # they have none, by their distance. Only a place that the box really needs is drawn in full.
    nearness = 0.01 * peak / (1 + _distance(xyxy, size_of(cells.labels)) / 0.15) ** 2
    heat = cells.paint(np.maximum(per_pixel, 0)) + nearness
    heat *= _FLOOR * peak / heat.max()
    # A part that seems to speak against the box is mostly noise, unless hiding it was confirmed to
    # help. So such parts keep their order, but stay just above the surroundings.
    heat[box] = np.maximum(density, 0) + _FLOOR * (2.01 * peak + np.minimum(density, 0))
    if around.needed:
        mask, drop = around.needed
        heat[mask] += drop / mask.sum()
    # Places that were confirmed to hold the value down rank last. Their gains don't add up with the
    # parts' effects, so they are only just negative.
    suppressing = cells.paint(around.suppressing).view(bool)
    if suppressing.any():
        gains = cells.paint(per_pixel / np.abs(per_pixel[around.suppressing]).max())
        heat[suppressing] = _FLOOR * (peak * gains[suppressing] + 0.01 * heat[suppressing])
    return heat


def _distance(xyxy: np.ndarray, size: Size) -> np.ndarray:
    """Return each pixel's distance from the box, as a multiple of the box's side."""
    x, y = (
        np.maximum(
            np.abs(np.arange(side, dtype=np.float32) + 0.5 - (low + high) / 2) - (high - low) / 2, 0
        )
        for side, low, high in zip(size, xyxy[:2].tolist(), xyxy[2:].tolist(), strict=True)
    )
    return np.asarray(
        np.sqrt(y[:, None] ** 2 + x**2) / max(float(np.prod(xyxy[2:] - xyxy[:2])) ** 0.5, 1)
    )
