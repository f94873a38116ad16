"""Selecting the images and the label files that belong to one split."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data.account import OTHER_SPLIT, Account
from detexplain.data.folder import ImageFolder
from detexplain.data.locate import Export, own_split
from detexplain.data.splits import choose_split, path_split, usual_name
from detexplain.data.yolo_index import list_lines, listed_images

# A split's folders and list files. A path that was not found is kept as text.
Places = Sequence[Path | str]


def in_split(name: str, split: str | None) -> bool:
    """Return whether a relative path may belong to `split`: it is in no other split's folder."""
    return split is None or path_split(name.split("/")[:-1]) in (None, split)


def split_before_images(export: Export, asked: str | None) -> str | None:
    """Return the split whose images to look for when the user gives no image folder."""
    existing = [
        s for s, places in export.splits.items() if any(isinstance(p, Path) for p in places)
    ]
    return usual_name(asked) if asked else choose_split(existing or export.splits, None, Account())


def images_of_split(
    folder: ImageFolder,
    declared: Mapping[str, Places],
    asked: str | None,
    account: Account,
    *,
    is_default: bool = False,
) -> list[str]:
    """Choose a split and return the names of its images, counting the others as left out.

    Membership comes from the splits `declared` in the index file, or else from folder names. Only a
    split that has images in `folder` can be chosen. `is_default` says that `asked` is the caller's
    default and not the user's choice.
    """
    missing: dict[str, list[str]] = {split: [] for split in declared}
    members = {
        split: _members(folder, places, missing[split]) for split, places in declared.items()
    }
    if not any(members.values()):
        members = {}
        root_split = own_split(folder.root)
        for name in folder.files:
            if split := path_split(name.split("/")[:-1]) or root_split:
                members.setdefault(split, set()).add(name)
    split = choose_split((split for split, names in members.items() if names), asked, account)
    if split is None:
        return list(folder.files)
    existing = {
        name for name, places in declared.items() if any(isinstance(p, Path) for p in places)
    }
    account.other_splits = sorted({*account.other_splits, *existing} - {split})
    if split == "train" and (is_default or not asked):
        account.readings.append(
            "These are training images, on which a model does better than on new ones."
        )
    if "val" in declared.keys() - existing and split != "val" and not asked:
        account.readings.append(f"The val split, {declared['val'][0]}, is not there.")
    for line in missing.get(split, ()):
        account.leave_out("image", "that the split lists but the folder lacks", line)
    for name in (name for name in folder.files if name not in members[split]):
        elsewhere = split in declared or any(name in names for names in members.values())
        account.leave_out("image", OTHER_SPLIT if elsewhere else "in no split", name)
    return [name for name in folder.files if name in members[split]]


def _members(folder: ImageFolder, places: Places, missing: list[str]) -> set[str]:
    """Return the folder's images that `places` hold or list. Add unmatched lines to `missing`."""
    root = folder.root.resolve()
    members: set[str] = set()
    for place in (place for place in places if isinstance(place, Path)):
        if place.is_dir():
            place = place.resolve()
            if root.is_relative_to(place):
                members |= folder.files.keys()
            elif place.is_relative_to(root):
                prefix = place.relative_to(root).as_posix() + "/"
                members |= {name for name in folder.files if name.startswith(prefix)}
            continue
        for line, path in zip(list_lines(place), listed_images(place), strict=True):
            if isinstance(path, Path):
                path = path.parent.resolve() / path.name
                candidates = (
                    [path.relative_to(root).as_posix()] if path.is_relative_to(root) else []
                )
            else:  # VOC lists stems, and a moved dataset's list has stale folders
                candidates = folder.find(line)[1]
                candidates = [
                    n for n in candidates if in_split(n, path_split(line.split("/")[:-1]))
                ]
            if len(candidates) == 1 and candidates[0] in folder.files:
                members.add(candidates[0])
            else:
                missing.append(line)
    return members


def labels_of_split(
    files: list[Path], root: Path, names: Sequence[str], folder: ImageFolder, account: Account
) -> list[Path]:
    """Return the label files, except those in the folder of a split that has no chosen image."""
    root_split = own_split(folder.root)
    splits = {path_split(name.split("/")[:-1]) or root_split for name in names} | {account.split}
    if splits == {None}:
        return files
    kept = []
    for path in files:
        if path_split(path.parts[len(root.parts) : -1]) in (None, *splits):
            kept.append(path)
        else:
            account.leave_out("label file", OTHER_SPLIT, path)
    if files and not kept:
        raise InputError(
            f"{root} has no labels for the split {account.split}. Give another --split, or other "
            "--images."
        )
    return kept
