"""A sweep's records boiled down to means, intervals and paired differences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from detexplain.data.dataset import TrueBox
from detexplain.io.archive import Json
from detexplain.metrics.curves import step_fractions
from detexplain.metrics.precision import accuracy, average_precision
from detexplain.runs.record import Record
from detexplain.runs.results_table import SIZES, box_rows, box_schema
from detexplain.runs.settings import COLUMNS, CONTROL
from detexplain.stats.bootstrap import mean_interval

FORMAT_VERSION = 1
Columns = dict[str, np.ndarray]


class Tally:
    """What every kind of run says about its images."""

    def __init__(self, manifest: Json) -> None:
        self.scored: list[tuple[tuple[TrueBox, ...], np.ndarray]] = []  # truth and detections
        self._manifest, self._images = manifest, 0
        self._failed: list[Json] = []
        self._notes: list[str] = []

    def count(self, records: Iterable[Record]) -> Iterator[Record]:
        """Passes on the records of the images that the model has run on."""
        for record in records:
            if record.error:
                self._failed.append(
                    {"image": record.image, "file": record.file, "error": record.error}
                )
            if record.detections is not None:
                self._images += 1
                self._notes += record.notes
                if record.truth is not None:
                    self.scored.append((record.truth, record.detections))
                yield record

    def summary(self) -> Json:
        return {
            "format": "detexplain summary",
            "version": FORMAT_VERSION,
            "kind": self._manifest["kind"],
            "model": self._manifest["model"]["name"],
            "settings": self._manifest["settings"],
            "images": self._images,
            "failed": self._failed,
            "notes": list(dict.fromkeys(self._notes)),
        }


def summarize(manifest: Json, records: Iterable[Record]) -> tuple[Json, pa.Table]:
    """The summary and the table of boxes. Records are read one at a time, and not kept."""
    metrics = [column for column in COLUMNS if column in manifest["metrics"]]
    schema, tally, batches = box_schema(metrics), Tally(manifest), []
    curves: dict[str, dict[str, np.ndarray]] = defaultdict(dict)  # sums over boxes
    for record in tally.count(records):
        batches.append(pa.RecordBatch.from_pylist(list(box_rows(record)), schema))
        for method, result in record.results.items():
            for column, values in result.curves.items():
                curves[method][column] = curves[method].get(column, 0) + np.sum(values, axis=0)
    table = pa.Table.from_batches(batches, schema).combine_chunks()

    control = method_rows(table, CONTROL)
    methods = {}
    for method in sorted(manifest["methods"], key=lambda method: method == CONTROL):
        rows = method_rows(table, method)
        entry = manifest["methods"][method] | _cost(rows)
        for column in metrics:
            entry[column] = _metric(rows, None if method == CONTROL else control, column)
            if column in curves[method]:
                entry[column]["curve"] = (curves[method][column] / entry[column]["boxes"]).tolist()
        methods[method] = entry
    measure = (
        accuracy if manifest["model"].get("class_term") == "probability" else average_precision
    )
    summary = tally.summary() | {
        "boxes": len(control["box"]),
        "detector": measure(tally.scored, manifest["model"]["labels"]),
        "metrics": metrics,
        "fractions": step_fractions(manifest["settings"]["steps"]).tolist(),
        "methods": methods,
    }
    return summary, table


def method_rows(table: pa.Table, method: str) -> Columns:
    rows = table.filter(pa.array(table["method"].to_numpy() == method, pa.bool_()))
    columns = {name: rows[name].to_numpy() for name in rows.column_names}
    # Nulls have become NaN, so note which were only unmeasured.
    nulls = {
        f"{name} unmeasured": rows[name].is_null().to_numpy() for name in COLUMNS if name in columns
    }
    return columns | nulls | {"image": columns["image"].astype(str)}


def paired_difference(ours: Columns, theirs: Columns, column: str) -> Json:
    """Ours minus theirs, on the boxes that both cover."""
    a, b = (rows["image"] + " " + rows["box"].astype(str) for rows in (ours, theirs))
    _, first, second = np.intersect1d(a, b, return_indices=True)
    return mean_interval(ours[column][first] - theirs[column][second], ours["image"][first])


def _cost(rows: Columns) -> Json:
    once = rows["box"] == 0  # an image's totals are repeated on each of its rows
    boxes, images = len(once), int(once.sum())
    passes, seconds = (
        int(rows["image_passes"][once].sum()),
        float(rows["image_seconds"][once].sum()),
    )
    return {
        "images": images,
        "boxes": boxes,
        "passes": float(rows["passes"].mean()) if boxes else None,
        "passes_per_image": passes / images if boxes else None,
        "passes_per_box": passes / boxes if boxes else None,
        "seconds_per_image": seconds / images if boxes else None,
    }


def _metric(rows: Columns, control: Columns | None, column: str) -> Json:
    values, images = rows[column], rows["image"]
    entry = mean_interval(values, images)
    entry["undefined"] = int((np.isnan(values) & ~rows[f"{column} unmeasured"]).sum())
    entry["minus_box_prior"] = control and paired_difference(rows, control, column)
    by_size = ((size, rows["size"] == size) for size in SIZES)
    entry["by_size"] = {size: mean_interval(values[of], images[of]) for size, of in by_size}
    return entry
