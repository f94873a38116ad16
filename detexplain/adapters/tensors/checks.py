"""Refusing values that no detector should return, before they read as "nothing found"."""

import math

import numpy as np

from detexplain.adapters.tensors.decoding import DENSE_ROWS, Decoding, Outputs
from detexplain.core.detections import MAX_CONFIDENCE, Proposals
from detexplain.core.errors import InputError


def check_values(
    proposals: Proposals, name: str, layout: str, fractions_under: float = 1.5
) -> None:
    if not len(proposals.objectness):
        return
    confidence = proposals.objectness[:, None] * proposals.probabilities
    farthest, least, most = map(
        float, (np.abs(proposals.xyxy).max(), confidence.min(), confidence.max())
    )
    if not math.isfinite(farthest + least + most):
        raise InputError(
            f"{name} returned NaN or infinity. Check its weights, and run it in full precision."
        )
    if 0 < farthest < fractions_under and (proposals.xyxy % 1).any():
        raise InputError(
            f"{name}'s boxes look like fractions of the image. Return pixels, or set "
            'box_units = "fractions" in a card.'
        )
    if least < -1e-3 or most > MAX_CONFIDENCE:
        advice = (
            "Return probabilities."
            if layout == "function"
            else "Check --layout, or the card's activation."
        )
        raise InputError(
            f"Read as {layout}, {name} gives confidences from {least:.3g} to {most:.3g}, not in "
            f"0-1. {advice}"
        )


def check_export(decoding: Decoding, trial: Outputs, name: str) -> None:
    """Scores of 0 on one photo prove nothing, but a step too coarse for any score does."""
    if decoding.boxes is None or decoding.classes is None:
        return
    scores, boxes = (decoding.rows(trial, source) for source in (decoding.classes, decoding.boxes))
    if len(boxes) < DENSE_ROWS or scores.any() or len(levels := np.unique(boxes)) < 16:
        return
    if (step := np.diff(levels).min()) > 1:
        raise InputError(
            f"This export looks broken: every class score of {name} is 0. Its boxes and scores "
            f"were quantised together, in steps of {step:.1f}, so any score rounds to 0. Export it "
            "again in float, or leave the head's last nodes out of the quantisation."
        )
