"""Writing tables as Parquet and CSV, so that a spreadsheet never runs users' text as a formula."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from detexplain.io.archive import Json
from detexplain.io.files import atomic_write, encodable


def record_batch(rows: Iterable[Json], schema: pa.Schema) -> pa.RecordBatch:
    """Convert rows to an Arrow batch, escaping any text that UTF-8 can't encode."""
    clean = [{k: encodable(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows]
    return pa.RecordBatch.from_pylist(clean, schema)


def write_table(table: pa.Table, stem: Path) -> None:
    """Write a table as Parquet, which keeps the values exactly, and as CSV for spreadsheets."""
    with atomic_write(stem.with_suffix(".parquet")) as file:
        parquet.write_table(table, file)
    write_csv(table, stem.with_suffix(".csv"))


def write_csv(table: pa.Table, path: Path) -> None:
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(table.column_names)
        for batch in table.to_batches(4096):
            writer.writerows(map(_cell, row.values()) for row in batch.to_pylist())
        text.detach()


def _cell(value: object) -> object:
    """Return a value for a CSV cell, with a quote before text that would run as a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return value
