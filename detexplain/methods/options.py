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
    only_fill: str | None = None  # for a search whose user named one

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
    fill: str = "black"  # unless the user names one
    total_passes: Callable[[int, int], int] = lambda budget, boxes: budget
    searches: bool = False  # it spends a fixed budget, and confirms regions under every fill
    # Whether a box that is reported under two labels is scored by each label's own probability.
    # Published methods keep their cosine, which is the same for both.
    tells_labels_apart: bool = False
