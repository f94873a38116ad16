"""The paper's method: Latin hypercube masks over a grid, and one HSIC index a cell."""

from detexplain.core.explanation import Attribution
from detexplain.core.hsic import choose_bandwidth, hsic
from detexplain.core.partition import grid_partition
from detexplain.masking.probe import Probe
from detexplain.masking.sampling import latin_hypercube
from detexplain.methods.options import Options


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    partition = grid_partition(probe.frame.size, options.grid)
    masks = latin_hypercube(options.budget, partition.cells, options.rng())
    results = []
    for factors in probe.run_cells(partition, masks).swapaxes(0, 1):
        scores = factors.prod(axis=1)
        bandwidth, is_median = choose_bandwidth(scores)
        values = hsic(masks, scores, bandwidth=bandwidth)
        note = (
            "Most masks erase this detection, so the median score is near 0 and the kernel's "
            f"bandwidth is the scores' standard deviation, {bandwidth:.3g}."
        )
        results.append(
            Attribution(
                heat=values.reshape(options.grid, options.grid),
                passes=len(masks),
                unit="HSIC index",
                partition=partition.labels,
                cell_values=values,
                masks=masks,
                factors=factors,
                bandwidth=bandwidth,
                warnings=() if is_median else (note,),
            )
        )
    return results
