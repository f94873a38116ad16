"""Writing and parsing class names as one command-line argument, such as "cat,dog"."""

import csv
import io
import os
from collections.abc import Mapping, Sequence


def spell_names(names: str | os.PathLike[str] | Sequence[str] | Mapping[int, str]) -> str:
    """Return the value of --names that gives these names, or this file of names."""
    if isinstance(names, str | os.PathLike):
        return os.fspath(names)
    if isinstance(names, Mapping):
        names = [names.get(number, str(number)) for number in range(max(names, default=-1) + 1)]
    line = io.StringIO()
    # A lone name gets a comma after it, or it would be taken for a file.
    csv.writer(line, lineterminator="").writerow([*names, ""] if len(names) == 1 else names)
    return line.getvalue()


def parse_names(text: str) -> tuple[str, ...]:
    """Split a list of names at its commas. A name that holds a comma stands in double quotes."""
    return tuple(name for row in csv.reader([text], skipinitialspace=True) for name in row if name)
