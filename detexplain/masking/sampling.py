"""Random designs over cells."""

import numpy as np


def latin_hypercube(passes: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube cut at 1/2: (passes, cells) bits, each cell shown in half the passes.

    Only the side of 1/2 that a stratum lies on matters, so the bits are shuffled directly.
    """
    bits = np.zeros((passes, cells), bool)
    bits[: passes // 2] = True
    if passes % 2:
        bits[-1] = rng.random(cells) < 0.5  # the middle stratum straddles the cut
    return rng.permuted(bits, axis=0, out=bits)
