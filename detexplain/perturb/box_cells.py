"""Divides a picture into cells that are fine on each box and coarse in the context around it."""

import numpy as np

from detexplain.core.boxes import area
from detexplain.core.frame import Frame, Size
from detexplain.core.partition import Partition, grid_partition, partition_of
from detexplain.perturb.superpixels import superpixels

MARGIN = 0.1  # the share of a box's side that is added on each side
CONTEXT_GRID = 4
_RING_GRID = 4
_LEAST_SIDE = 4  # in pixels, since a smaller cell moves the score less than noise does
_SLIVER = 0.35  # a cell is a sliver if other cells, drawn over it, leave under this share

Window = tuple[slice, slice]


def box_window(xyxy: np.ndarray, size: Size, margin: float = MARGIN) -> Window:
    """Return the row and column slices of the box with its margin. They are never empty."""
    spans = []
    for side, low, high in zip(size, xyxy[:2], xyxy[2:], strict=True):
        extra = max(margin * (high - low), _LEAST_SIDE - (high - low) / 2)
        start = int(np.clip(round(low - extra), 0, max(side - _LEAST_SIDE, 0)))
        spans.append(slice(start, int(np.clip(round(high + extra), start + 1, side))))
    return spans[1], spans[0]


def ring_window(xyxy: np.ndarray, size: Size) -> Window:
    """Return the window of the box and its near surroundings, relatively wider if it is small."""
    sides, picture = xyxy[2:] - xyxy[:2], np.array(size)
    reach = np.clip(0.6 * sides, 0.06 * picture, MARGIN * sides + 0.15 * picture)
    return box_window(np.concatenate([xyxy[:2] - reach, xyxy[2:] + reach]), size, margin=0)


def box_partition(
    frame: Frame, boxes: np.ndarray, grid: int, cells: str, *, rings: bool = False
) -> Partition:
    """Return a partition with about `grid` x `grid` cells on each box.

    Smaller boxes are drawn over larger ones. `rings` adds medium-sized cells around each box.
    """
    whole = slice(0, frame.size[1]), slice(0, frame.size[0])
    order = np.argsort(-area(boxes), kind="stable")
    layers = [(whole, CONTEXT_GRID)]
    layers += [(ring_window(boxes[i], frame.size), _RING_GRID) for i in order if rings]
    layers += [(box_window(boxes[i], frame.size), grid) for i in order]
    labels = np.zeros(frame.size[::-1], np.int32)
    drawn: list[float] = []  # each cell's size when drawn
    for window, count in layers:
        part = _divide(frame.picture[window], count, cells)
        labels[window] = part.labels.astype(np.int32) + len(drawn)
        drawn += part.areas.tolist()
    return partition_of(_merge_slivers(labels, _SLIVER * np.array(drawn)))


def _divide(picture: np.ndarray, grid: int, cells: str) -> Partition:
    """Divide a crop into about `grid` x `grid` rectangles or superpixels."""
    height, width = picture.shape[:2]
    # A long box gets more cells along its length, but not so many that they become square: both
    # ends of it matter.
    stretch = np.clip(width / height, 1 / 4, 4) ** 0.25
    across = int(np.clip(round(grid * stretch), 1, max(width // _LEAST_SIDE, 1)))
    down = int(np.clip(round(grid / stretch), 1, max(height // _LEAST_SIDE, 1)))
    if cells == "superpixels" and min(across, down) > 1:
        return superpixels(picture, across * down)
    return grid_partition((width, height), across, down)


def _merge_slivers(labels: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Merge each cell that is smaller than its `least` area into a neighbour.

    Dividing by a sliver's area would magnify the estimator's noise.
    """
    count = len(least)
    areas = np.bincount(labels.ravel(), minlength=count)
    sides = ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1]))
    a, b = np.concatenate([np.stack([p[p != q], q[p != q]]) for p, q in sides], axis=1)
    first, second = np.concatenate([a, b]), np.concatenate([b, a])
    owner = np.arange(count)
    for cell in np.argsort(areas, kind="stable"):
        if not 0 < areas[cell] < least[cell]:
            continue
        neighbours = owner[second[owner[first] == cell]]
        shared = np.bincount(neighbours[neighbours != cell], minlength=count)
        # A much smaller neighbour belongs to a smaller box, which would lose resolution.
        shared[(areas < areas[cell]) | (least < least[cell] / 2)] = 0
        if shared.any():
            into = shared.argmax()
            owner[owner == cell] = into
            areas[into], areas[cell] = areas[into] + areas[cell], 0
    return owner[labels]


def box_distance(xyxy: np.ndarray, size: Size) -> np.ndarray:
    """Return each pixel's squared distance from the box's centre, in units of its half-sides."""
    x, y = (
        ((2 * np.arange(side) + 1 - low - high) / max(high - low, 1)) ** 2
        for side, low, high in zip(size, xyxy[:2], xyxy[2:], strict=True)
    )
    return y[:, None] + x
