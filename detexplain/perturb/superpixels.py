"""Divides a picture into cells that follow its edges."""

import numpy as np

from detexplain.core.partition import Partition, partition_of


def superpixels(picture: np.ndarray, most: int) -> Partition:
    """Return a partition into at most `most` SLIC superpixels (Achanta et al. 2012)."""
    from skimage.segmentation import slic  # slow to import

    asked = most
    while True:
        labels = slic(picture, n_segments=asked, compactness=20, sigma=1, start_label=0)
        # SLIC can return more than it was asked for, and budgets are checked against `most`.
        if labels.max() < most or asked == 1:
            return partition_of(labels)
        asked = int(asked * 0.9)
