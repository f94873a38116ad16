"""Computes COCO's average precision (AP), with a weight for each image. All APs come from here."""

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.stats.bootstrap import ratio

_RECALLS = np.linspace(0, 1, 101)  # at which COCO reads the precision
_BATCH_POINTS = 250_000  # the most curve points that are held in memory at once


class PrecisionCurve:
    """The precision-recall curve of one class, which can be read under any weights of images.

    Precision is read only at the true positives (hits), so the detections between two hits are kept
    as counts.
    """

    def __init__(
        self, hit: np.ndarray, image: np.ndarray, objects: np.ndarray, *, trapezoid: bool = False
    ) -> None:
        """Build the curve from one class's detections, sorted best first.

        `hit` says whether each detection is a true positive, and `image` holds its image's index.
        `objects` has each image's number of objects. `trapezoid` sums the curve as Ultralytics
        does, where a perfect class gets 0.995.
        """
        self._trapezoid = trapezoid
        self._objects = objects
        self._hit_image = image[hit]
        next_hit = np.cumsum(hit) - hit
        hits = len(self._hit_image)
        read = next_hit < hits
        self._since_last_hit = scipy.sparse.csr_array(
            (np.ones(read.sum()), (next_hit[read], image[read])), shape=(hits, len(objects))
        )

    def ap(self, weights: np.ndarray) -> np.ndarray:
        """Return the AP for each row of (rows, images) weights, or NaN if a row has no object."""
        step = max(_BATCH_POINTS // max(len(self._hit_image), 1), 1)
        batches = np.split(weights, range(step, len(weights), step))
        return np.concatenate([self._ap(batch) for batch in batches])

    def _ap(self, weights: np.ndarray) -> np.ndarray:
        objects = weights @ self._objects
        hits = weights[:, self._hit_image].cumsum(axis=1)
        precision = hits / np.maximum((self._since_last_hit @ weights.T).T.cumsum(axis=1), 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        recall = hits / np.maximum(objects, 1)[:, None]
        reached = np.searchsorted(_RECALLS, recall, "left" if self._trapezoid else "right")
        points = reached - (self._trapezoid & (reached > 0)) / 2
        total = (envelope * np.diff(points, axis=1, prepend=0)).sum(axis=1)
        return np.where(objects > 0, total / (len(_RECALLS) - self._trapezoid), np.nan)


def mean_ap(curves: list[PrecisionCurve], weights: np.ndarray) -> np.ndarray:
    """Return the mean AP for each row of weights, over the classes with an object in that row."""
    total, count = np.zeros((2, len(weights)))
    for curve in curves:
        values = curve.ap(weights)
        total += np.nan_to_num(values)
        count += ~np.isnan(values)
    return ratio(total, count)
