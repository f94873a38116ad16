"""μFidelity (Bhatt et al. 2020): does the score fall by more when more attribution is hidden?"""

import numpy as np

from detexplain.core.partition import grid_partition
from detexplain.probe.probe import Probe
from detexplain.stats.correlation import spearman

SUBSETS = 200
_GRID = 9
_HIDDEN = 0.2


class Fidelity:
    """One set of passes, which serves every map and target of an image."""

    def __init__(self, probe: Probe, seed: int) -> None:
        self.partition = grid_partition(probe.frame.size, min(_GRID, *probe.frame.size))
        # A stream of its own, so that no method with the same seed has seen these subsets.
        rng = np.random.default_rng([seed, SUBSETS])
        self.hidden = rng.random((SUBSETS, self.partition.cells)) < _HIDDEN
        self._drops = probe.unmasked.scores - probe.run_cells(self.partition, ~self.hidden).scores

    def measure(self, target: int, heat: np.ndarray) -> float:
        attribution = (self.hidden * self.partition.totals(heat)).sum(axis=1)
        return spearman(self._drops[:, target], attribution)
