"""Grouping images that show almost the same picture, such as the frames of one video.

Such images fail and succeed together, so every interval and test counts a group once.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy  # its submodules take a second, and load when first used

_TILES = 6  # tiles along each side of a fingerprint
_TILE = 6  # pixels along each side of a tile
_MARGIN = 0.08  # the share cropped from each edge, as unrelated photos share borders and padding
_FLAT = 0.25  # a tile that varies by fewer grey levels is blank, and matches no other tile
_ALIKE = 0.8  # the mean tile correlation from which two images are near-duplicates
_BLOCK = 1500  # each image is compared with at least this many on either side of it


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """Return a small grey thumbnail of the middle of an RGB image."""
    y, x = (int(_MARGIN * side) for side in pixels.shape[:2])
    step = max(min(pixels.shape[:2]) // 400, 1)  # a large photo need not be read whole
    middle = np.ascontiguousarray(pixels[y : -y or None : step, x : -x or None : step])
    grey = cv2.cvtColor(middle, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (_TILES * _TILE,) * 2, interpolation=cv2.INTER_AREA)


def near_duplicate_groups(fingerprints: Sequence[np.ndarray]) -> np.ndarray:
    """Return a group number for each image. Chains of near-duplicates share one number.

    Give the images in the order of their names. In a large dataset only those that lie near each
    other in that order are compared, which keeps the time linear.
    """
    count = len(fingerprints)
    firsts, seconds = [np.empty(0, int)], [np.empty(0, int)]
    for start in range(0, count, _BLOCK):
        vectors = _tile_vectors(np.array(fingerprints[start : start + 2 * _BLOCK]))
        first, second = np.nonzero(vectors[:_BLOCK] @ vectors.T >= _ALIKE)
        firsts.append(start + first)
        seconds.append(start + second)
    return linked_groups(count, np.concatenate(firsts), np.concatenate(seconds))


def linked_groups(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a group number for each of `count` items, given the pairs that are linked."""
    links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return np.asarray(scipy.sparse.csgraph.connected_components(links, directed=False)[1])


def _tile_vectors(fingerprints: np.ndarray) -> np.ndarray:
    """Return rows whose dot product is the mean correlation of two fingerprints' tiles."""
    tiles = fingerprints.reshape(-1, _TILES, _TILE, _TILES, _TILE).swapaxes(2, 3)
    tiles = tiles.reshape(len(fingerprints), _TILES**2, -1).astype(np.float32)
    tiles -= tiles.mean(axis=2, keepdims=True)
    spread = tiles.std(axis=2, keepdims=True)
    tiles *= (spread > _FLAT) / np.maximum(spread, _FLAT) / (_TILES * _TILE)
    return tiles.reshape(len(fingerprints), -1)
