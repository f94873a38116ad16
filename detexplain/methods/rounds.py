"""Spending a sampled method's budget: all at once, or in rounds until the maps are stable."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from detexplain.explanation.parts import Attribution
from detexplain.methods.options import Options
from detexplain.perturb.masks import MaskAt
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores
from detexplain.stats.correlation import correlation

Estimate = Callable[[int, Scores], Attribution]  # from a target's index and its scores so far
STABLE = 0.97
_FIRST = 128


def checkpoints(options: Options, step: int = 1, least: int = 2) -> list[int]:
    """Numbers of passes after which maps are estimated: multiples of `step`, √2 apart."""
    counts, count = [], float(max(_FIRST, least))
    while options.auto and count < options.budget:
        counts.append(round(count) // step * step)
        count *= 2**0.5
    return sorted({*counts, options.budget // step * step})


def sample(
    probe: Probe,
    options: Options,
    mask_at: MaskAt,
    counts: list[int],
    estimate: Estimate,
) -> list[Attribution]:
    """One attribution a target.

    Rounds end once every map correlates with its own at half the passes. That correlation is also
    about the map's own with the one that endless passes would give.
    """
    values = np.empty((0, len(probe.targets), Scores.COLUMNS), np.float32)
    history: list[list[Attribution]] = []
    agreement = [0.0] * len(probe.targets)
    for count in counts:
        more = probe.run(mask_at, count - len(values), first=len(values))
        values = np.concatenate([values, more.values])
        attributions = [
            _finished(estimate, *numbered) for numbered in enumerate(Scores(values).by_target())
        ]
        if len(history) == 2:
            agreement = [_agreement(*pair) for pair in zip(history[0], attributions, strict=True)]
            if min(agreement) >= STABLE:
                break
        history = [*history[-1:], attributions]
    warning = f"The map was not yet stable at the cap of {options.budget:,} passes. Raise --cap."
    return [
        replace(attribution, warnings=(*attribution.warnings, warning))
        if options.auto and value < STABLE
        else attribution
        for attribution, value in zip(attributions, agreement, strict=True)
    ]


def _finished(estimate: Estimate, target: int, measured: Scores) -> Attribution:
    attribution = estimate(target, measured)
    attribution = replace(
        attribution,
        sampling=replace(attribution.sampling, scores=measured.scores, factors=measured.factors),
    )
    if np.ptp(measured.scores) > 0:
        return attribution
    warning = (
        f"The score was {measured.scores[0]:.3g} under every mask, so the map is all zeros. Check "
        "that the box is in this image's pixels, that its label is right, and that the model's "
        "output changes with its input."
    )
    return replace(attribution, heat=np.zeros_like(attribution.heat), warnings=(warning,))


def _agreement(before: Attribution, now: Attribution) -> float:
    if not now.heat.any():
        return 1.0  # more passes would be as constant
    if before.sampling.cell_values is None or now.sampling.cell_values is None:
        return correlation(before.heat, now.heat)
    return correlation(before.sampling.cell_values, now.sampling.cell_values)
