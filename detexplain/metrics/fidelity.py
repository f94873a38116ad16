"""Computes μFidelity (Bhatt et al. 2020): whether hiding more attribution costs more score."""

import numpy as np

from detexplain.core.partition import grid_partition
from detexplain.probe.probe import Probe
from detexplain.stats.correlation import spearman

SUBSETS = 200
_GRID = 9
_HIDDEN = 0.2  # the chance that a subset hides a cell


class Fidelity:
    """Scores one set of random masks, which then serves every map and target of an image."""

    def __init__(self, probe: Probe, seed: int) -> None:
        self.partition = grid_partition(probe.frame.size, min(_GRID, *probe.frame.size))
        # The random stream is separate, so that no method with the same seed has seen these
        # subsets.
        rng = np.random.default_rng([seed, SUBSETS])
        self.hidden = rng.random((SUBSETS, self.partition.cells)) < _HIDDEN
        self._drops = probe.unmasked.scores - probe.run_cells(self.partition, ~self.hidden).scores

    def measure(self, target: int, heat: np.ndarray) -> float:
        """Return the rank correlation between the hidden attribution and the drop in score."""
        attribution = (self.hidden * self.partition.totals(heat)).sum(axis=1)
        return spearman(self._drops[:, target], attribution)
