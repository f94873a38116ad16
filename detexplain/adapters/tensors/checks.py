"""Rejects outputs that no working detector returns, which would otherwise read as no detections."""

import math

import numpy as np

from detexplain.adapters.tensors.decoding import DENSE_ROWS, Outputs
from detexplain.core.detections import MAX_CONFIDENCE, Proposals
from detexplain.core.errors import InputError


def check_values(
    proposals: Proposals, name: str, layout: str, fractions_under: float = 1.5
) -> None:
    """Raise an error for NaN, infinity, boxes given as fractions, or confidences outside 0-1.

    Boxes count as fractions if every coordinate is under `fractions_under` and some are not whole.
    """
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


def check_export(outputs: Outputs, name: str) -> None:
    """Raise an error if boxes and scores were quantised together, which destroys the scores.

    Scores of 0 on one photo prove nothing, so the test is a quantisation step too coarse for any
    score.
    """
    for values in map(np.asarray, outputs.values()):
        rows = values.squeeze()
        # Only a large table that holds both pixel coordinates and scores can have this fault.
        if rows.ndim != 2 or max(rows.shape) < DENSE_ROWS or min(rows.shape) < 5:
            continue
        levels = np.unique(rows)
        if not 16 <= len(levels) <= 256:
            continue
        step = np.diff(levels).min()
        if step > 0.5 and step % 1:
            raise InputError(
                f"This export looks broken: the boxes and scores of {name} were quantised "
                f"together, in steps of {step:.1f}, so no score from 0 to 1 survives. Export it "
                "again in float, or leave the nodes after the head's last convolutions out of the "
                "quantisation (nodes_to_exclude in ONNX Runtime)."
            )
