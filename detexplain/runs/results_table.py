"""A run's results as one row for each box and method, in memory and as files."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from detexplain.core.boxes import area
from detexplain.io.archive import Json
from detexplain.io.files import atomic_write
from detexplain.runs.record import Record

SIZES = ("small", "medium", "large")
_SIZE_LIMITS = (32**2, 96**2)  # COCO's, in pixels of the original image
_SCHEMA = {
    **dict.fromkeys(("image", "file"), pa.string()),
    "box": pa.int32(),
    "label": pa.string(),
    **dict.fromkeys(("confidence", "x0", "y0", "x1", "y1"), pa.float64()),
    **dict.fromkeys(("size", "method"), pa.string()),
    **dict.fromkeys(("passes", "image_passes"), pa.int64()),
    "image_seconds": pa.float64(),
}


def box_schema(columns: Sequence[str]) -> pa.Schema:
    return pa.schema(_SCHEMA | dict.fromkeys(columns, pa.float64()))


def box_rows(record: Record) -> Iterator[Json]:
    """A metric is NaN where it is undefined, and absent where it wasn't measured."""
    for box, target in enumerate(record.targets):
        size = SIZES[np.searchsorted(_SIZE_LIMITS, area(np.array(target.xyxy)), "right")]
        for method, result in sorted(record.results.items()):
            known = (str(record.image), record.file, box, target.label, target.confidence)
            cost = (result.passes[box], result.total_passes, result.seconds)
            row = dict(zip(_SCHEMA, (*known, *target.xyxy, size, method, *cost), strict=True))
            yield row | {column: values[box] for column, values in result.metrics.items()}


def write_table(table: pa.Table, stem: Path) -> None:
    """As Parquet, which holds the values as they are, and as CSV that a spreadsheet can open."""
    with atomic_write(stem.with_suffix(".parquet")) as file:
        parquet.write_table(table, file)
    with atomic_write(stem.with_suffix(".csv")) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(table.column_names)
        for batch in table.to_batches(4096):
            writer.writerows(map(_cell, row.values()) for row in batch.to_pylist())
        text.detach()


def _cell(value: object) -> object:
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return value
