"""Runs the search's stages: screen, test the context, eliminate, refine, confirm and render."""

from dataclasses import replace
from itertools import chain

import numpy as np

from detexplain.experiment.masks import threshold_for, unmasked_outcomes
from detexplain.explanation.parts import NOISE, SCORE_UNIT, Attribution, with_cues
from detexplain.methods import focus
from detexplain.methods.context import ContextTest
from detexplain.methods.options import Method, Options
from detexplain.methods.search.cells import CellTree, cell_tree
from detexplain.methods.search.config import CONFIG
from detexplain.methods.search.heat import render, sharpened
from detexplain.methods.search.lockstep import Lockstep, MaskedScores, Steps
from detexplain.methods.search.ordering import CellGroup, Elimination, most_damaging
from detexplain.methods.search.regions import Confirmation
from detexplain.perturb.fills import MAP_FILLS
from detexplain.probe.probe import Probe
from detexplain.stats.correlation import correlation

FILL = "grey"


def total_passes(budget: int, boxes: int) -> int:
    """Return the most passes that a search of this many boxes spends."""
    return int(budget * (1 + CONFIG.further_box_share * (boxes - 1)))


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    """Screen all targets together, test each one's context, and run their searches side by side."""
    screenings = screen(probe, options)
    count = len(probe.targets)
    shared = screenings[0].passes
    passes = min((total_passes(options.budget, count) - shared) // count, options.budget - shared)
    trees = [cell_tree(probe.frame, xyxy, options) for xyxy in probe.boxes]
    fills = (options.only_fill,) if options.only_fill else MAP_FILLS
    searches = []
    for box, screened in enumerate(screenings):
        test = ContextTest(probe, box, options.only_fill or FILL, fills)
        before = probe.passes
        context = test.run(max(int(CONFIG.cue_share * passes), min(3, passes // 6)))
        spent = probe.passes - before
        screened = replace(screened, context=context, passes=screened.passes + spent)
        # Ranking the cells of a single box gets little more than each of several boxes would. The
        # rest of its budget is kept for cues.
        allowed = min(passes, int(CONFIG.ranking_share * options.budget) + spent)
        searches.append(_search(probe, box, trees[box], screened, fills, allowed, spent))
    return Lockstep(probe, [tree.finest for tree in trees]).run(searches)


def screen(probe: Probe, options: Options) -> list[Attribution]:
    """Return a rough `hsic-focus` map of each box, from one small set of shared passes."""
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
    """Rank one box's cells, confirm its regions and draw its map.

    The box may use `passes` passes, of which its context test has already used `spent`.
    """
    masked = MaskedScores(tree.finest, float(probe.unmasked.scores[box]))
    sampled = np.asarray(screened.sampling.scores)
    # The faint floor keeps an order where screening saw nothing, as when every mask erased the box.
    density = screened.heat + 1e-3 * (screened.heat.max() or 1) * tree.closeness
    # A score that hardly moves has small drops, which the penalties must not drown.
    scale = min(masked.whole, 2 * float(np.ptp(np.append(sampled, masked.whole)))) or masked.whole
    confirming = int(CONFIG.confirming_share * passes * (1 + len(fills)) / 4)
    refining = int(CONFIG.refining_share * passes)

    prior = tree.finest.totals(density) / density.sum()
    elimination = Elimination(masked, tree, prior, scale)
    passes -= spent
    units = yield from elimination.run(passes - confirming - refining)
    if elimination.set_aside:
        passes -= elimination.set_aside
        # A few cells hold the whole effect. The prior has ranked cells of the box among them that
        # did nothing, so those move to the back.
        units.sort(key=lambda unit: unit.effect <= CONFIG.no_effect * scale)
    order = yield from refine(masked, tree, units, passes - confirming - masked.passes)
    searched = np.array(list(masked.seen.values()))
    if np.ptp(np.append(searched, sampled)) == 0:
        return replace(screened, passes=screened.passes + masked.passes)
    confirmation = Confirmation(masked, fills, passes - masked.passes)
    confidence = unmasked_outcomes(probe)[box].confidence(probe.targets[box].label)
    regions = yield from confirmation.run(
        tree, units, order, confidence, threshold_for(probe, confidence)
    )

    heat = render(tree, units, order)
    before = probe.passes
    if elimination.set_aside:
        heat = sharpened(heat, probe, box, CONFIG.sharpening_steps)
    is_noise = bool(screened.warnings) and not _follows_masks(masked, tree)
    return replace(
        screened,
        heat=with_cues(heat, screened.context.stored_cues, masked.whole),
        unit=SCORE_UNIT,
        passes=screened.passes + masked.passes + probe.passes - before,
        regions=regions,
        warnings=(NOISE,) if is_noise else (),
    )


def _follows_masks(masked: MaskedScores, tree: CellTree) -> bool:
    """Return whether the scores of the search clearly depend on its masks.

    The few screening passes can miss a dependence that the search's own passes show plainly. A
    score that depends on the masks correlates with how much of the box is shown, or with the score
    of the previous mask, which is nearly the same mask.
    """
    scores = np.array(list(masked.seen.values()))
    shown = np.array(
        [np.frombuffer(mask, bool) @ (masked.shares * tree.on_box) for mask in masked.seen]
    )
    strongest = max(correlation(scores[1:], scores[:-1]), abs(correlation(scores, shown)))
    return bool(strongest * len(scores) ** 0.5 > CONFIG.evident_sigmas)


def refine(
    masked: MaskedScores, tree: CellTree, units: list[CellGroup], passes: int
) -> Steps[list[int]]:
    """Return the finest cells, most important first.

    The cells of the top groups are ordered by the measured effect of hiding each one. Within the
    other groups, cells are ordered by their closeness to the box's centre.
    """
    by_nearness = np.argsort(-tree.finest.totals(tree.closeness) / tree.finest.areas, kind="stable")
    ordered = [by_nearness[unit.cells[by_nearness]].tolist() for unit in units]
    first = yield from most_damaging(masked, list(chain(*ordered[: CONFIG.refined_cells])), passes)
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
