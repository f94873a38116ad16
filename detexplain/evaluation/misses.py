"""Tells how near the model came to finding an object that it missed."""

from dataclasses import replace

from detexplain.core.boxes import MATCH_IOU
from detexplain.core.detections import DetectionTable
from detexplain.evaluation.errors import Error
from detexplain.evaluation.matching import AP_THRESHOLD, ScoredImage

MISSES = (
    "under the threshold",
    "suppressed",
    "never proposed",
    "called something else",
    "badly boxed",
)
_BY_TYPE = {"class": "called something else", "localization": "badly boxed"}


def best_confidences(image: ScoredImage, candidates: DetectionTable | None) -> list[float]:
    """Return the highest confidence on each true box, in that box's class.

    It is taken from the `candidates` before NMS if they are given, and else from the detections.
    """
    if candidates is not None:
        image = replace(image, detections=candidates)
    on_it = (image.overlaps >= MATCH_IOU) & image.same_class
    return (image.detections.confidence[:, None] * on_it).max(axis=0, initial=0).tolist()


def miss_status(error: Error, best: float, threshold: float) -> str:
    """Return which of `MISSES` describes an object, from its error and its best confidence."""
    if error.kind in _BY_TYPE:
        return _BY_TYPE[error.kind]
    if best > threshold:
        # NMS or the limit on boxes removed its box, or the box was matched to a neighbour.
        return "suppressed"
    # AP counts boxes down to a very low confidence. One under that is as good as none.
    return "under the threshold" if best > AP_THRESHOLD else "never proposed"
