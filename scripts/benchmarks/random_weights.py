"""Seeded random weights in Darknet's format, for a cfg whose trained ones are not at hand."""

import struct
from pathlib import Path

import numpy as np

from detexplain.adapters.darknet.parse import parse_network
from detexplain.io.files import atomic_write

HEADER = struct.pack("<3iq", 0, 2, 5, 0)


def write_random_weights(cfg: Path, path: Path, gain: float = 1.0) -> Path:
    rng = np.random.default_rng(0)
    with atomic_write(path) as file:
        file.write(HEADER)
        for layer in parse_network(cfg).convolutions:
            parts = [rng.normal(0, 0.2, layer.filters)]
            if layer.normalized:
                ranges = ((0.8, 1.2), (-0.2, 0.2), (0.8, 1.2))  # scale, mean, variance
                parts += [rng.uniform(*limits, layer.filters) for limits in ranges]
            spread = gain * float(np.sqrt(12 / np.prod(layer.kernel_shape[1:])))
            parts.append((rng.random(layer.kernel_shape, "f") - 0.5) * spread)
            for part in parts:
                file.write(part.astype("<f4", copy=False).tobytes())
    return path
