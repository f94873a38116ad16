"""Classification datasets, whose one true box is the whole image."""

import csv
import io
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.data.dataset import Dataset, Sample, TrueBox
from detexplain.data.folder import ImageFolder
from detexplain.io.files import read_text
from detexplain.io.images import upright_size

MAX_BYTES = 256 << 20
_FILE_COLUMNS = ("file", "filename", "file_name", "image", "path")
_LABEL_COLUMNS = ("label", "class", "category")


def read_class_folders(folder: ImageFolder) -> Dataset:
    return Dataset(tuple(_sample(n, path, n.split("/")[0]) for n, path in folder.files.items()))


def read_label_table(path: Path, folder: ImageFolder) -> Dataset:
    """A CSV file whose header names a file column and a label column."""
    text = read_text(path, "labels file", MAX_BYTES).lstrip("\n")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    samples: dict[str, Sample] = {}
    try:
        header = [name.strip().lower() for name in next(reader, [])]
        file, label = (_column(path, header, names) for names in (_FILE_COLUMNS, _LABEL_COLUMNS))
        for row in ([cell.strip() for cell in row] for row in reader):
            if not any(row):
                continue
            if len(row) != len(header) or not (row[file] and row[label]):
                raise csv.Error(
                    f"expected {len(header)} cells with a file and a label, found {row}"
                )
            found = folder.find(row[file])
            name = found.relative_to(folder.root).as_posix() if found else row[file]
            sample = _sample(name, found, row[label])
            if samples.setdefault(name, sample) != sample:
                raise csv.Error(f"{name!r} already has another label")
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Fix that line.") from error
    return Dataset(tuple(samples.values()))


def _column(path: Path, header: list[str], names: tuple[str, ...]) -> int:
    for name in names:
        if name in header:
            return header.index(name)
    raise InputError(f"{path} has no {names[0]} column. Start it with the line: file,label")


def _sample(name: str, path: Path | None, label: str) -> Sample:
    size = upright_size(path) if path else None
    width, height = size or (1, 1)
    return Sample(
        name, name, path, size, (TrueBox((0.0, 0.0, width + 0.0, height + 0.0), label, False),)
    )
