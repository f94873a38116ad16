"""`hsic-focus`: HSIC on cells scaled to the boxes, all boxes from one set of passes."""

import numpy as np

from detexplain.core.explanation import Attribution
from detexplain.core.partition import Partition
from detexplain.masking.box_cells import box_distance, box_partition, box_window
from detexplain.masking.probe import Probe
from detexplain.methods.hsic import Evidence, sample_cells
from detexplain.methods.options import Options

UNIT = "√HSIC a pixel"
P = dict(floor=0.3, prior=1.0, pull=0.02, neg=1)


def closeness(xyxy: np.ndarray, partition: Partition) -> np.ndarray:
    """1 at the box's centre, 1/2 at the middle of its sides, and falling slowly beyond."""
    return 1 / (1 + box_distance(xyxy, partition.labels.shape[::-1]))


def densities(partition: Partition, xyxy: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Each cell's dependence for each pixel that it covers, without the estimator's bias."""
    window = box_window(xyxy, partition.labels.shape[::-1])
    own = (
        np.bincount(partition.labels[window].ravel(), minlength=partition.cells)
        > partition.areas / 2
    )
    strength = np.sqrt(np.maximum(evidence.indices - evidence.bias, 0))
    if P["neg"]:
        strength[(evidence.effects < 0) & ~evidence.significant] = 0
    strength[~own & ~evidence.significant] = 0
    typical = partition.labels[window].size / 30
    density = strength / np.maximum(
        partition.areas, typical * np.where(evidence.significant, P["floor"], 1)
    )
    near = partition.totals(closeness(xyxy, partition) ** 2) / partition.areas
    level = strength[own].sum() / max((near * partition.areas)[own].sum(), 1e-9)
    trust = evidence.indices / (evidence.indices + P["prior"] * 4 * evidence.bias + 1e-30)
    trust = np.where(own | evidence.significant, trust, 0)
    return trust * density + (1 - trust) * level * near * np.where(own, 1, 0.5)


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    partition = box_partition(probe.frame, probe.boxes, options.grid, options.cells)

    def draw(target: int, evidence: Evidence) -> np.ndarray:
        xyxy = probe.boxes[target]
        heat = partition.paint(densities(partition, xyxy, evidence).astype(np.float32))
        return (heat * (1 + P["pull"] * closeness(xyxy, partition))).astype(np.float32)

    return sample_cells(probe, options, partition, lambda y: float(y.std(dtype=float)), draw, UNIT)
