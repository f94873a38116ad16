"""Finding the boxes of one image that change from model A to model B."""

from collections.abc import Iterator, Sequence

import numpy as np

from detexplain.core.boxes import MATCH_IOU, as_corners, iou
from detexplain.core.detections import Target
from detexplain.evaluation.errors import Error, find_errors
from detexplain.evaluation.matching import UNMATCHED, ScoredImage
from detexplain.studies.compare.payload import BoxChange

MARGINAL = 0.1  # a confidence that moved by less than this merely crossed the threshold


def changes(a: ScoredImage, b: ScoredImage, thresholds: Sequence[float]) -> list[BoxChange]:
    """Return the objects that B loses or gains, and the wrong boxes that are new or gone.

    `thresholds` holds A's confidence threshold and then B's.
    """
    changed = []
    sides = list(zip((a, b), thresholds, strict=True))
    errors = [find_errors(image.above(threshold), with_ignored=True) for image, threshold in sides]
    for index in np.flatnonzero(a.counted).tolist():
        box = a.truth[index]
        before, after = float(a.found_at[index]), float(b.found_at[index])
        found_by_a, found_by_b = before > thresholds[0], after > thresholds[1]
        if found_by_a != found_by_b:
            change = _change(
                "lost" if found_by_a else "gained", box.label, box.xyxy, index, before, after
            )
            failing_side = 1 if found_by_a else 0
            error = next(error for error in errors[failing_side] if error.unfound == index)
            changed.append(
                change.model_copy(update={"type": error.kind, "instead": _instead(error)})
            )
    for kind, ours, theirs in (("new", 1, 0), ("gone", 0, 1)):
        for error, wrong, other in _only_in(errors[ours], *sides[theirs]):
            confidences = (other, wrong.confidence or 0)[:: 1 if ours else -1]
            change = _change(kind, wrong.label, wrong.xyxy, None, confidences[0], confidences[1])
            changed.append(change.model_copy(update={"type": error.kind}))
    return changed


def _instead(error: Error) -> str | None:
    """Describe the wrong box that a model puts on an object, or return None for a plain miss."""
    if not (box := error.predicted) or not error.truth:
        return None
    if error.kind == "class":
        return f"calls it {box.label} at {box.confidence:.2f}"
    overlap = iou(np.array([box.xyxy]), np.array([error.truth.xyxy]))[0, 0]
    return f"boxes it badly at {box.confidence:.2f}, with IoU {np.floor(100 * overlap) / 100:.2f}"


def _only_in(
    errors: Sequence[Error], theirs: ScoredImage, threshold: float
) -> Iterator[tuple[Error, Target, float]]:
    """Yield the wrong boxes in `errors` that the other model does not make at its threshold.

    Each item holds the error, its box and the other model's confidence in the same box.
    """
    others = theirs.detections[theirs.matches[0] == UNMATCHED]
    for error in errors:
        if (box := error.predicted) and not error.ignored:
            same = iou(np.array([box.xyxy]), others.xyxy)[0] >= MATCH_IOU
            same &= others.classes == theirs.labels.index(box.label)
            if (other := float(others.confidence[same].max(initial=0))) <= threshold:
                yield error, box, other


def _change(
    kind: str, label: str, xyxy: Sequence[float], truth: int | None, before: float, after: float
) -> BoxChange:
    return BoxChange(
        kind=kind,
        label=label,
        xyxy=as_corners(xyxy),
        truth=truth,
        confidences=(before, after),
        marginal=abs(after - before) < MARGINAL,
    )
