"""From whatever a tool exported to its format, its label files and its images."""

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

ONE_FILE = (formats.COCO, formats.CVAT, formats.TABLE)
_SUFFIXES = {formats.YOLO: ".txt", formats.VOC: ".xml", formats.LABELME: ".json"}
_IMAGE_FOLDERS = ("images", "JPEGImages", "Images", "img")
_LOOKED_AT = 50  # text files of a folder, to tell whether they are YOLO's


@dataclass
class Export:
    format: str
    root: Path  # of the label files
    files: list[Path]
    names: Path | None = None  # of a YOLO dataset
    # From an index: each split's folders and lists, or the text of any that is not there.
    splits: dict[str, list[Path | str]] = field(default_factory=dict)


def find_export(path: Path, images: Path | None, split: str | None, account: Account) -> Export:
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Check --annotations.")
    if path.is_dir():
        return _in_folder(path, images, split, account)
    kind = formats.kind_of(path)
    if kind is None:
        formats.refuse_if_named(path)
        if path.suffix.lower() != ".json":
            raise InputError(f"{path} is in no format that is read. Give {formats.READ}.")
        kind = formats.COCO  # whose reader says what is wrong with it
    if kind in (*ONE_FILE, formats.VOC, formats.LABELME):
        return Export(kind, path.parent, [path])
    if kind == formats.YOLO:
        return Export(kind, path.parent, [path], _names(path.parent, [], account))
    if kind == formats.LIST or "ImageSets" in path.absolute().parts[-3:]:
        root = path.parent if kind == formats.LIST else path.parent / ".." / ".."
        export = _in_folder(root, images, None, account, lists_only=True)
        export.splits = {file_split(path.stem) or path.stem: [path]}
        return export
    export = Export(formats.YOLO, path.parent, [], path)
    if kind == formats.DARKNET:
        stated = yolo_index.darknet_options(path).get("names", "")
        export.names = yolo_index.located(stated, [path.parent]) or _names(path.parent, [], account)
    if kind != formats.NAMES:
        export.splits = yolo_index.declared_splits(path)
    return export


def _in_folder(
    root: Path, images: Path | None, split: str | None, account: Account, lists_only: bool = False
) -> Export:
    """With `lists_only`, a list names the images, and YOLO's labels may lie near those."""
    files = [path for path in walk(root) if not (is_image(path.name) or path.name.startswith("."))]
    by_kind: dict[str | None, list[Path]] = defaultdict(list)
    texts = yolo_labels(files)
    for path in (
        *texts[:_LOOKED_AT],
        *(p for p in files if p.suffix.lower() in (".json", ".xml", ".csv", ".tsv", ".data")),
    ):
        by_kind[formats.kind_of(path)].append(path)
    order = (formats.YOLO, formats.COCO, formats.CVAT, formats.VOC, formats.LABELME, formats.TABLE)
    present = [kind for kind in order if by_kind[kind]]
    places = _places(root, texts)
    if len(present) > 1 and present[0] == formats.YOLO and not yolo_index.names_near(places):
        present.pop(0)
    if not present:
        for path in (*by_kind[None], *files[:_LOOKED_AT]):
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
        return Export(kind, root, [_one_file(root, by_kind[kind], images, split, account)])
    export = Export(kind, root, texts if kind == formats.YOLO else by_kind[kind])
    if kind != formats.YOLO:  # a damaged file is still one of its label files
        export.files += (path for path in by_kind[None] if path.suffix.lower() == _SUFFIXES[kind])
    else:
        export.names = _names(root, texts, account)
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
    named = path.suffix.lower() == ".txt" and folder_split(path.stem) is not None
    return named and formats.kind_of(path) != formats.YOLO


def yolo_labels(files: Iterable[Path]) -> list[Path]:
    """The text files that are not names, lists or notes."""
    files = [path for path in files if path.name.lower().endswith(".txt")]
    text_files = Counter(path.parent for path in files)

    def is_label(path: Path) -> bool:
        name = path.name.lower()
        if name.startswith((".", "readme", "license")) or "ImageSets" in path.parts:
            return False
        if name in yolo_index.NAMES_FILES or folder_split(path.stem):
            return formats.kind_of(path) not in (formats.NAMES, formats.LIST)
        return text_files[path.parent] > _LOOKED_AT or formats.kind_of(path) != formats.LIST

    return list(filter(is_label, files))


def _places(root: Path, labels: list[Path]) -> list[Path]:
    """Return the folders in which a names file may lie: the labels' own, and up to two above."""
    above = (like_typed(folder, root) for folder in root.absolute().parents[:2])
    return [root, *dict.fromkeys(path.parent for path in labels), *above]


def _names(root: Path, labels: list[Path], account: Account) -> Path:
    return yolo_index.choose_names(yolo_index.names_near(_places(root, labels)), account)


def own_split(path: Path) -> str | None:
    """Of a folder that is one split's, as images/val and valid/images are."""
    return path_split(path.absolute().parts[:-3:-1])


def _one_file(
    root: Path, files: list[Path], images: Path | None, split: str | None, account: Account
) -> Path:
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
    """Where the export says that they are, or else where its kind of tool puts them."""
    places = [place for place in export.splits.get(split or "", ()) if isinstance(place, Path)]
    named = [path for place in places for path in yolo_index.listed_images(place)]
    existing = [path for path in named if isinstance(path, Path)]
    if any(is_image(path.name) for path in existing):
        # With their neighbours, which the account then shows as another split's.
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
        if (folder := ImageFolder(place, walk(place))).files:
            return folder
    wanted = [place for place in export.splits.get(split or "", ()) if isinstance(place, str)]
    where = f"at {wanted[0]}, or anywhere in" if wanted else "in"
    raise InputError(f"Found no image {where} {root}. Give their folder with --images.")


def yolo_labels_near(images: ImageFolder, export: Export) -> tuple[Path, list[Path]]:
    """For a dataset that is given by its names file or its index."""
    for root in (yolo_index.mirrored(images.root, "images", "labels"), images.root, export.root):
        if files := yolo_labels(walk(root)):
            return root, files
    return export.root, []
