"""Finding near-duplicates: images of one scene, even if cropped, rotated, mirrored or relit.

ORB keypoints vote for likely pairs. A pair counts only if the aligned images agree over much of
their area, so a shared watermark or padding does not make a near-duplicate.
"""

import heapq
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from detexplain.core.errors import InputError
from detexplain.core.frame import fit, size_of
from detexplain.data_checks.keypoint_index import DESCRIPTOR_BYTES, KeypointIndex
from detexplain.io.images import small_grey
from detexplain.system.progress import Advance, ignore
from detexplain.system.threads import usable_cores

_SIDE = 256  # images are compared with their longer side at this many pixels
_KEYPOINTS = 250  # keypoints per image for voting
_FINE_KEYPOINTS = 600  # keypoints per image for aligning a pair
_NEAR_BITS = 48  # two views of a keypoint may differ in this many of a descriptor's 256 bits
_NEIGHBOURS = 4
_LEAST_VOTES = 3
_CANDIDATES = 3  # how many of each image's likeliest matches are aligned
_LEAST_INLIERS = 8
_TILE = 24
_AGREEING_TILES = 0.35  # the share of detailed tiles that must agree in a near-duplicate
_TILE_CORRELATION = 0.7
_COARSE_CORRELATION = 0.6
_CHUNK = 256  # images that are read ahead


@dataclass(frozen=True)
class Twin:
    """The near-duplicate that was found for an image."""

    other: int  # its index among the images that were searched
    agreement: float  # the share of detailed tiles that agree once the images are aligned
    in_place: bool  # whether the images align without any crop, rotation or mirroring


@dataclass(frozen=True)
class Search:
    """The near-duplicates that one search found, and the searched files that it could not read."""

    twins: dict[int, Twin]  # by the position of each indexed image that has a near-duplicate
    unreadable: list[Path]


class TwinFinder:
    """A keypoint index of one set of images, which finds their near-duplicates in another set.

    Index the smaller set. The larger set is streamed once, so time is linear in its size and memory
    is constant.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        described = list(_read_descriptors(paths, mirror=True))
        self.too_plain = [
            path
            for path, descriptors in zip(paths, described, strict=True)
            if descriptors is None or len(descriptors) < 2 * _LEAST_INLIERS
        ]
        parts = [
            _no_keypoints() if descriptors is None else descriptors for descriptors in described
        ]
        self._owners = np.repeat(np.arange(len(paths)), [len(part) for part in parts])
        self._index = KeypointIndex([_no_keypoints(), *parts])

    def search(self, others: Sequence[Path], advance: Advance = ignore) -> Search:
        """Find the best near-duplicate among `others` for each indexed image."""
        best: list[list[tuple[float, int]]] = [[] for _ in self._paths]
        unreadable = []
        for number, descriptors in enumerate(_read_descriptors(others, mirror=False)):
            if descriptors is None:
                unreadable.append(others[number])
            elif len(descriptors) and len(self._owners) >= _NEIGHBOURS:
                for image, votes in self._votes(descriptors):
                    full = len(best[image]) == _CANDIDATES
                    (heapq.heappushpop if full else heapq.heappush)(best[image], (votes, -number))
            advance(1)

        def first_twin(image: int) -> Twin | None:
            """Return the first candidate, in order of votes, that is confirmed by alignment."""
            for _, number in sorted(best[image], reverse=True):
                if match := compare_files(self._paths[image], others[-number]):
                    return Twin(-number, *match)
            return None

        with ThreadPoolExecutor(usable_cores()) as pool:
            twins = enumerate(pool.map(first_twin, range(len(best))))
            return Search({image: twin for image, twin in twins if twin}, unreadable)

    def likely_pairs(self) -> Iterator[tuple[int, int]]:
        """Yield pairs of each indexed image and the few others that share most of its keypoints."""
        for image, descriptors in enumerate(_read_descriptors(self._paths, mirror=False)):
            if descriptors is not None and len(descriptors) and len(self._owners) >= _NEIGHBOURS:
                votes = sorted(self._votes(descriptors, but=image), key=lambda pair: -pair[1])
                yield from ((image, other) for other, _ in votes[:_CANDIDATES])

    def _votes(self, descriptors: np.ndarray, but: int = -1) -> Iterator[tuple[int, float]]:
        """Yield each indexed image that shares keypoints with `descriptors`, with its vote total.

        The image whose number is `but` is skipped.
        """
        neighbours, distances = self._index.nearest(descriptors, _NEIGHBOURS + (but >= 0))
        near = (distances <= _NEAR_BITS) & (self._owners[neighbours] != but)
        # A keypoint votes once for an image, however many of that image's keypoints resemble it.
        ballots = np.unique(
            np.column_stack([np.nonzero(near)[0], self._owners[neighbours[near]]]),
            axis=0,
        )
        keypoints, voted = ballots.T
        images, ballot_of, counts = np.unique(voted, return_inverse=True, return_counts=True)
        # A keypoint that many images share, as in a watermark, says little about any one of them.
        votes = np.bincount(ballot_of, np.bincount(keypoints)[keypoints] ** -3.0)
        enough = counts >= _LEAST_VOTES
        return zip(images[enough].tolist(), votes[enough].tolist(), strict=True)


def _no_keypoints() -> np.ndarray:
    return np.empty((0, DESCRIPTOR_BYTES), np.uint8)


def _read_descriptors(paths: Sequence[Path], *, mirror: bool) -> Iterator[np.ndarray | None]:
    """Yield each image's ORB descriptors, or None if the image can't be read.

    If `mirror` is true, the descriptors of the mirrored image are included.
    """

    def describe(path: Path) -> np.ndarray | None:
        try:
            grey = _normalised_grey(path)
        except InputError:
            return None
        views = (grey, cv2.flip(grey, 1)) if mirror else (grey,)
        return np.concatenate([_keypoints(view, _KEYPOINTS)[1] for view in views])

    with ThreadPoolExecutor(usable_cores()) as pool:
        for start in range(0, len(paths), _CHUNK):
            yield from pool.map(describe, paths[start : start + _CHUNK])


def _normalised_grey(path: Path) -> np.ndarray:
    """Read an image in grey, crop its padding, resize it, and equalise it to undo relighting."""
    grey = small_grey(path, _SIDE)
    rows, columns = (np.flatnonzero(grey.std(axis=axis) > 2) for axis in (1, 0))
    if min(len(rows), len(columns)) > _TILE:
        grey = grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    grey = cv2.resize(grey, fit(size_of(grey), (_SIDE, _SIDE)), interpolation=cv2.INTER_AREA)
    return cv2.equalizeHist(grey)


def _keypoints(grey: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and ORB descriptors of up to `most` keypoints."""
    if min(grey.shape) <= _TILE:
        return np.empty((0, 2), np.float32), _no_keypoints()
    orb = cv2.ORB.create(
        8 * most, nlevels=5, edgeThreshold=16, fastThreshold=10, scoreType=cv2.ORB_FAST_SCORE
    )
    keypoints, descriptors = orb.compute(grey, _spread_over_grid(orb.detect(grey), most))
    points = np.array([keypoint.pt for keypoint in keypoints], np.float32).reshape(-1, 2)
    return points, _no_keypoints() if descriptors is None else descriptors


def _spread_over_grid(keypoints: Sequence[cv2.KeyPoint], most: int) -> list[cv2.KeyPoint]:
    """Pick the strongest keypoints from each grid cell in turn, so text can't take them all."""
    if not keypoints:
        return []
    parts = np.asarray(cv2.KeyPoint.convert(keypoints)) // (_SIDE // 6) @ [1, 8]
    order = np.lexsort(([-keypoint.response for keypoint in keypoints], parts))
    ranks = np.arange(len(order)) - np.searchsorted(parts[order], parts[order])
    return [keypoints[index] for index in order[np.argsort(ranks, kind="stable")[:most]]]


def compare_files(path: Path, other_path: Path) -> tuple[float, bool] | None:
    """Return `Twin`'s agreement and in_place for two near-duplicates, or None for other pairs."""
    picture, other = _normalised_grey(path), _normalised_grey(other_path)
    other_points, other_descriptors = _keypoints(other, _FINE_KEYPOINTS)
    for view in (picture, cv2.flip(picture, 1)):
        points, descriptors = _keypoints(view, _FINE_KEYPOINTS)
        if not (len(points) and len(other_points)):
            continue
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(
            other_descriptors, descriptors
        )
        pairs = np.array(
            [(m.queryIdx, m.trainIdx) for m in matches if m.distance <= 1.25 * _NEAR_BITS], int
        ).reshape(-1, 2)
        for matrix in _alignments(other_points[pairs[:, 0]], points[pairs[:, 1]]):
            agreement = _agreement(view, other, matrix)
            if agreement >= _AGREEING_TILES:
                unmoved = np.abs((matrix - np.eye(2, 3)) * [_SIDE, _SIDE, 1]).max() < 3
                return agreement, bool(unmoved and view is picture)
    return None


def _alignments(source: np.ndarray, target: np.ndarray) -> Iterator[np.ndarray]:
    """Yield up to three RANSAC affine transforms, since the first may align only a watermark."""
    for _ in range(3):
        if len(source) < _LEAST_INLIERS:
            return
        matrix, inliers = cv2.estimateAffine2D(
            source, target, ransacReprojThreshold=2.5, maxIters=500
        )
        if matrix is None or inliers.sum() < _LEAST_INLIERS:
            return
        scales = np.linalg.svd(matrix[:, :2], compute_uv=False)
        if 0.35 < scales[1] <= scales[0] < 3:
            yield matrix
        source, target = source[inliers[:, 0] == 0], target[inliers[:, 0] == 0]


def _agreement(picture: np.ndarray, other: np.ndarray, matrix: np.ndarray) -> float:
    """Return the share of detailed tiles that correlate once `other` is warped onto `picture`.

    The result is 0 if the images overlap too little, differ at a coarse scale, or have too few
    tiles with detail.
    """
    size = size_of(picture)
    shared = cv2.warpAffine(np.ones_like(other), matrix, size) > 0
    aligned = cv2.warpAffine(other, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    if shared.mean() < 0.25:
        return 0.0
    coarse = [cv2.GaussianBlur(side.astype(np.float32), (0, 0), 5) for side in (picture, aligned)]
    if not _correlations(*(side[shared][None] for side in coarse))[0] >= _COARSE_CORRELATION:
        return 0.0

    def tiles(values: np.ndarray) -> np.ndarray:
        down, across = np.floor_divide(values.shape, _TILE)
        cut = values[: down * _TILE, : across * _TILE].reshape(down, _TILE, across, _TILE)
        return cut.swapaxes(1, 2).reshape(down * across, -1)

    ours, theirs = (
        tiles(cv2.GaussianBlur(side.astype(np.float32), (0, 0), 1.2) - blurred)
        for side, blurred in zip((picture, aligned), coarse, strict=True)
    )
    detailed = tiles(shared).all(axis=1) & (np.maximum(ours.std(axis=1), theirs.std(axis=1)) > 3)
    if detailed.sum() < _LEAST_INLIERS:
        return 0.0
    return float(np.mean(_correlations(ours[detailed], theirs[detailed]) >= _TILE_CORRELATION))


def _correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the Pearson correlation of each row of `a` with the same row of `b`."""
    a, b = (side - side.mean(axis=1, keepdims=True) for side in (a, b))
    return (a * b).sum(axis=1) / np.maximum(
        np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1), 1e-6
    )
