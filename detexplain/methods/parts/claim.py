"""Tests what the map claims: its strongest parts are hidden, with whole passes and other fills."""

from collections.abc import Sequence

import numpy as np

from detexplain.core.boxes import coverage
from detexplain.core.frame import size_of
from detexplain.core.partition import Partition
from detexplain.experiment.masks import masked_outcomes, unmasked_outcomes
from detexplain.experiment.outcome import Outcome
from detexplain.explanation.parts import HiddenParts
from detexplain.perturb.box_cells import Window
from detexplain.probe.probe import Probe

_SHARES = (0.2, 1 / 3, 0.5)  # of the box, tried in turn until hiding that much has a clear effect
_SHARES_IF_VERSUS = (0.15, 0.25, 0.4)
_CLEAR = 0.5  # with a rival class, no larger part is tried once this share of confidence is lost
_LEAST = 0.15  # and from which the parts matter at all
_LEAST_RISE = 0.05  # in the confidence of a missed box


def hide_strongest_parts(
    whole: Probe,
    heat: np.ndarray,
    box: Window,
    is_missed: bool,
    fills: Sequence[str],
    passes: int,
) -> HiddenParts:
    """Hide the parts that speak most for the leading class, or most against a missed one.

    As a control, the same area of the box's weakest parts is hidden too. `whole` has the box as its
    first target, and any `versus` class as its second.
    """
    labels = [target.label for target in whole.targets]
    before = _confidences(unmasked_outcomes(whole)[0], labels)
    against_missed = is_missed and len(labels) == 1
    leader = int(np.argmax(before))
    strength = heat[box] * (-1 if leader or against_missed else 1)
    on_box = coverage(whole.boxes[0], size_of(heat))[box]
    box_pixels = max(float(on_box.sum()), 1)
    ordered, last_pass = np.sort(strength.ravel()), whole.passes + passes

    def hide(region: np.ndarray, fills: Sequence[str]) -> tuple[np.ndarray, np.ndarray, float]:
        """Return a region's mask, and the confidences and effect under the fill that did least."""
        mask = np.zeros(heat.shape, bool)
        mask[box] = region
        shown = np.tile([True, False], (len(fills), 1))
        outcomes = masked_outcomes(whole, Partition(mask.view(np.uint8)), shown, fills)
        after = np.array([_confidences(outcome, labels) for outcome, *_ in outcomes])
        changes = after[:, leader] - before[leader]
        effects = changes if against_missed else -changes / max(before[leader], 1e-6)
        return mask, after[effects.argmin()], float(effects.min())

    least, tests = _LEAST_RISE if against_missed else _LEAST, []
    for share in _SHARES_IF_VERSUS if len(labels) > 1 else _SHARES:
        if last_pass - whole.passes <= len(fills):
            break
        count = int(np.clip(share * box_pixels, 1, ordered.size // 2 or 1))
        # Parts that the map gives next to nothing are not named, even if that leaves fewer.
        region = strength >= max(ordered[-count], 0.1 * ordered[-1])
        if ordered[-1] <= 0 or region.all():
            break
        tests.append(hide(region, fills))
        if tests[-1][2] >= (_CLEAR if len(labels) > 1 else 2 * least):
            break
    if not tests:
        return HiddenParts(parts_before=tuple(before.tolist()))
    # A larger share is named only if it does clearly more.
    most = max(effect for *_, effect in tests)
    mask, after, effect = next(test for test in tests if test[2] >= min(0.8 * most, most))
    # The margin around the box is left out of the control, since hiding that would prove nothing.
    inside = np.where(on_box > 0, strength, np.inf)
    _, weakest, control = hide(inside <= np.sort(inside.ravel())[mask.sum() - 1], fills[:1])
    return HiddenParts(
        parts=mask,
        parts_share=float(mask.sum() / box_pixels),
        parts_fills=tuple(fills),
        parts_before=tuple(before.tolist()),
        parts_after=tuple(after.tolist()),
        weakest_after=tuple(weakest.tolist()),
        parts_matter=bool(effect >= least and effect >= 1.5 * control),
    )


def _confidences(outcome: Outcome, labels: Sequence[str]) -> np.ndarray:
    """Return each class's confidence on the box, from before NMS if the class is not reported."""
    return np.array([outcome.confidence(label) or outcome.support(label) for label in labels])
