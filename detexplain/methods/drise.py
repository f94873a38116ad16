"""D-RISE (Petsiuk et al. 2021): the mean score of soft random masks, weighted at each pixel."""

import math
from functools import cache

import numpy as np

from detexplain.core.explanation import Attribution
from detexplain.core.frame import Size
from detexplain.core.images import resize_map
from detexplain.core.score import Readings
from detexplain.masking.probe import Probe
from detexplain.methods.options import Options
from detexplain.methods.rounds import checkpoints, sample


class SoftMasks:
    """Coarse random bits, enlarged bilinearly by one cell too many and cropped at random."""

    def __init__(self, size: Size, grid: int, count: int, rng: np.random.Generator) -> None:
        self._size = size
        steps = [math.ceil(side / grid) for side in size]
        self._bits = rng.integers(0, 2, (count, grid, grid), dtype=bool)
        self._offsets = rng.integers(0, steps, (count, 2))
        # Bilinear enlargement along one axis, as a matrix of (pixels, cells).
        self._across, self._down = (resize_map(np.eye(grid), (grid, (grid + 1) * n)) for n in steps)

    def __call__(self, index: int) -> np.ndarray:
        x, y = self._offsets[index]
        return self._down[y : y + self._size[1]] @ (self._bits[index] @ self._columns(x))

    def weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        """The sum of weight x mask over the first masks. By linearity, none is made again."""
        steps = self._offsets.max(axis=0) + 1
        coarse = np.zeros((*steps, *self._bits.shape[1:]))
        for (x, y), bits, weight in zip(self._offsets, self._bits, weights, strict=False):
            coarse[x, y] += weight * bits
        rows = sum(coarse[x] @ self._columns(x) for x in range(steps[0]))
        total = np.zeros(self._size[::-1])
        for y, row in enumerate(np.asarray(rows)):
            total += self._down[y : y + self._size[1]] @ row
        return total

    def _columns(self, x: int) -> np.ndarray:
        return self._across[x : x + self._size[0]].T


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    masks = SoftMasks(probe.frame.size, options.grid, options.budget, options.rng())
    shown = cache(lambda count: np.maximum(masks.weighted_sum(np.ones(count)), 1e-12))

    def estimate(target: int, readings: Readings) -> Attribution:
        scores, unit = readings.scores, "mean score when shown"
        if probe.targets[target].versus:  # centred, so that the sign tells the class
            scores, unit = scores - scores.mean(), "change of the mean score when shown"
        heat = masks.weighted_sum(scores) / shown(len(scores))
        return Attribution(heat=heat.astype(np.float32), passes=len(scores), unit=unit)

    return sample(probe, options, masks, checkpoints(options), estimate)
