"""Draws random masks over cells."""

import numpy as np


def latin_hypercube(
    passes: int, cells: int, rng: np.random.Generator, keep: float = 0.5
) -> np.ndarray:
    """Return (passes, cells) bits that show each cell in a share `keep` of the passes.

    This is a Latin hypercube that is thresholded at `keep`. Only the side of the threshold that a
    stratum lies on matters, so the bits are shuffled directly.
    """
    bits = np.zeros((passes, cells), bool)
    whole, part = divmod(passes * keep, 1)
    bits[: int(whole)] = True
    if part:
        bits[-1] = rng.random(cells) < part  # one stratum straddles the threshold
    return rng.permuted(bits, axis=0, out=bits)
