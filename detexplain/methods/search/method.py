"""The search's stages: screen, test the context, eliminate, refine, confirm and render."""

from dataclasses import replace
from itertools import chain

import numpy as np

from detexplain.experiment.masks import threshold_for, unmasked_outcomes
from detexplain.explanation.parts import Attribution
from detexplain.methods import focus
from detexplain.methods.context import ContextTest
from detexplain.methods.hsic import NOISE
from detexplain.methods.options import Method, Options
from detexplain.methods.search.cells import CellTree, cell_tree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.heat import UNIT, render, sharpened, with_cues
from detexplain.methods.search.lockstep import Lockstep, MaskedScores, Steps
from detexplain.methods.search.ordering import CellGroup, Elimination, most_damaging
from detexplain.methods.search.regions import Confirmation
from detexplain.perturb.fills import MAP_FILLS
from detexplain.probe.probe import Probe
from detexplain.stats.correlation import correlation

FILL = "grey"


def total_passes(budget: int, boxes: int) -> int:
    return int(budget * (1 + CONFIG.further_box_share * (boxes - 1)))


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    screenings, count = screen(probe, options), len(probe.targets)
    shared = screenings[0].passes
    passes = min((total_passes(options.budget, count) - shared) // count, options.budget - shared)
    trees = [cell_tree(probe.frame, xyxy, options) for xyxy in probe.boxes]
    fills = (options.only_fill,) if options.only_fill else MAP_FILLS
    searches = []
    for box, screened in enumerate(screenings):
        test, before = ContextTest(probe, box, options.only_fill or FILL, fills), probe.passes
        context = test.run(max(int(CONFIG.cue_share * passes), min(3, passes // 6)))
        spent = probe.passes - before
        screened = replace(screened, context=context, passes=screened.passes + spent)
        # A lone box's ranking gets little more than one of several does. The rest is for cues.
        allowed = min(passes, int(CONFIG.ranking_share * options.budget) + spent)
        searches.append(_search(probe, box, trees[box], screened, fills, allowed, spent))
    return Lockstep(probe, [tree.finest for tree in trees]).run(searches)


def screen(probe: Probe, options: Options) -> list[Attribution]:
    """One set of sampled passes for all boxes."""
    share = CONFIG.screening_share + CONFIG.further_screening_share * (len(probe.targets) - 1)
    budget = max(int(min(share, 0.3) * options.budget), 2)
    return focus.attribute(probe, replace(options, budget=budget), rings=True)


def _search(
    probe: Probe,
    box: int,
    tree: CellTree,
    screened: Attribution,
    fills: tuple[str, ...],
    passes: int,
    spent: int,
) -> Steps[Attribution]:
    game = MaskedScores(tree.finest, float(probe.unmasked.scores[box]))
    sampled = np.asarray(screened.sampling.scores)
    # The faint floor keeps an order where screening saw nothing, as when every mask erased the box.
    density = screened.heat + 1e-3 * (screened.heat.max() or 1) * tree.closeness
    # A score that hardly moves has small drops, which the penalties must not drown.
    scale = min(game.whole, 2 * float(np.ptp(np.append(sampled, game.whole)))) or game.whole
    confirming = int(CONFIG.confirming_share * passes * (1 + len(fills)) / 4)
    refining = int(CONFIG.refining_share * passes)

    prior = tree.finest.totals(density) / density.sum()
    elimination, passes = Elimination(game, tree, prior, scale), passes - spent
    units = yield from elimination.run(passes - confirming - refining)
    if elimination.set_aside:
        passes -= elimination.set_aside
        # The prior has kept cells of the box among those few, though they did nothing.
        units.sort(key=lambda unit: unit.effect <= CONFIG.no_effect * scale)
    order = yield from refine(game, tree, units, passes - confirming - game.passes)
    searched = np.array(list(game.seen.values()))
    if np.ptp(np.append(searched, sampled)) == 0:
        return replace(screened, passes=screened.passes + game.passes)
    confirmation = Confirmation(game, fills, passes - game.passes)
    confidence = unmasked_outcomes(probe)[box].confidence(probe.targets[box].label)
    regions = yield from confirmation.run(
        tree, units, order, confidence, threshold_for(probe, confidence)
    )

    heat, before = render(tree, units, order), probe.passes
    if elimination.set_aside:
        heat = sharpened(heat, probe, box, CONFIG.sharpening_steps)
    is_noise = bool(screened.warnings) and not _follows_masks(game, tree)
    return replace(
        screened,
        heat=with_cues(heat, screened.context.stored_cues, game.whole),
        unit=UNIT,
        passes=screened.passes + game.passes + probe.passes - before,
        regions=regions,
        warnings=(NOISE,) if is_noise else (),
    )


def _follows_masks(game: MaskedScores, tree: CellTree) -> bool:
    """So few screening passes can miss what the search's own then show plainly.

    Unless the score ignores the masks, it goes with how much of the box is shown, or with the score
    of the mask before, which is much the same mask.
    """
    scores = np.array(list(game.seen.values()))
    shown = np.array(
        [np.frombuffer(mask, bool) @ (game.shares * tree.on_box) for mask in game.seen]
    )
    strongest = max(correlation(scores[1:], scores[:-1]), abs(correlation(scores, shown)))
    return bool(strongest * len(scores) ** 0.5 > CONFIG.evident_sigmas)


def refine(
    game: MaskedScores, tree: CellTree, units: list[CellGroup], passes: int
) -> Steps[list[int]]:
    """The finest cells in order: the top units' by what hiding each does, the rest by nearness."""
    by_nearness = np.argsort(-tree.finest.totals(tree.closeness) / tree.finest.areas, kind="stable")
    ordered = [by_nearness[unit.cells[by_nearness]].tolist() for unit in units]
    first = yield from most_damaging(game, list(chain(*ordered[: CONFIG.refined_cells])), passes)
    return list(dict.fromkeys(chain(first, *ordered)))


SEARCH = Method(
    attribute=attribute,
    revision=4,
    budget=250,
    grid=4,
    fill=FILL,
    least_budget=lambda cells: 10,
    total_passes=total_passes,
    cells=("grid", "superpixels"),
    interactions=True,
    searches=True,
    tells_labels_apart=True,
)
