"""HSIC attribution (Novello et al. 2022), and the sampling that all HSIC methods share."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from detexplain.core.partition import Partition, grid_partition
from detexplain.explanation.parts import NOISE, Attribution, CellStatistics, Sampling
from detexplain.methods.options import PRESET_BUDGETS, Method, Options
from detexplain.methods.rounds import checkpoints, sample
from detexplain.perturb.masks import CellMasks
from detexplain.perturb.sampling import latin_hypercube
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores
from detexplain.stats.hsic import choose_bandwidth


def sample_cells(
    probe: Probe,
    options: Options,
    partition: Partition,
    bandwidth_of: Callable[[np.ndarray], float],
    draw: Callable[[int, CellStatistics], np.ndarray],
    unit: str,
) -> list[Attribution]:
    """Score Latin hypercube masks over `partition`, and return one attribution per target.

    `bandwidth_of` chooses the kernel's bandwidth from a target's scores. `draw` makes a target's
    map from its index and its cell statistics.
    """
    counts = checkpoints(options)
    rng = options.rng()
    masks = np.concatenate(
        [latin_hypercube(n, partition.cells, rng, options.keep) for n in np.diff([0, *counts])]
    )

    def estimate(target: int, measured: Scores) -> Attribution:
        scores = measured.scores
        used = masks[: len(scores)]
        bandwidth = bandwidth_of(scores)
        statistics = CellStatistics(used, scores, bandwidth)
        return Attribution(
            heat=draw(target, statistics),
            passes=len(scores),
            unit=unit,
            sampling=Sampling(
                partition=partition.labels,
                cell_values=statistics.indices,
                masks=used,
                bandwidth=bandwidth,
            ),
            warnings=() if statistics.significant.any() else (NOISE,),
        )

    return sample(probe, options, CellMasks(partition, masks.__getitem__), counts, estimate)


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    """Return each target's HSIC indices on a regular grid, as the paper computes them."""

    def draw(target: int, statistics: CellStatistics) -> np.ndarray:
        signs = np.sign(statistics.effects) if probe.targets[target].versus else 1
        return (signs * statistics.indices).reshape(options.grid, options.grid)

    partition = grid_partition(probe.frame.size, options.grid)
    attributions = sample_cells(
        probe, options, partition, lambda y: choose_bandwidth(y)[0], draw, "HSIC index"
    )
    return list(map(_note_bandwidth, attributions))


def _note_bandwidth(attribution: Attribution) -> Attribution:
    """Add a warning if the median score was too small to serve as the kernel's bandwidth."""
    bandwidth, is_median = choose_bandwidth(np.asarray(attribution.sampling.scores))
    if is_median:
        return attribution
    note = (
        "Most masks erase this detection, so the median score is near 0 and the kernel's "
        f"bandwidth is the scores' standard deviation, {bandwidth:.3g}."
    )
    return replace(attribution, warnings=(*attribution.warnings, note))


HSIC = Method(
    attribute=attribute, budget=PRESET_BUDGETS["efficient"], grid=7, interactions=True, signed=True
)
