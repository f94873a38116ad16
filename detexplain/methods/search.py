"""`hsic-search`: for each box, HSIC screens its cells, and then a short search orders them."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from detexplain.core.partition import Partition, partition_of
from detexplain.explanation.parts import Attribution, Evidence, Regions, Sampling
from detexplain.methods import focus
from detexplain.methods.hsic import NOISE
from detexplain.methods.options import Method, Options
from detexplain.methods.ordering import CONFIG, Game, backward_elimination, most_damaging
from detexplain.probe.probe import Probe
from detexplain.stats.correlation import correlation


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    return [_search(probe.only(target), options) for target in range(len(probe.targets))]


@dataclass(frozen=True, eq=False)
class Screening:
    """HSIC's first look at one box, and the cells that the search then moves."""

    attribution: Attribution
    cells: Partition
    quarters: Partition
    parents: np.ndarray  # each quarter's cell
    closeness: np.ndarray  # of each pixel to the box's centre
    density: np.ndarray  # the screening's map


def _search(probe: Probe, options: Options) -> Attribution:
    screening = screen(probe, options)
    game = Game(probe, screening.quarters)
    passes = options.budget - screening.attribution.passes
    refining = int(CONFIG.refining_share * options.budget)
    units = eliminate(game, screening, probe.boxes[0], passes - refining)
    order = refine(game, screening, units, passes - game.passes)
    return render(probe, game, screening, order)


def screen(probe: Probe, options: Options) -> Screening:
    budget = max(int(CONFIG.screening_share * options.budget), 2)
    [screened] = focus.attribute(probe, replace(options, budget=budget), rings=True)
    cells = Partition(np.asarray(screened.sampling.partition))
    closeness = focus.closeness(probe.boxes[0], cells)
    # The faint floor keeps an order where screening saw nothing, as when every mask erased the box.
    density = screened.heat + 1e-3 * (screened.heat.max() or 1) * closeness
    return Screening(screened, cells, *_quarters(cells), closeness, density)


def eliminate(game: Game, screening: Screening, xyxy: np.ndarray, passes: int) -> np.ndarray:
    """The search's units as rows of quarters, most important first."""
    quarters, screened = screening.quarters, screening.attribution
    masses = quarters.totals(screening.density)
    units, on_box = _units(screened.sampling, xyxy, screening.cells, screening.parents, masses)
    # A score that hardly moves has small drops, which the penalties must not drown.
    spread = float(np.ptp(np.append(np.asarray(screened.sampling.scores), game.whole)))
    scale = min(game.whole, 2 * spread) or game.whole
    nearness = scale * (units @ quarters.totals(screening.closeness)) / (units @ quarters.areas)
    penalties = (
        CONFIG.centre_penalty * nearness
        + CONFIG.prior_penalty * scale * (units @ masses) / masses.sum()
    )
    return units[backward_elimination(game, units, on_box, penalties, nearness, passes)]


def refine(game: Game, screening: Screening, units: np.ndarray, passes: int) -> list[int]:
    """All quarters in order: the top units' by what hiding each does, the rest by nearness."""
    quarters = screening.quarters
    by_nearness = np.argsort(-quarters.totals(screening.closeness) / quarters.areas, kind="stable")
    ordered = [by_nearness[unit[by_nearness]].tolist() for unit in units]
    first = most_damaging(game, list(chain(*ordered[: CONFIG.refined_cells])), passes)
    return list(dict.fromkeys(chain(first, *ordered)))


def render(probe: Probe, game: Game, screening: Screening, order: list[int]) -> Attribution:
    """Histogram-match the HSIC map to the search's ranking."""
    screened, quarters = screening.attribution, screening.quarters
    ranks = np.argsort(order)[quarters.labels] - 0.5 * screening.closeness
    heat = np.empty(ranks.size, np.float32)
    heat[np.argsort(ranks.ravel(), kind="stable")] = np.sort(screening.density.ravel())[::-1]
    found = replace(
        screened, passes=screened.passes + game.passes, regions=_regions(probe, game, quarters)
    )

    scores = game.history()[1].scores
    if np.ptp(np.append(scores, np.asarray(screened.sampling.scores))) == 0:
        return found
    # So few screening passes can miss what the search's own then show plainly: its masks follow
    # each other closely, so their scores do too, unless the score ignores them.
    evident = correlation(scores[1:], scores[:-1]) * game.passes**0.5 > CONFIG.evident_sigmas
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
    screened: Sampling,
    xyxy: np.ndarray,
    coarse: Partition,
    parents: np.ndarray,
    masses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What the search moves as one, as rows of quarters, and which of those lie on the box."""
    own = focus.own_cells(xyxy, coarse)
    evidence = Evidence(
        np.asarray(screened.masks), np.asarray(screened.scores), screened.bandwidth or 0
    )
    by_density = np.argsort(-np.bincount(parents, masses) / coarse.areas, kind="stable")
    # A cell of the context is large, so one that matters is searched by quarters.
    cues = by_density[(evidence.significant & ~own)[by_density]][: CONFIG.context_cues]
    whole = by_density[~np.isin(by_density, cues)]
    cue_quarters = np.eye(len(parents), dtype=bool)[np.isin(parents, cues)]
    units = np.vstack([cue_quarters, parents == whole[:, None]])
    return units, units @ own[parents]


def _regions(probe: Probe, game: Game, quarters: Partition) -> Regions:
    """Of the masks that were run, the least shown that keeps it, and least hidden that ends it."""
    confidence = float(probe.unmasked.confidence[0])
    if confidence < 0.01:
        return Regions()
    threshold = probe.threshold if confidence > probe.threshold > 0 else confidence / 2
    masks, measured = game.history()
    found: dict[str, Any] = {"threshold": threshold}
    for name, regions, holds in (
        ("kept", masks, measured.confidence > threshold),
        ("removed", ~masks, measured.confidence <= threshold),
    ):
        if holds.any():
            best = np.where(holds, regions @ game.shares, np.inf).argmin()
            found[name] = quarters.paint(regions[best]).view(bool)
            found[f"{name}_confidence"] = float(measured.confidence[best])
    return Regions(**found)


SEARCH = Method(
    attribute=attribute,
    budget=400,
    grid=5,
    least_budget=lambda cells: 10,
    cells=("grid", "superpixels"),
    interactions=True,
    per_box=True,
)
