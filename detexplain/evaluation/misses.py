"""How near the model came to an object that it doesn't find."""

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
    """On each true box, in its class: among the `candidates` before NMS, or else the detections."""
    if candidates is not None:
        image = replace(image, detections=candidates)
    on_it = (image.overlaps >= MATCH_IOU) & image.same_class
    return (image.detections.confidence[:, None] * on_it).max(axis=0, initial=0).tolist()


def miss_status(error: Error, best: float, threshold: float) -> str:
    """Of an object that is not found, from its error and the best confidence on it."""
    if error.kind in _BY_TYPE:
        return _BY_TYPE[error.kind]
    if best > threshold:
        return "suppressed"  # by NMS or a cap, or its box went to a neighbour
    return "under the threshold" if best > AP_THRESHOLD else "never proposed"
