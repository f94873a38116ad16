"""Checking a map quickly: hide its top cells, and compare with hiding random regions.

Each region gets a single forward pass, with no shifted copies.
"""

from collections.abc import Sequence

import numpy as np

from detexplain.core.partition import Partition
from detexplain.perturb.edits import HideMask
from detexplain.studies.diagnose.causes.intervention import Intervention, PossibleFix
from detexplain.studies.diagnose.causes.observation import Observation
from detexplain.studies.diagnose.payload import BestBox, InterventionResult

RANDOM_ROUNDS = 10
_CELLS = (1, 2, 4)
_LARGEST = 0.3  # hiding more than this share of the image tells little


def check_map(
    intervention: Intervention,
    partition: Partition,
    blame: np.ndarray,
    inside: np.ndarray,
    fill: str,
    rng: np.random.Generator,
) -> InterventionResult:
    """Test whether hiding the one, two or four cells with the most `blame` ends the error.

    `inside` is the mask of the error's box. Random regions of the same sizes are the control.
    """
    goal = intervention.goal
    share = partition.areas / partition.areas.sum()
    ranked = [int(cell) for cell in np.argsort(-blame, kind="stable") if blame[cell] > 0]
    sets = dict.fromkeys(tuple(ranked[:count]) for count in _CELLS)
    tries = [list(cells) for cells in sets if 0 < share[list(cells)].sum() <= _LARGEST]
    regions = [np.isin(partition.labels, cells) for cells in tries]

    def hide(masks: Sequence[np.ndarray]) -> list[Observation]:
        fixes = (PossibleFix("", "", (HideMask(mask, fill),)) for mask in masks)
        return intervention.observe([(fix, None) for fix in fixes])

    def random_round() -> bool:
        """Return whether any of one set of random control regions ends the error."""
        controls = [_control_region(region, partition, inside, rng) for region in regions]
        return any(map(intervention.succeeds, hide(controls)))

    def rank(seen: Observation) -> float:
        """Return a sort key that prefers the first (smallest) success, then the nearest miss."""
        if intervention.succeeds(seen):
            return -np.inf
        return seen.wrong_confidence - seen.true_confidence

    def best_box(seen: Observation) -> BestBox:
        """Return the box to report: the extra box if the goal is to remove it, else the best."""
        predicted = intervention.error.predicted
        if goal == "fix" or predicted is None:
            return BestBox(label=seen.label, confidence=seen.confidence)
        label = predicted.label if seen.wrong_confidence else None
        return BestBox(label=label, confidence=seen.wrong_confidence)

    outcomes = zip(tries, hide(regions), strict=True)
    cells, after = min(outcomes, key=lambda pair: rank(pair[1]), default=([], intervention.before))
    return InterventionResult(
        goal=goal,
        fixed=goal == "fix" and intervention.succeeds(after),
        removed=goal == "remove" and intervention.succeeds(after),
        cells=cells,
        area=float(share[cells].sum()),
        before=best_box(intervention.before),
        after=best_box(after),
        tries=len(tries),
        random_successes=sum(random_round() for _ in range(RANDOM_ROUNDS)),
        random_rounds=RANDOM_ROUNDS,
    )


def _control_region(
    region: np.ndarray, partition: Partition, inside: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of random cells with the region's pixel counts inside and outside the box."""
    shuffled = rng.permutation(partition.cells).astype(np.uint16)[partition.labels.ravel()]
    order = np.argsort(shuffled, kind="stable")
    hidden = np.zeros(region.size, bool)
    for side in (inside.ravel(), ~inside.ravel()):
        hidden[order[side[order]][: np.count_nonzero(region.ravel() & side)]] = True
    return hidden.reshape(region.shape)
