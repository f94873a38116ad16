"""Folding batch normalisation into the convolution before it."""

import numpy as np


def fold_batch_norm(
    kernel: np.ndarray, scale: np.ndarray, bias: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel (out, in, height, width) and bias of a convolution with its batch norm inside."""
    gain = scale / np.sqrt(variance + np.float32(1e-5))
    return kernel * gain[:, None, None, None], bias - mean * gain
