"""Finding the format, the label files and the images of a labelling tool's export."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data import formats, yolo_index
from detexplain.data.account import OTHER_SPLIT, Account, listed
from detexplain.data.folder import ImageFolder, files_in, is_image, walk
from detexplain.data.splits import choose_split, file_split, folder_split, path_split
from detexplain.io.files import like_typed

ONE_FILE = (formats.COCO, formats.CVAT, formats.TABLE)  # formats with one file for all images
_SUFFIXES = {formats.YOLO: ".txt", formats.VOC: ".xml", formats.LABELME: ".json"}
_IMAGE_FOLDERS = ("images", "JPEGImages", "Images", "img")
_SAMPLED_FILES = 50  # how many text files of a folder are read to detect YOLO labels


@dataclass
class Export:
    """The format of a dataset on disk, and the paths of the files that describe it."""

    format: str
    root: Path  # the folder that holds the label files
    files: list[Path]
    names: Path | None = None  # the file of class names, for a YOLO dataset
    # Each split's folders and list files, from an index file. A path that is not found stays as
    # text.
    splits: dict[str, list[Path | str]] = field(default_factory=dict)


def find_export(path: Path, images: Path | None, split: str | None, account: Account) -> Export:
    """Detect the dataset at `path`: a folder, or a label, names, list or index file."""
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Check --annotations.")
    if path.is_dir():
        return _export_in_folder(path, images, split, account)
    kind = formats.kind_of(path)
    if kind is None:
        formats.refuse_if_named(path)
        if path.suffix.lower() != ".json":
            raise InputError(f"{path} is in no format that is read. Give {formats.READ}.")
        kind = formats.COCO  # the COCO reader will say what is wrong with the file
    if kind in (*ONE_FILE, formats.VOC, formats.LABELME):
        return Export(kind, path.parent, [path])
    if kind == formats.YOLO:
        return Export(kind, path.parent, [path], _names_file(path.parent, [], account))
    if kind == formats.LIST or "ImageSets" in path.absolute().parts[-3:]:
        root = path.parent if kind == formats.LIST else path.parent / ".." / ".."
        export = _export_in_folder(root, images, None, account, lists_only=True)
        export.splits = {file_split(path.stem) or path.stem: [path]}
        return export
    export = Export(formats.YOLO, path.parent, [], path)
    if kind == formats.DARKNET:
        stated = yolo_index.darknet_options(path).get("names", "")
        export.names = yolo_index.located(stated, [path.parent]) or _names_file(
            path.parent, [], account
        )
    if kind != formats.NAMES:
        export.splits = yolo_index.declared_splits(path)
    return export


def _export_in_folder(
    root: Path, images: Path | None, split: str | None, account: Account, lists_only: bool = False
) -> Export:
    """Detect the format and the label files of the dataset in a folder.

    If `lists_only` is true, a list file names the images. The folder may then hold no labels,
    because YOLO's labels may lie near those images.
    """
    files = [path for path in walk(root) if not (is_image(path.name) or path.name.startswith("."))]
    by_kind: dict[str | None, list[Path]] = defaultdict(list)
    texts = yolo_labels(files)
    for path in (
        *texts[:_SAMPLED_FILES],
        *(p for p in files if p.suffix.lower() in (".json", ".xml", ".csv", ".tsv", ".data")),
    ):
        by_kind[formats.kind_of(path)].append(path)
    order = (formats.YOLO, formats.COCO, formats.CVAT, formats.VOC, formats.LABELME, formats.TABLE)
    present = [kind for kind in order if by_kind[kind]]
    places = _names_folders(root, texts)
    if len(present) > 1 and present[0] == formats.YOLO and not yolo_index.names_near(places):
        present.pop(0)
    if not present:
        for path in (*by_kind[None], *files[:_SAMPLED_FILES]):
            formats.refuse_if_named(path)
        if not (
            lists_only or texts or any(p.parent == root for p in yolo_index.names_near([root]))
        ):
            raise InputError(f"Found no labels in {root}. Give {formats.READ}.")
    kind, *others = present or [formats.YOLO]
    account.readings += (
        f"{root} also holds {other} labels, such as {by_kind[other][0].name}, which are not used."
        for other in others
        if other != formats.TABLE
    )
    if kind in ONE_FILE:
        return Export(kind, root, [_choose_label_file(root, by_kind[kind], images, split, account)])
    export = Export(kind, root, texts if kind == formats.YOLO else by_kind[kind])
    if kind != formats.YOLO:  # a damaged file still counts as one of the label files
        export.files += (path for path in by_kind[None] if path.suffix.lower() == _SUFFIXES[kind])
    else:
        export.names = _names_file(root, texts, account)
        indexes = [
            p
            for p in (export.names, *by_kind[formats.DARKNET])
            if p.parent.absolute() == root.absolute()
        ]
        for index in (p for p in indexes if formats.kind_of(p) != formats.NAMES):
            export.splits = export.splits or yolo_index.declared_splits(index)
    lists = (p for p in files if _is_list(p) and (p.parent == root or p.parent.name == "Main"))
    export.splits = export.splits or {folder_split(path.stem) or "": [path] for path in lists}
    return export


def _is_list(path: Path) -> bool:
    """Return whether a file is a split's list of images, such as val.txt."""
    named = path.suffix.lower() == ".txt" and folder_split(path.stem) is not None
    return named and formats.kind_of(path) != formats.YOLO


def yolo_labels(files: Iterable[Path]) -> list[Path]:
    """Return the text files that may be YOLO labels, without names files, lists and READMEs."""
    files = [path for path in files if path.name.lower().endswith(".txt")]
    text_files = Counter(path.parent for path in files)

    def is_label(path: Path) -> bool:
        name = path.name.lower()
        if name.startswith((".", "readme", "license")) or "ImageSets" in path.parts:
            return False
        if name in yolo_index.NAMES_FILES or folder_split(path.stem):
            return formats.kind_of(path) not in (formats.NAMES, formats.LIST)
        return text_files[path.parent] > _SAMPLED_FILES or formats.kind_of(path) != formats.LIST

    return list(filter(is_label, files))


def _names_folders(root: Path, labels: list[Path]) -> list[Path]:
    """Return the folders in which a names file may lie: the labels' own, and up to two above."""
    above = (like_typed(folder, root) for folder in root.absolute().parents[:2])
    return [root, *dict.fromkeys(path.parent for path in labels), *above]


def _names_file(root: Path, labels: list[Path], account: Account) -> Path:
    """Return the file of class names that belongs to the YOLO labels under `root`."""
    return yolo_index.choose_names(yolo_index.names_near(_names_folders(root, labels)), account)


def own_split(path: Path) -> str | None:
    """Return the split that a folder such as images/val or valid/images belongs to, or None."""
    return path_split(path.absolute().parts[:-3:-1])


def _choose_label_file(
    root: Path, files: list[Path], images: Path | None, split: str | None, account: Account
) -> Path:
    """Choose the split's one file of boxes among several COCO, CVAT or CSV files."""
    splits = {p: path_split(p.relative_to(root).parts[:-1]) or file_split(p.stem) for p in files}
    available = set(filter(None, splits.values()))
    if split is None and images and own_split(images) in available:
        split = own_split(images)
    chosen = choose_split(available, split, account) if available else None
    for path in (path for path in files if splits[path] != chosen):
        account.leave_out("label file", OTHER_SPLIT, path)
    files = [path for path in files if splits[path] == chosen]
    files = [path for path in files if "class-descriptions" not in path.name] or files
    # COCO and CVAT keep captions and keypoints beside the instances.
    boxes = [path for path in files if path.name.startswith("instances")] or files
    if len(boxes) > 1:
        raise InputError(
            f"{root} holds several label files: {listed([str(p) for p in boxes], 4)}. Give "
            "--annotations one of them."
        )
    for path in (path for path in files if path not in boxes):
        account.leave_out("label file", "of another task", path)
    return boxes[0]


def find_images(export: Export, split: str | None) -> ImageFolder:
    """Find a split's images where the index file says, or else in the conventional folders."""
    places = [place for place in export.splits.get(split or "", ()) if isinstance(place, Path)]
    named = [path for place in places for path in yolo_index.listed_images(place)]
    existing = [path for path in named if isinstance(path, Path)]
    if any(is_image(path.name) for path in existing):
        # Include the other files in those folders, so that the account can report them as belonging
        # to another split.
        folders = dict.fromkeys(path.parent for path in existing)
        return ImageFolder.of([path for folder in folders for path in files_in(folder)])
    root = export.root
    above = root.parent if root.name not in ("", "..") else root / ".."
    candidates = [
        *(root / name for name in _IMAGE_FOLDERS),
        root,
        yolo_index.mirrored(root, "labels", "images"),
    ]
    if root.absolute().name.lower() in ("annotations", "labels"):
        candidates += [*(above / name for name in _IMAGE_FOLDERS), above]
    for place in filter(Path.is_dir, candidates):
        folder = ImageFolder(place, walk(place))
        if folder.files:
            return folder
    wanted = [place for place in export.splits.get(split or "", ()) if isinstance(place, str)]
    where = f"at {wanted[0]}, or anywhere in" if wanted else "in"
    raise InputError(f"Found no image {where} {root}. Give their folder with --images.")


def yolo_labels_near(images: ImageFolder, export: Export) -> tuple[Path, list[Path]]:
    """Return the label folder and label files of a dataset given by its names or index file."""
    for root in (yolo_index.mirrored(images.root, "images", "labels"), images.root, export.root):
        if files := yolo_labels(walk(root)):
            return root, files
    return export.root, []
