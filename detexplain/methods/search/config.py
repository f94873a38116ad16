"""The search's constants, chosen on even COCO image ids with YOLO-Fastest."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """How the search divides its budget, and the thresholds that steer it."""

    further_box_share: float = 0.65  # the share of the budget that each further box adds
    screening_share: float = 0.1  # the share of the budget that screening takes
    further_screening_share: float = 0.015  # added to that share for each further box
    ranking_share: float = 0.77  # the most of the budget that one box gets after screening
    # The share of a box's passes for confirming regions. Any that are left over are not spent.
    confirming_share: float = 0.125
    refining_share: float = 0.03  # the share of a box's passes for ordering the finest cells
    survivors: int = 6  # when this many cells are left, all are split into quarters
    first_share: float = 0.4  # the share of the remaining passes that may measure new cells
    split_above: float = 0.15  # a coarse cell whose removal costs this share of the score is split
    # The top cells whose quarters are ordered too. Going finer would scatter pixels.
    refined_cells: int = 2
    # Penalties keep a chance gain in one pass from moving a cell far in the order. Both are shares
    # of the score.
    centre_penalty: float = 0.035  # for a central cell that covers a 25th of the box
    prior_penalty: float = 0.3  # for all cells together, divided as the screening map is
    centre_bias: float = 0.2  # in units of the mean cost, and just enough to settle near-ties
    # A gain from masking inside the box is ignored while the area that is still shown is over this
    # many times the box's.
    no_holes_above: float = 4
    gone_below: float = 0.05  # the detection is gone under this share of the unmasked score
    retried_cells: int = 4  # cells that are measured again at each step of the refinement
    evident_sigmas: float = 3.3  # the z-score from which the score evidently follows the masks
    largest_region: float = 0.75  # as a share of the image
    region_margin: float = 0.1  # the share of the threshold by which a region must clear it
    least_suppression: float = 0.03  # the gain in confidence that counts as suppression
    concentrated: float = 0.9  # the map is sharpened if a few cells hold this share of the effect
    no_effect: float = 0.001  # a drop of up to this share of the score counts as none
    sharpening_steps: int = 7
    cue_share: float = 0.22  # the share of a box's passes that the search for cues may take


CONFIG = SearchConfig()
