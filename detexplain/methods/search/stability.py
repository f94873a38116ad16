"""How far a search with another seed would agree, from the passes already made.

The seed draws the screening's masks. Those set each unit's penalty, and so the path that the
elimination takes, along which a unit's drop is measured in other company. So the order is drawn
again a few times, with another prior and with another of each unit's measured drops.

Redrawn orders differ more than real seeds' do, and most where the detection is weak: a confident
one survives the loss of most cells, which leaves more of their order to chance. Two constants,
fitted on even COCO image ids, correct for both.
"""

import numpy as np

from detexplain.methods.search.cells import CellTree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.ordering import Unit

_REDRAWS = 8


def stability(
    tree: CellTree, units: list[Unit], heat: np.ndarray, scale: float, confidence: float
) -> float:
    """The correlation, on the box, to expect between this map and another seed's."""
    rng, areas = np.random.default_rng(0), np.array([unit.area for unit in units])
    on_box = np.array([unit.on_box for unit in units])
    if on_box.sum() < 2:
        return 0.0
    prior = np.array([unit.prior for unit in units])
    masses = np.append(0, np.cumsum(np.sort(heat.ravel())[::-1], dtype=float))

    def values(order: np.ndarray) -> np.ndarray:
        """Each unit's mean in the map that this order gives."""
        edges = np.interp(
            np.append(0, np.cumsum(areas[order])), np.linspace(0, 1, len(masses)), masses
        )
        return (np.diff(edges) / areas[order])[np.argsort(order)]

    def redrawn() -> np.ndarray:
        drops = np.array([rng.choice(unit.drops or [unit.drop]) for unit in units])
        # A short screening gives each cell its share only to within a factor of about two.
        penalties = np.array([unit.penalty for unit in units])
        penalties += CONFIG.prior_penalty * scale * prior * (rng.lognormal(0, 0.5, len(units)) - 1)
        return values(np.argsort(-(drops + penalties) / areas, kind="stable"))[on_box]

    agreements = []
    for _ in range(_REDRAWS):
        (first, shared), (_, second) = np.cov(redrawn(), redrawn(), aweights=areas[on_box])
        agreements.append(shared / np.sqrt(first * second) if first * second > 0 else 0)
    weight = CONFIG.disagreement + CONFIG.disagreement_per_confidence * confidence
    return float(1 - weight * np.sqrt(1 - np.clip(np.mean(agreements), 0, 1)))
