"""Reads outcomes under a probe's masks, which is faster than editing the picture."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from detexplain.core.detections import Proposals
from detexplain.core.partition import Partition
from detexplain.experiment.outcome import FAINT, Outcome, Place, place_among, read_outcomes
from detexplain.probe.probe import Probe


def target_places(probe: Probe) -> list[Place]:
    """Return the place of each of the probe's targets."""
    return [place_among(target.xyxy, probe.frame.image_size) for target in probe.targets]


def _read(probe: Probe, proposals: Proposals) -> list[Outcome]:
    """Return each target's outcome in one pass's proposals."""
    places = target_places(probe)
    return read_outcomes(probe.model, proposals, probe.frame, places, probe.usual_threshold)


def unmasked_outcomes(probe: Probe) -> list[Outcome]:
    """Return each target's outcome on the unmasked image."""
    return _read(probe, probe.image.proposals)


def masked_outcomes(
    probe: Probe, partition: Partition, masks: np.ndarray, fills: Sequence[str]
) -> list[list[Outcome]]:
    """Return each target's outcome under each mask. Each mask has a fill of its own."""
    floor = min(FAINT, probe.usual_threshold or FAINT)
    return probe.read_cells(partition, masks, fills, partial(_read, probe), floor)


def masked_confidences(
    probe: Probe, partition: Partition, masks: np.ndarray, fills: Sequence[str]
) -> np.ndarray:
    """Return each target's confidence after NMS under each mask, as (masks, targets)."""
    labels = [target.label for target in probe.targets]
    by_mask = masked_outcomes(probe, partition, masks, fills)
    return np.array([list(map(Outcome.confidence, outcomes, labels)) for outcomes in by_mask])


def threshold_for(probe: Probe, confidence: float) -> float:
    """Return the detection threshold for a target that has this unmasked confidence.

    It is the user's threshold, or else the model's. If the user set none, a classifier's target and
    a box under the model's threshold use half of their own confidence instead.
    """
    chosen, usual = probe.chosen_threshold, probe.model.threshold
    if chosen is not None and (chosen or not probe.model.is_classifier):
        return chosen
    return usual if confidence > usual > 0 else max(confidence / 2, FAINT)
