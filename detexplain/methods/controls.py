"""Baseline maps that never call the model.

A method that can't beat these baselines says nothing about the model.
"""

import cv2
import numpy as np

from detexplain.explanation.parts import Attribution
from detexplain.methods.options import Method, Options
from detexplain.perturb.box_cells import box_distance
from detexplain.probe.probe import Probe


def box_prior(probe: Probe, options: Options) -> list[Attribution]:
    """Return a Gaussian on each box, with a standard deviation of a quarter of each side."""
    distances = (box_distance(xyxy, probe.frame.size) for xyxy in probe.boxes)
    # The faint tail keeps far pixels in order where the Gaussian underflows.
    heats = (np.exp(-2 * distance) + 1e-12 / (1 + distance) for distance in distances)
    return [Attribution(heat=heat.astype(np.float32), passes=0) for heat in heats]


def random_field(probe: Probe, options: Options) -> list[Attribution]:
    """Return a map of smooth random noise for each target."""
    fields = options.rng().random((len(probe.targets), options.grid, options.grid), np.float32)
    size = (8 * options.grid,) * 2
    heats = (cv2.resize(field, size, interpolation=cv2.INTER_CUBIC) for field in fields)
    return [Attribution(heat=heat, passes=0) for heat in heats]


BOX_PRIOR = Method(attribute=box_prior, budget=0, grid=7)
RANDOM = Method(attribute=random_field, budget=0, grid=7)
