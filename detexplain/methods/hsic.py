"""The paper's method, and the steps that all HSIC methods share."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.partition import Partition, grid_partition
from detexplain.explanation.explanation import Attribution
from detexplain.methods.options import Options
from detexplain.methods.rounds import checkpoints, sample
from detexplain.perturb.masks import CellMasks
from detexplain.perturb.sampling import latin_hypercube
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores
from detexplain.stats.hsic import Dependence, choose_bandwidth
from detexplain.stats.significance import Null, discoveries, mean_effects

NOISE = (
    "No cell stands out from chance, so this map is noise. Raise --budget, or try --fill blur if "
    "most masks erase the detection."
)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What sampled masks tell about each cell, for one target."""

    indices: np.ndarray
    bias: float  # the mean index of a cell with no effect
    significant: np.ndarray
    effects: np.ndarray  # the mean score when shown, minus that when hidden

    @classmethod
    def of(cls, masks: np.ndarray, scores: np.ndarray, bandwidth: float) -> "Evidence":
        dependence = Dependence(masks, scores, bandwidth)
        indices, null = dependence.main_effects(), Null(dependence)
        significant = discoveries(null.cell_p_values(indices))
        return cls(indices, null.bias, significant, mean_effects(masks, scores))


def sample_cells(
    probe: Probe,
    options: Options,
    partition: Partition,
    bandwidth_of: Callable[[np.ndarray], float],
    draw: Callable[[int, Evidence], np.ndarray],
    unit: str,
) -> list[Attribution]:
    """Latin hypercube masks over `partition`. `draw` makes a target's map from its evidence."""
    counts, rng = checkpoints(options), options.rng()
    masks = np.concatenate(
        [latin_hypercube(n, partition.cells, rng, options.keep) for n in np.diff([0, *counts])]
    )

    def estimate(target: int, readings: Scores) -> Attribution:
        scores = readings.scores
        used, bandwidth = masks[: len(scores)], bandwidth_of(scores)
        evidence = Evidence.of(used, scores, bandwidth)
        return Attribution(
            heat=draw(target, evidence),
            passes=len(scores),
            unit=unit,
            partition=partition.labels,
            cell_values=evidence.indices,
            masks=used,
            bandwidth=bandwidth,
            warnings=() if evidence.significant.any() else (NOISE,),
        )

    return sample(probe, options, CellMasks(partition, masks.__getitem__), counts, estimate)


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    def draw(target: int, evidence: Evidence) -> np.ndarray:
        signs = np.sign(evidence.effects) if probe.targets[target].versus else 1
        return (signs * evidence.indices).reshape(options.grid, options.grid)

    partition = grid_partition(probe.frame.size, options.grid)
    found = sample_cells(
        probe, options, partition, lambda y: choose_bandwidth(y)[0], draw, "HSIC index"
    )
    return list(map(_note_bandwidth, found))


def _note_bandwidth(found: Attribution) -> Attribution:
    if found.scores is None or choose_bandwidth(found.scores)[1]:
        return found
    note = (
        "Most masks erase this detection, so the median score is near 0 and the kernel's "
        f"bandwidth is the scores' standard deviation, {found.bandwidth:.3g}."
    )
    return replace(found, warnings=(*found.warnings, note))
