"""Building a sweep's table of results, with one row for each box and method."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from detexplain.core.boxes import area, size_name
from detexplain.io.archive import Json
from detexplain.runs.record import Record
from detexplain.studies.sweep.payload import SweepPayload

_SCHEMA = {
    **dict.fromkeys(("image", "file"), pa.string()),
    "box": pa.int32(),
    "label": pa.string(),
    **dict.fromkeys(("confidence", "x0", "y0", "x1", "y1"), pa.float64()),
    **dict.fromkeys(("size", "method"), pa.string()),
    **dict.fromkeys(("passes", "image_passes"), pa.int64()),
    "image_seconds": pa.float64(),
}


def size_of_box(xyxy: Sequence[float]) -> str:
    """Return "small", "medium" or "large" for a box in pixels of the original image."""
    return size_name(float(area(np.array(xyxy))) ** 0.5)


def box_schema(columns: Sequence[str]) -> pa.Schema:
    """Return the table's schema, with these metric columns after the fixed ones."""
    return pa.schema(_SCHEMA | dict.fromkeys(columns, pa.float64()))


def box_rows(record: Record[SweepPayload], names: dict[str, str]) -> Iterator[Json]:
    """Yield one image's rows. A metric is NaN where undefined, and absent where not measured."""
    for box, target in enumerate(record.payload.targets):
        size = size_of_box(target.xyxy)
        for method, result in sorted(record.payload.results.items()):
            known = (str(record.image), record.file, box, target.label, target.confidence)
            cost = (result.passes[box], result.total_passes, result.seconds)
            row = dict(
                zip(_SCHEMA, (*known, *target.xyxy, size, names[method], *cost), strict=True)
            )
            yield row | {column: values[box] for column, values in result.metrics.items()}
