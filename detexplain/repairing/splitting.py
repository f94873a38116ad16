"""Splitting a dataset again, so that no scene lies in two splits and each class keeps its share.

A scene is a set of near-duplicates, the copies of one photo, or the frames of one video.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy  # its submodules take a second, and load when first used

from detexplain.data.account import counted
from detexplain.data.near_duplicates import linked_groups
from detexplain.data_checks.scenes import scene_groups, source_photo
from detexplain.data_checks.twins import TwinFinder
from detexplain.findings.finding import names_in_words
from detexplain.repairing.changes import DatasetChange, NotRepairable
from detexplain.repairing.source import DatasetPhoto, SourceData
from detexplain.system.progress import progress_bar

_TOLERANCE = 0.2  # by how much of its share a class may be over or under in a split
_AIM = 0.08  # and by how much it may be before any image is moved for its sake
_ONE_SCENE = 0.9  # a scene with this share of the images leaves nothing to validate on
_MOST_FREE = 1500  # scenes that may move merely for balance, which keeps the solver quick
_FREE_PER_CLASS = 30
_MOST_ROUNDS = 6
# A video's name, and then a frame's number: "yard_frame_0012", "IMG_3_mp4-0012".
_FRAME_NAME = re.compile(r"(?i)(.*?[^\W_].*?[\W_](?:frame|mp4|mov|avi|mkv))[\W_]*\d+(?:_jpg|_png)?")

Link = tuple[int, int]  # two photos of one scene


def split_again(source: SourceData, seed: int, progress: bool) -> DatasetChange:
    """Give each photo a split, moving as few as the classes' shares allow."""
    photos, splits = source.photos, source.splits
    paths = [photo.sample.path or Path() for photo in photos]
    with progress_bar("scenes", len(paths), "images", progress) as advance:
        links = [*_links(scene_groups(paths, advance).tolist()), *_links(map(_series, paths))]
    old = np.array([splits.index(photo.split) for photo in photos])
    names, counts = _class_counts(photos)
    # The search of a new audit may pair images that the search for scenes did not.
    for _ in range(_MOST_ROUNDS):
        scenes = linked_groups(len(photos), *np.array(links, int).reshape(-1, 2).T)
        new = _assign(scenes, old, counts, seed)
        _check_shares(names, counts, scenes, old, new)
        leaks = list(_leaks(paths, new))
        if not leaks:
            break
        links += leaks
    else:
        raise NotRepairable(
            "Every split that was tried has near-duplicates on both sides, so these images are too "
            "much alike. Record other objects and places for validation."
        )
    for photo, number in zip(photos, new.tolist(), strict=True):
        photo.split = splits[number]
    moved = [photo for photo in photos if photo.split != photo.old_split]
    sizes = names_in_words([f"{len(source.of_split(split)):,} in {split}" for split in splits])
    text = (
        f"Split {counted(len(photos), 'image')} again, as {counted(scenes.max() + 1, 'scene')} "
        f"that each stay together. That moves {len(moved):,}, and leaves {sizes}. Each class has "
        "its share of each split. A lower score on this split is a truer one."
    )
    return DatasetChange("split", text, len(moved), examples=moved)


def _series(path: Path) -> str:
    """Return the name of the video or the photo that a file was made from, as far as it shows."""
    if frame := _FRAME_NAME.fullmatch(source_photo(path.stem)):
        return frame[1]
    return source_photo(path.name) if ".rf." in path.name else str(path)


def _links(groups: Iterable[object]) -> Iterator[Link]:
    """Link each photo to the first one of its group."""
    firsts: dict[object, int] = {}
    return ((firsts.setdefault(group, index), index) for index, group in enumerate(groups))


def _leaks(paths: Sequence[Path], splits: np.ndarray) -> Iterator[Link]:
    """Yield each held-out photo that has a near-duplicate in training, as an audit finds them."""
    training = np.flatnonzero(splits == 0).tolist()
    for split in np.unique(splits[splits > 0]):
        held = np.flatnonzero(splits == split).tolist()
        search = TwinFinder([paths[i] for i in held]).search([paths[i] for i in training])
        yield from ((held[index], training[twin.other]) for index, twin in search.twins.items())


def _class_counts(photos: Sequence[DatasetPhoto]) -> tuple[list[str], np.ndarray]:
    """Return the class names, and a row for each photo: 1, its classes, and its boxes of each."""
    boxes = [Counter(box.label for box in photo.truth if not box.crowd) for photo in photos]
    names = sorted({name for its in boxes for name in its})
    counts = np.array([[its[name] for name in names] for its in boxes], np.int32)
    counts = counts.reshape(len(photos), len(names))
    return names, np.hstack([np.ones((len(photos), 1), np.int32), counts > 0, counts])


def _bounds(expected: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the most that may stand for an expected count, in whole numbers."""
    low = np.minimum(np.ceil((1 - tolerance) * expected - 1e-9), np.floor(expected))
    return low, np.maximum(np.floor((1 + tolerance) * expected + 1e-9), np.ceil(expected))


def _assign(scenes: np.ndarray, old: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Return each photo's split, from an integer programme over whole scenes.

    It minimises the photos that move, plus a far larger cost for each count that is out of bounds.
    """
    splits = old.max() + 1
    member = scipy.sparse.csr_array((np.ones(len(scenes)), (scenes, np.arange(len(scenes)))))
    totals, homes = member @ counts, member @ np.eye(splits)[old]
    chosen = homes.argmax(axis=1)
    free = _free_scenes(totals, homes, seed)
    fixed = np.delete(np.eye(splits)[chosen], free, axis=0).T @ np.delete(totals, free, axis=0)
    expected = np.outer(np.bincount(old) / len(old), counts.sum(axis=0)).ravel()
    # The variables are: whether each free scene is in each split, and then the slack of each count.
    in_split = scipy.sparse.kron(scipy.sparse.eye(splits), totals[free].T)
    slack = scipy.sparse.eye(len(expected))
    rows = scipy.sparse.bmat(
        [
            [in_split, slack, -slack, None, None],
            [in_split, None, None, slack, -slack],
            [scipy.sparse.hstack([scipy.sparse.eye(len(free))] * splits), None, None, None, None],
        ]
    )
    (low, high), (near_low, near_high) = _bounds(expected, _TOLERANCE), _bounds(expected, _AIM)
    once = np.ones(len(free))
    is_of_images = np.tile(np.arange(counts.shape[1]) <= counts.shape[1] // 2, splits)
    outside = np.where(is_of_images, 100.0 * len(old), 10)
    moves = (totals[free, :1] - homes[free]).T.ravel()
    solution = scipy.optimize.milp(
        np.concatenate([moves, outside, outside, np.full(2 * len(expected), 2.0)]),
        integrality=np.arange(rows.shape[1]) < len(moves),
        constraints=scipy.optimize.LinearConstraint(
            rows,
            np.concatenate([low - fixed.ravel(), near_low - fixed.ravel(), once]),
            np.concatenate([high - fixed.ravel(), near_high - fixed.ravel(), once]),
        ),
        # A limit of nodes, unlike one of time, gives the same split on every run.
        options={"mip_rel_gap": 0.1, "node_limit": 200},
    )
    if solution.x is not None:
        chosen[free] = solution.x[: len(moves)].reshape(splits, -1).argmax(axis=0)
    return np.asarray(chosen[scenes])


def _free_scenes(totals: np.ndarray, homes: np.ndarray, seed: int) -> np.ndarray:
    """Return the scenes that may move: those in several splits, and a sample of the others."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(totals))
    leaking = np.flatnonzero((homes > 0).sum(axis=1) > 1)
    of_each_class = [order[column[order] > 0][:_FREE_PER_CLASS] for column in totals.T]
    others = order[: max(_MOST_FREE, 4 * len(leaking))]
    return rng.permutation(np.unique(np.concatenate([leaking, others, *of_each_class])))


def _check_shares(
    names: Sequence[str], counts: np.ndarray, scenes: np.ndarray, old: np.ndarray, new: np.ndarray
) -> None:
    """Raise NotRepairable, with what to collect, unless each class has its share of a split."""
    largest = int(np.bincount(scenes).max())
    if largest >= _ONE_SCENE * len(scenes):
        some = "All" if largest == len(scenes) else f"{largest:,} of the"
        raise NotRepairable(
            f"{some} {len(scenes):,} images come from one video or scene, so no split of them can "
            "test a model. Record other objects and places for validation."
        )
    of_images = counts[:, : len(names) + 1]
    low, high = _bounds(np.outer(np.bincount(old) / len(old), of_images.sum(axis=0)), _TOLERANCE)
    got = np.eye(old.max() + 1)[new].T @ of_images
    is_off = ((got < low) | (got > high)).any(axis=0)
    if is_off.any():
        scene_counts = [len(np.unique(scenes[column > 0])) for column in of_images.T]
        columns = sorted((np.flatnonzero(is_off[1:]) + 1).tolist(), key=scene_counts.__getitem__)
        short = [f"{names[c - 1]} ({counted(scene_counts[c], 'scene')})" for c in columns]
        wanted = int(np.ceil(2 * len(old) / np.bincount(old).min()))
        raise NotRepairable(
            "No split keeps the scenes whole and gives each class its share, since too few videos "
            f"or scenes show {names_in_words(short) or 'these objects'}. Record other objects and "
            f"places, until each class is in about {wanted} scenes of like size."
        )
