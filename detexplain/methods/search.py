"""`hsic-search`: for each box, HSIC screens its cells, and then a short search orders them."""

from dataclasses import replace
from typing import Any

import numpy as np

from detexplain.core.partition import Partition, partition_of
from detexplain.explanation.explanation import Attribution
from detexplain.methods import focus
from detexplain.methods.hsic import NOISE, Evidence
from detexplain.methods.options import Options
from detexplain.methods.ordering import Game, most_damaging, peel
from detexplain.probe.probe import Probe
from detexplain.stats.correlation import correlation

LEAST_BUDGET = 10
_SCREENING = 0.16  # of the budget
_SHARPENING = 0.1  # likewise
_SHARPENED = 2  # cells whose quarters are ordered too; any finer would scatter pixels
_CUES = 4  # significant cells off the box that are searched by quarters
# Tolls keep one pass's chance gain from moving a cell far. Both are shares of the score.
_NEAR_TOLL = 0.035  # for a cell at the box's centre
_SCREENED_TOLL = 0.3  # for all cells together, split as the screening's map is
_BEYOND_CHANCE = 3.3  # standard deviations


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    return [_search(probe.only(target), options) for target in range(len(probe.targets))]


def _search(probe: Probe, options: Options) -> Attribution:
    screening = replace(options, budget=max(int(_SCREENING * options.budget), 2))
    [screened] = focus.attribute(probe, screening, rings=True)
    coarse = Partition(np.asarray(screened.partition))
    close = focus.closeness(probe.boxes[0], coarse)
    # The faint floor keeps an order where screening saw nothing, as when every mask erased the box.
    density = screened.heat + 1e-3 * (screened.heat.max() or 1) * close
    quarters, parents = _quarters(coarse)
    game = Game(probe, quarters)
    masses, nearness = quarters.totals(density), quarters.totals(close)

    units, on_box = _units(screened, probe.boxes[0], coarse, parents, masses)
    passes = options.budget - screened.passes
    # A score that hardly moves has small falls, which tolls and pulls must not drown.
    spread = float(np.ptp(np.append(np.asarray(screened.scores), game.whole)))
    scale = min(game.whole, 2 * spread) or game.whole
    near = scale * (units @ nearness) / (units @ quarters.areas)
    tolls = _NEAR_TOLL * near + _SCREENED_TOLL * scale * (units @ masses) / masses.sum()

    sharpening = int(_SHARPENING * options.budget)
    peeled = peel(game, units, on_box, tolls, near, passes - sharpening)
    by_nearness = np.argsort(-nearness / quarters.areas, kind="stable")
    ordered = [by_nearness[unit[by_nearness]].tolist() for unit in units[peeled]]
    sharp = most_damaging(
        game, [q for unit in ordered[:_SHARPENED] for q in unit], passes - game.passes
    )
    order = list(dict.fromkeys(sharp + [quarter for unit in ordered for quarter in unit]))

    # The screening's values, dealt out again in the order found.
    ranks = np.argsort(order)[quarters.labels] - 0.5 * close
    heat = np.empty(ranks.size, np.float32)
    heat[np.argsort(ranks.ravel(), kind="stable")] = np.sort(density.ravel())[::-1]
    found = replace(
        screened, passes=screened.passes + game.passes, **_regions(probe, game, quarters)
    )

    scores = game.history()[1].scores
    if np.ptp(np.append(scores, np.asarray(screened.scores))) == 0:
        return found
    # So few screening passes can miss what the search's own then show plainly: its masks follow
    # each other closely, so their scores do too, unless the score ignores them.
    evident = correlation(scores[1:], scores[:-1]) * game.passes**0.5 > _BEYOND_CHANCE
    warnings = (NOISE,) if screened.warnings and not evident else ()
    return replace(found, heat=heat.reshape(ranks.shape), warnings=warnings)


def _quarters(coarse: Partition) -> tuple[Partition, np.ndarray]:
    """Each cell cut in four at its centre, and the cell that each quarter comes from."""
    labels = 4 * coarse.labels.astype(np.int32)
    for step, position in zip(
        (2, 1), list(np.mgrid[: len(labels), : labels.shape[1]]), strict=True
    ):
        labels += step * (position > (coarse.totals(position) / coarse.areas)[coarse.labels])
    return partition_of(labels), np.flatnonzero(np.bincount(labels.ravel())) // 4


def _units(
    screened: Attribution,
    xyxy: np.ndarray,
    coarse: Partition,
    parents: np.ndarray,
    masses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What the search moves as one, as rows of quarters, and which of those lie on the box."""
    own = focus.own_cells(xyxy, coarse)
    evidence = Evidence.of(
        np.asarray(screened.masks), np.asarray(screened.scores), screened.bandwidth or 0
    )
    by_density = np.argsort(-np.bincount(parents, masses) / coarse.areas, kind="stable")
    # A cell of the context is large, so one that matters is searched by quarters.
    cues = by_density[(evidence.significant & ~own)[by_density]][:_CUES]
    whole = by_density[~np.isin(by_density, cues)]
    cue_quarters = np.eye(len(parents), dtype=bool)[np.isin(parents, cues)]
    units = np.vstack([cue_quarters, parents == whole[:, None]])
    return units, units @ own[parents]


def _regions(probe: Probe, game: Game, quarters: Partition) -> dict[str, Any]:
    """Of the masks that were run, the least shown that keeps it, and least hidden that ends it."""
    confidence = float(probe.unmasked.confidence[0])
    if confidence < 0.01:
        return {}
    threshold = probe.threshold if confidence > probe.threshold > 0 else confidence / 2
    masks, readings = game.history()
    found: dict[str, Any] = {"threshold": threshold}
    for name, regions, holds in (
        ("kept", masks, readings.confidence > threshold),
        ("removed", ~masks, readings.confidence <= threshold),
    ):
        if holds.any():
            best = np.where(holds, regions @ game.shares, np.inf).argmin()
            found[name] = quarters.paint(regions[best]).view(bool)
            found[f"{name}_confidence"] = float(readings.confidence[best])
    return found
