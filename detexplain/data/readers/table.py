"""Reading CSV files with one row per box, or one row per image for a classifier's dataset."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data.account import Account
from detexplain.data.dataset import DifficultBox, Entry, TrueBox, whole_image
from detexplain.data.folder import is_image
from detexplain.data.formats import AS_CSV
from detexplain.data.readers.common import NO_CLASS, UNREADABLE, box_around, number, stated_size
from detexplain.data.splits import usual_name
from detexplain.io.files import like_typed, read_text

MAX_BYTES = 256 << 20
_TITLE_ROWS = 10  # the header is sought in this many rows, since titles may lie above it
# Column names, without their case and separators.
_FILE = (
    "file",
    "filename",
    "image",
    "path",
    "imagename",
    "imagepath",
    "filepath",
    "imageid",
    "img",
)
_LABEL = ("label", "class", "category", "classname", "labelname", "categoryname", "name")
_CORNERS = (
    "xmin ymin xmax ymax",
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "left top right bottom",
    "xtl ytl xbr ybr",
)
_CORNER_AND_SIZE = ("bboxx bboxy", "x y", "left top", "xmin ymin")
_CENTRE_AND_SIZE = ("cx cy", "xcenter ycenter", "centerx centery", "xcentre ycentre", "xc yc")
_SIZES = ("bboxwidth bboxheight", "bboxw bboxh", "w h", "width height")
# The columns of keras-retinanet's CSV, which has no header.
_RETINANET = ["file", "x1", "y1", "x2", "y2", "label"]
# The columns of AutoML's CSV, which has no header either, and gives two or all four corners.
_AUTOML = ["split", "file", "label", "xmin", "ymin", "", "", "xmax", "ymax", "", ""]
_AUTOML_SPLITS = ("training", "train", "validation", "validate", "test", "unassigned")
_SAMPLED_ROWS = 200
_PACKED = r"^[\[{(].*[:,]|(-?[\d.]+[\s,;|]+){3}-?[\d.]+"  # JSON, or four numbers in one cell
_TOOLS = {"annotationid": "Label Studio", "regionshapeattributes": "VGG Image Annotator"}
_THOUSANDS = r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"


def classified(name: str, label: str) -> Entry:
    """Return the entry of a classifier's image, whose one ground-truth box is the whole image."""
    return Entry(name, [whole_image((1, 1), label, crowd=False)], in_fractions=True)


def read(path: Path, account: Account) -> list[Entry]:
    """Return an entry for each image of a CSV file, detecting the columns from its header."""
    header, rows, delimiter = _read_table(path)
    columns, form = _box_columns(header)
    if not columns:
        _refuse_packed_cells(path, header, rows)
    file, label = (_column(path, header, names) for names in (_FILE, _LABEL))
    if not columns:
        return _classifier_entries(path, header, rows, file, label, account)
    account.format = f"CSV of boxes, with {', '.join(columns)} as {form}"
    places = [header.index(name) for name in columns]
    with_comma = [cells[i] for _, cells in rows for i in places if "," in "".join(cells[i : i + 1])]
    # In a comma-separated file, the comma in a quoted "1,250" separates thousands, unless another
    # number shows that commas are decimal marks.
    thousands = delimiter == "," and all(re.fullmatch(_THOUSANDS, cell) for cell in with_comma)
    if thousands and with_comma:
        account.readings.append(f"Commas in numbers, as in {with_comma[0]}, are read as thousands.")
    names = (
        _open_images_names(path, account) if _has_open_images_ids(rows, header.index(label)) else {}
    )
    entries: dict[str, Entry] = {}
    for line, cells in rows:
        row = dict(zip(header, cells + [""] * len(header), strict=False))
        where = f"{path}, line {line}"
        if not row[file] or any(cells[len(header) :]):
            account.leave_out(
                "box", UNREADABLE, f"{where}: expected {len(header)} cells, with a file"
            )
            continue
        entry = entries.setdefault(row[file], Entry(row[file]))
        sides = (
            ("imagewidth", "imageheight")
            if "imagewidth" in row or "width" in columns
            else ("width", "height")
        )
        entry.size = stated_size(*map(row.get, sides))
        entry.split = usual_name(row.get("split") or row.get("subset") or "") or None
        if not any(row[name] for name in columns):
            continue  # an image with no object
        crowd = (row.get("iscrowd") or row.get("isgroupof") or "").lower() in ("1", "true")
        difficult = row.get("difficult", "").lower() in ("1", "true") and not crowd
        try:
            values = [number(row[n].replace(",", "" if thousands else ".")) for n in columns]
        except ValueError:
            account.leave_out(
                "box", UNREADABLE, f"{where}: expected numbers, found {[row[n] for n in columns]}"
            )
            continue
        if row[label]:
            box = _box(values, form, names.get(row[label], row[label]), crowd or difficult)
            entry.boxes.append(DifficultBox(*box) if difficult else box)
        else:
            account.leave_out("box", NO_CLASS, where)
    if 0 < max((max(box.xyxy) for e in entries.values() for box in e.boxes), default=0) < 1.5:
        account.format += ", in fractions of the image"
        for entry in entries.values():
            entry.in_fractions = True
    return list(entries.values())


def _refuse_packed_cells(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> None:
    """Refuse a table that has no columns of boxes, and whose cells are no plain labels either."""
    by_column = [
        (name, [cells[place] for _, cells in rows[:_SAMPLED_ROWS] if cells[place : place + 1]])
        for place, name in enumerate(header)
        if name not in _FILE
    ]
    tool = next((name for sign, name in _TOOLS.items() if sign in header), None)
    has_label = not set(header).isdisjoint(_LABEL)
    for name, cells in by_column:
        may_hold_labels = tool or not has_label or name in _LABEL or "box" in name
        if may_hold_labels and any(re.search(_PACKED, cell) for cell in cells):
            if tool:
                raise InputError(
                    f"{path} is {tool}'s own CSV, which is not read. In {tool}, export the labels "
                    "as COCO."
                )
            raise InputError(
                f"{path} packs its boxes or labels into the cells of one column, {name}, which is "
                f"not read. {AS_CSV}"
            )
    flags = [name for name, cells in by_column if cells and set(cells) <= {"0", "1"}]
    if not has_label and len(flags) == len(by_column) > 1:
        raise InputError(
            f"{path} has a column of 0 and 1 for each class, which is not read. Give a CSV of file "
            "and label with one class for each image, or put the images in a folder for each class."
        )


def _has_open_images_ids(rows: list[tuple[int, list[str]]], place: int) -> bool:
    """Return whether the column at `place` holds Open Images class ids, such as /m/01g317."""
    return any(
        re.fullmatch(r"/[mg]/\w+", "".join(cells[place : place + 1])) for _, cells in rows[:9]
    )


def _open_images_names(path: Path, account: Account) -> dict[str, str]:
    """Return Open Images' class names by id, from a nearby file of descriptions if there is one."""
    above = like_typed(path.absolute().parent.parent, path)
    folders = path.parent, above, above / "metadata"
    files = (file for folder in folders for file in sorted(folder.glob("*class*.csv")))
    for file in (file for file in files if file.name != path.name):
        rows = _rows(file, read_text(file, "file of class names", MAX_BYTES), ",")
        if names := {cells[0]: cells[1] for _, cells in rows if len(cells) == 2}:
            account.readings.append(f"Class ids are named by {file}.")
            return names
    account.readings.append(
        "Its classes are Open Images' ids. To name them, put class-descriptions-boxable.csv "
        f"beside {path}."
    )
    return {}


def _box(values: list[float], form: str, label: str, crowd: bool) -> TrueBox:
    """Build a box from four numbers in the `form` that `_box_columns` detected."""
    x, y, third, fourth = values
    if form == "corners":
        return box_around([(x, y), (third, fourth)], label, crowd)
    if form == "centre and size":
        x, y = x - third / 2, y - fourth / 2
    return TrueBox((x, y, x + third, y + fourth), label, crowd)


def _read_table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]], str]:
    """Return a CSV file's normalised header, its rows with line numbers, and its delimiter."""
    text = read_text(path, "labels file", MAX_BYTES)
    # The comma is last so that it loses a tie, because decimal commas also appear on every line.
    delimiter = max(";\t|,", key=lambda mark: sum(mark in line for line in text[:4096].split("\n")))
    rows = [row for row in _rows(path, text, delimiter) if any(row[1])]
    for index, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        header = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
        if set(header) & set(_FILE) and sum(map(bool, header)) > 1:
            # Concatenated files repeat the header.
            body = [row for row in rows[index + 1 :] if row[1] != cells]
            return header, body, delimiter
        if len(cells) == 6 and is_image(cells[0]) and not cells[5].replace(".", "").isdecimal():
            return _RETINANET, rows[index:], delimiter
        if len(cells) >= 9 and cells[0].lower() in _AUTOML_SPLITS and is_image(cells[1]):
            return _AUTOML, rows[index:], delimiter
    raise InputError(
        f"{path} has no file column. Put a line above its first row that names each "
        "of its columns in their order: file, label, xmin, ymin, xmax and ymax, and any word for "
        "the others. A classifier's needs only file and label."
    )


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Fix that line.") from error


def _column(path: Path, header: list[str], names: tuple[str, ...]) -> str:
    """Return the first of `names` that is in the header, or raise InputError."""
    if column := next((name for name in names if name in header), None):
        return column
    raise InputError(
        f"{path} has no {names[0]} column. Give one of its columns that name, or add one."
    )


def _box_columns(header: list[str]) -> tuple[list[str], str]:
    """Return the four columns that hold a box and the name of their form, or ([], "")."""
    forms = {
        "corners": _CORNERS,
        "top-left corner and size": [f"{a} {b}" for a in _CORNER_AND_SIZE for b in _SIZES],
        "centre and size": [f"{a} {b}" for a in _CENTRE_AND_SIZE for b in _SIZES],
    }
    for form, choices in forms.items():
        for columns in map(str.split, choices):
            if set(columns) <= set(header):
                return columns, form
    return [], ""


def _classifier_entries(
    path: Path,
    header: list[str],
    rows: list[tuple[int, list[str]]],
    file: str,
    label: str,
    account: Account,
) -> list[Entry]:
    """Return the entries of a classifier's CSV file, which gives one class for each image."""
    box_like = [
        name for name in header if re.search(r"box|region|^[xy](min|max|\d|$)|^(min|max)[xy]", name)
    ]
    if box_like:
        raise InputError(
            f"{path} seems to hold boxes, in {', '.join(box_like)}, but not in a form that is "
            "known. Give them as four columns: xmin, ymin, xmax and ymax."
        )
    account.format = "CSV of classes, each for a whole image"
    entries: dict[str, Entry] = {}
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        if len(cells) != len(header) or not (row[file] and row[label]):
            fault = f"expected {len(header)} cells with a file and a label, found {cells}"
        else:
            labelled = classified(row[file], row[label])
            if entries.setdefault(row[file], labelled) == labelled:
                continue
            fault = f"{row[file]!r} already has another label"
        raise InputError(f"{path}, line {line}: {fault}. Fix that line.")
    return list(entries.values())
