"""What a method is given besides the probe."""

from dataclasses import dataclass

import numpy as np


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

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)
