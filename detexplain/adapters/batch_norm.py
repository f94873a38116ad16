"""Folds batch normalisation into the convolution that precedes it."""

import numpy as np


def fold_batch_norm(
    kernel: np.ndarray, scale: np.ndarray, bias: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and bias of one convolution that also applies its batch norm.

    The kernel has the shape (out, in, height, width).
    """
    gain = scale / np.sqrt(variance + np.float32(1e-5))
    return kernel * gain[:, None, None, None], bias - mean * gain
