"""Grouping image files into scenes: copies of one photo, or the frames of one video."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.core.errors import InputError
from detexplain.data.near_duplicates import fingerprint, near_duplicate_groups
from detexplain.data_checks.twins import TwinFinder, compare_files
from detexplain.io.files import sha256
from detexplain.io.images import small_grey
from detexplain.system.progress import Advance, ignore
from detexplain.system.threads import usable_cores

_BATCH = 32  # pairs compared at once; later batches skip the pairs that are linked by then


def source_photo(name: str) -> str:
    """Return the name of the photo that a file was made from.

    Roboflow keeps a photo's name before ".rf." in each of its augmented copies.
    """
    return name.partition(".rf.")[0]


def equal_files(paths: Sequence[Path]) -> Iterator[list[int]]:
    """Yield the indices of each set of byte-identical files.

    A file is read only if another file has the same size.
    """
    by_size = defaultdict(list)
    by_content = defaultdict(list)
    for index, path in enumerate(paths):
        if path.is_file():
            by_size[path.stat().st_size].append(index)
    for indices in by_size.values():
        for index in indices if len(indices) > 1 else ():
            try:
                by_content[sha256(paths[index])].append(index)
            except OSError:  # the search for near-duplicates counts it as unreadable
                continue
    return (indices for indices in by_content.values() if len(indices) > 1)


def scene_groups(paths: Sequence[Path], advance: Advance = ignore) -> np.ndarray:
    """Return a group number for each file. Chains of near-duplicates share one number."""
    scenes = scipy.cluster.hierarchy.DisjointSet(range(len(paths)))
    for first, *others in (*equal_files(paths), *_thumbnail_groups(paths)):
        for other in others:
            scenes.merge(first, other)

    def unsettled() -> Iterator[tuple[int, int]]:
        """Yield each likely pair once, unless its files are already in the same scene."""
        seen = set()
        done = 0
        for first, second in TwinFinder(paths).likely_pairs():
            advance(first - done)
            done = first
            if not scenes.connected(first, second) and (second, first) not in seen:
                seen.add((first, second))
                yield first, second

    pairs = unsettled()
    with ThreadPoolExecutor(usable_cores()) as pool:
        while batch := list(islice(pairs, _BATCH)):
            matches = pool.map(lambda pair: compare_files(paths[pair[0]], paths[pair[1]]), batch)
            for pair, match in zip(batch, matches, strict=True):
                if match:
                    scenes.merge(*pair)
    return np.unique([scenes[index] for index in range(len(paths))], return_inverse=True)[1]


def _thumbnail_groups(paths: Sequence[Path]) -> list[list[int]]:
    """Group the files whose thumbnails agree. This also links frames that have few keypoints."""
    fingerprints = {}
    for index in sorted(range(len(paths)), key=lambda index: paths[index].name):
        try:
            fingerprints[index] = fingerprint(
                cv2.cvtColor(small_grey(paths[index], 256), cv2.COLOR_GRAY2RGB)
            )
        except InputError:
            continue
    members = defaultdict(list)
    for index, group in zip(
        fingerprints, near_duplicate_groups(list(fingerprints.values())), strict=True
    ):
        members[group].append(index)
    return list(members.values())
