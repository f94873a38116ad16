"""Approximate nearest neighbours of binary descriptors, at a nearly constant cost per query.

This is an LSH forest (Bawa et al., 2005): each table sorts the descriptors by some of their bits,
and a query looks only at the descriptors next to its own sorted position. FLANN's buckets fill up
as the index grows, which would make a search of one split against another quadratic.
"""

from collections.abc import Sequence

import numpy as np

DESCRIPTOR_BYTES = 32
_TABLES = 12
_KEY_BITS = 32
_BESIDE = np.arange(-2, 2)  # the offsets from a query's sorted position that each table checks


class KeypointIndex:
    """An index of 256-bit descriptors, searched by Hamming distance."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        """Index one array of descriptors per image, numbered consecutively across the arrays."""
        every_bit = np.tile(np.arange(8 * DESCRIPTOR_BYTES), (_TABLES, 1))
        self._bits = np.random.default_rng(0).permuted(every_bit, axis=1)[:, :_KEY_BITS]
        self._words = np.concatenate(parts).view(np.uint64)
        self._keys = np.concatenate([self._keys_of(part) for part in parts], axis=1)
        self._order = np.empty(self._keys.shape, np.int32)
        for keys, order in zip(self._keys, self._order, strict=True):
            order[:] = np.argsort(keys, kind="stable")
            keys[:] = keys[order]

    def nearest(self, descriptors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of `count` neighbours of each descriptor, and their distances.

        If fewer distinct neighbours are found, the remaining entries get a distance of more bits
        than a descriptor has.
        """
        tables = zip(self._keys, self._order, self._keys_of(descriptors), strict=True)
        found = np.hstack(
            [
                order.take(np.searchsorted(keys, sought)[:, None] + _BESIDE, mode="clip")
                for keys, order, sought in tables
            ]
        )
        found.sort(axis=1)
        differing = self._words.take(found, axis=0) ^ descriptors.view(np.uint64)[:, None]
        distances = np.bitwise_count(differing).sum(axis=2, dtype=np.int16)
        distances[:, 1:][found[:, 1:] == found[:, :-1]] = 8 * DESCRIPTOR_BYTES + 1
        best = np.argsort(distances, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(found, best, 1), np.take_along_axis(distances, best, 1)

    def _keys_of(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the descriptors' sort keys, with shape (tables, descriptors)."""
        packed = np.packbits(np.unpackbits(descriptors, axis=1).take(self._bits, axis=1), axis=2)
        return packed.view(">u4")[..., 0].T.astype(np.uint32, order="C")
