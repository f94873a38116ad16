"""Reading the per-box results in results/."""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from detexplain.io.archive import Json

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"
Table = Sequence[Sequence[str]]  # with its header first


def read(*paths: Path) -> list[Json]:
    return [row for path in paths for row in csv.DictReader(path.read_text("utf-8").splitlines())]


def column(rows: list[Json], name: str) -> np.ndarray:
    return np.array([float(row[name] or "nan") for row in rows])


def share(rows: list[Json], test: Callable[[Json], bool]) -> str:
    count = sum(map(test, rows))
    return f"{count} ({count / len(rows):.0%})"
