"""Non-maximum suppression within each class, over boxes that are sorted best first."""

import cv2
import numpy as np

_FIRST_ROUND = 512  # the number of boxes that the first round considers
_EPSILON = 1e-7


def suppress(
    boxes: np.ndarray, classes: np.ndarray, threshold: float, limit: int, exempt: int = 0
) -> np.ndarray:
    """Run NMS within each class, and return the indices of the boxes that are kept.

    `boxes` are rows of corners, or rows of centre, size and angle. At most `limit` boxes are kept,
    except that the limit never drops a survivor among the first `exempt` boxes.
    """
    survivors = _oriented_survivors if boxes.shape[1] == 5 else _upright_survivors
    # Only a better box can suppress a box, so weaker boxes are considered only if too few survive.
    count = max(_FIRST_ROUND, exempt, limit)
    while True:
        stays = np.ones(min(count, len(boxes)), bool)
        order = np.argsort(classes[:count], kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
            if len(rows) > 1 and threshold < 1:
                stays[rows] = survivors(boxes[rows].astype(float), threshold)
        kept = np.flatnonzero(stays)
        if len(kept) >= limit or count >= len(boxes):
            return kept[: max(limit, int(np.searchsorted(kept, exempt)))]
        count *= 4


def _upright_survivors(xyxy: np.ndarray, threshold: float) -> np.ndarray:
    """Return a mask of the axis-aligned boxes that survive greedy NMS."""
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
    ranks = np.arange(len(xyxy), 0, -1)
    stays = np.zeros(len(xyxy), bool)
    stays[np.array(cv2.dnn.NMSBoxes(xywh.tolist(), ranks.tolist(), 0, threshold), int)] = True
    return stays


def _oriented_survivors(boxes: np.ndarray, threshold: float) -> np.ndarray:
    """Return a mask of the oriented boxes that survive NMS, as Ultralytics selects them.

    Any better box can suppress a box, even if it is suppressed itself. Overlap is measured by
    ProbIoU (Murrugarra-Llerena et al., 2021), which is 1 minus the Hellinger distance between the
    two boxes modelled as Gaussians.
    """
    cos, sin = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    along, across = boxes[:, 2:4].T ** 2 / 12
    xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
    covariances = np.array([xx, yy, (along - across) * cos * sin])
    roots = np.sqrt(along * across)  # the square root of each covariance's determinant
    stays = np.ones(len(boxes), bool)
    for row in range(1, len(boxes)):
        xx, yy, xy = (covariances[:, :row] + covariances[:, row, None]) / 2
        dx, dy = (boxes[:row, :2] - boxes[row, :2]).T
        determinant = xx * yy - xy**2 + _EPSILON
        bhattacharyya = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / (8 * determinant)
        bhattacharyya += np.log(determinant / (roots[:row] * roots[row] + _EPSILON)) / 2
        stays[row] = 1 - np.sqrt(1 - np.exp(-max(bhattacharyya.min(), 0))) <= threshold
    return stays
