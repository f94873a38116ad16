"""Defines an attribution method, and the options that a method receives along with its probe."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from detexplain.explanation.parts import Attribution
from detexplain.probe.probe import Probe

PRESET_BUDGETS = {"efficient": 764, "accurate": 1536}


@dataclass(frozen=True)
class Options:
    """Checked settings, with the method's defaults filled in."""

    method: str
    budget: int  # the number of passes, or their cap if `auto` is set
    grid: int
    cells: str  # "grid" or "superpixels"
    seed: int
    auto: bool = False
    keep: float = 0.5  # the share of HSIC's masks that show a cell.
    revision: int = 1  # the method's `Method.revision`
    only_fill: str | None = None  # the fill that the user named, to which a search is then limited

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@dataclass(frozen=True, kw_only=True)
class Method:
    """An attribution method, with its defaults and the features that it supports."""

    attribute: Callable[[Probe, Options], list[Attribution]]  # returns one result per target
    budget: int  # the default number of passes; 0 for a baseline, which ignores any budget
    grid: int | Callable[[int], int]  # the default grid, or a function from the budget to it
    revision: int = 1  # raised whenever the same seed would give another map
    least_budget: Callable[[int], int] = lambda cells: 2
    cells: tuple[str, ...] = ("grid",)  # the kinds of cells that it offers, the default first
    interactions: bool = False
    signed: bool = False  # whether it can answer "why A and not B"
    fill: str = "black"  # the default fill
    total_passes: Callable[[int, int], int] = lambda budget, boxes: budget
    # True for a search, which spends a fixed budget and confirms regions under every fill.
    searches: bool = False
    # Whether a box that is reported under two labels is scored by each label's own probability.
    # Published methods keep their cosine, which is the same for both.
    tells_labels_apart: bool = False
