"""Random designs over cells."""

import numpy as np


def latin_hypercube(
    passes: int, cells: int, rng: np.random.Generator, keep: float = 0.5
) -> np.ndarray:
    """A Latin hypercube cut at `keep`: (passes, cells) bits, each cell shown in that share.

    Only the side of the cut that a stratum lies on matters, so the bits are shuffled directly.
    """
    bits = np.zeros((passes, cells), bool)
    whole, part = divmod(passes * keep, 1)
    bits[: int(whole)] = True
    if part:
        bits[-1] = rng.random(cells) < part  # one stratum straddles the cut
    return rng.permuted(bits, axis=0, out=bits)
