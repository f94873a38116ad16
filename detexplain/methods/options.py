"""What a method is, and what it is given besides the probe."""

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
    budget: int  # with `auto`, the cap
    grid: int
    cells: str  # "grid" or "superpixels"
    seed: int
    auto: bool = False
    keep: float = 0.5  # the share of HSIC's masks that show a cell; pairs need one half
    revision: int = 1  # of the method

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@dataclass(frozen=True, kw_only=True)
class Method:
    attribute: Callable[[Probe, Options], list[Attribution]]  # one for each of the probe's targets
    budget: int  # 0 for a control, which ignores any budget
    grid: int | Callable[[int], int]  # or a function of the budget
    revision: int = 1  # raised whenever the same seed would give another map
    least_budget: Callable[[int], int] = lambda cells: 2
    cells: tuple[str, ...] = ("grid",)  # the kinds that it offers, its default first
    interactions: bool = False
    signed: bool = False  # whether it can answer "why A and not B"
    per_box: bool = False  # whether each box has passes of its own
