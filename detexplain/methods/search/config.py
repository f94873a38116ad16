"""The search's constants, chosen on even COCO image ids with YOLO-Fastest."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    further_box_share: float = 0.65  # of the budget, that each box after the first adds
    screening_share: float = 0.1  # of the budget; and for each further box,
    further_screening_share: float = 0.015
    ranking_share: float = 0.77  # of the budget, at most, for one box after the screening
    confirming_share: float = 0.125  # of a box's own passes; what it leaves is not spent
    refining_share: float = 0.03
    survivors: int = 6  # coarse cells that are left when all are split
    first_share: float = 0.4  # of the passes left, that may go to measuring new cells
    split_above: float = 0.15  # a coarse cell whose removal costs this share of the score is split
    refined_cells: int = 2  # whose quarters are ordered too; any finer would scatter pixels
    # Penalties keep one pass's chance gain from moving a cell far. Both are shares of the score.
    centre_penalty: float = 0.035  # for a cell at the box's centre, of a 25th of its area
    prior_penalty: float = 0.3  # for all cells together, split as the screening's map is
    centre_bias: float = 0.2  # in mean costs: enough to settle near-ties
    no_holes_above: float = 4  # while the area still shown is over this many times the box's
    gone_below: float = 0.05  # of the unmasked score
    retried_cells: int = 4
    evident_sigmas: float = 3.3
    largest_region: float = 0.75  # of the image
    region_margin: float = 0.1  # of the threshold, by which a region must clear it
    least_suppression: float = 0.03  # in confidence
    concentrated: float = 0.9  # of the effect, that few cells must hold for it to be sharpened
    no_effect: float = 0.001  # of the score
    sharpening_steps: int = 7
    cue_share: float = 0.22  # of a box's passes, that the search for cues may take


CONFIG = SearchConfig()
