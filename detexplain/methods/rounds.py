"""Spends a sampled method's budget, either all at once or in rounds until the maps are stable."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from detexplain.explanation.parts import Attribution
from detexplain.methods.options import Options
from detexplain.perturb.masks import MaskAt
from detexplain.probe.probe import Probe
from detexplain.probe.score import Scores
from detexplain.stats.correlation import correlation

# Makes an attribution from a target's index and its scores so far.
Estimate = Callable[[int, Scores], Attribution]
STABLE = 0.97  # the correlation with its earlier self at which a map counts as stable
_FIRST_ROUND = 128  # passes


def checkpoints(options: Options, step: int = 1, least: int = 2) -> list[int]:
    """Return the numbers of passes after which the maps are estimated.

    Each is a multiple of `step`. With an automatic budget they grow by a factor of √2 up to the
    cap. Otherwise the whole budget is the only checkpoint.
    """
    counts, count = [], float(max(_FIRST_ROUND, least))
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
    """Run the masks in rounds that end at `counts`, and return one attribution per target.

    Sampling stops once every map correlates well with its own estimate from half as many passes.
    That correlation is also about the one between the map and the limit of endless passes.
    """
    values = np.empty((0, len(probe.targets), Scores.COLUMNS), np.float32)
    history: list[list[Attribution]] = []
    agreement = [0.0] * len(probe.targets)
    for count in counts:
        more = probe.run(mask_at, count - len(values), first=len(values))
        values = np.concatenate([values, more.values])
        attributions = [
            _estimate_with_scores(estimate, target, measured)
            for target, measured in enumerate(Scores(values).by_target())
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


def _estimate_with_scores(estimate: Estimate, target: int, measured: Scores) -> Attribution:
    """Estimate a target's map and attach its scores. A constant score gives a map of zeros."""
    attribution = estimate(target, measured)
    attribution = replace(
        attribution,
        sampling=replace(attribution.sampling, scores=measured.scores, factors=measured.factors),
    )
    if np.ptp(measured.scores) > 0:
        return attribution
    warning = constant_score_warning(measured.scores[0])
    return replace(attribution, heat=np.zeros_like(attribution.heat), warnings=(warning,))


def constant_score_warning(score: float) -> str:
    """Return the warning for a score that no mask changed."""
    return (
        f"The score was {score:.3g} under every mask, so the map is all zeros. Check that the box "
        "is in this image's pixels, that its label is right, and that the model's output changes "
        "with its input."
    )


def _agreement(before: Attribution, now: Attribution) -> float:
    """Return the correlation between an earlier estimate of a map and the current one."""
    if not now.heat.any():
        return 1.0  # more passes would give the same constant score
    if before.sampling.cell_values is None or now.sampling.cell_values is None:
        return correlation(before.heat, now.heat)
    return correlation(before.sampling.cell_values, now.sampling.cell_values)
