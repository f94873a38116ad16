"""D-RISE (Petsiuk et al. 2021), which averages the scores of soft random masks at each pixel."""

from functools import cache

import numpy as np

from detexplain.explanation.parts import Attribution
from detexplain.methods.options import Method, Options
from detexplain.methods.rounds import checkpoints, sample
from detexplain.perturb.masks import SoftMasks
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    """Return each target's map: the mean score, weighted by how much each mask shows a pixel."""
    masks = SoftMasks(probe.frame.size, options.grid, options.budget, options.rng())
    shown = cache(lambda count: np.maximum(masks.weighted_sum(np.ones(count)), 1e-12))

    def estimate(target: int, measured: Scores) -> Attribution:
        scores, unit = measured.scores, "mean score when shown"
        if probe.targets[target].versus:  # centred, so that the sign tells the class
            scores, unit = scores - scores.mean(), "change of the mean score when shown"
        heat = masks.weighted_sum(scores) / shown(len(scores))
        return Attribution(heat=heat.astype(np.float32), passes=len(scores), unit=unit)

    return sample(probe, options, masks, checkpoints(options), estimate)


DRISE = Method(attribute=attribute, budget=5000, grid=16, signed=True)
