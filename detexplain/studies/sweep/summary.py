"""A sweep's records boiled down to means, intervals and paired differences."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pyarrow as pa

from detexplain.core.boxes import SIZES
from detexplain.evaluation.scoreboard import accuracy, average_precision
from detexplain.io.archive import Json
from detexplain.io.tables import record_batch
from detexplain.metrics.curves import step_fractions
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.stats.bootstrap import mean_interval
from detexplain.stats.exact import ALPHA, holm, swap_p
from detexplain.studies.sweep.columns import COLUMNS, CONTROL
from detexplain.studies.sweep.methods import shown_names, stored_options
from detexplain.studies.sweep.payload import SweepPayload
from detexplain.studies.sweep.results_table import box_rows, box_schema

Columns = dict[str, np.ndarray]


def summarize(manifest: Manifest, records: Iterable[Record[SweepPayload]]) -> tuple[Json, pa.Table]:
    """The summary and the table of boxes. Records are read one at a time, and not kept."""
    metrics = [column for column in COLUMNS if column in manifest.metrics]
    schema, names, batches, scored = box_schema(metrics), shown_names(manifest.methods), [], []
    curves: dict[str, dict[str, np.ndarray]] = defaultdict(dict)  # sums over boxes
    for record in records:
        batches.append(record_batch(box_rows(record, names), schema))
        if record.truth is not None and record.detections is not None:
            scored.append(record.scored(manifest.model.labels))
        for key, result in record.payload.results.items():
            sums = curves[names[key]]
            for column, values in result.curves.items():
                sums[column] = sums.get(column, 0) + np.sum(values, axis=0)
    table = pa.Table.from_batches(batches, schema).combine_chunks()

    control = method_rows(table, CONTROL)
    methods, by_method = {}, {}
    for key, method in sorted(names.items(), key=lambda pair: pair[0] == CONTROL):
        rows = by_method[method] = method_rows(table, method)
        entry = asdict(stored_options(manifest.methods[key])) | _cost(rows)
        for column in metrics:
            entry[column] = _metric(rows, None if method == CONTROL else control, column)
            if column in curves[method]:
                entry[column]["curve"] = (curves[method][column] / entry[column]["boxes"]).tolist()
        methods[method] = entry
    measure = accuracy if manifest.model.is_classifier else average_precision
    summary = {
        "boxes": len(control["box"]),
        "detector": measure(scored),
        "metrics": metrics,
        "fractions": step_fractions(manifest.settings.get("steps")).tolist(),
        "methods": methods,
        "winners": _winners(by_method, metrics),
    }
    return summary, table


def _winners(rows: dict[str, Columns], metrics: list[str]) -> list[Json]:
    """For each faithfulness metric, the best method against its closest rival, paired by box."""
    winners: list[Json] = []
    for column in (metric for metric in metrics if metric not in ("pointing", "energy")):
        sign = -1 if column.startswith("deletion") else 1
        # Methods may cover different images, so their own means can't rank them.
        leads: dict[str, dict[str, float]] = defaultdict(dict)
        for ours, theirs in combinations(rows, 2):
            differences, _ = _differences(rows[ours], rows[theirs], column)
            if not np.isnan(differences).all():
                leads[ours][theirs] = sign * float(np.nanmean(differences))
                leads[theirs][ours] = -leads[ours][theirs]
        if not leads:
            continue
        best = max(leads, key=lambda name: min(leads[name].values()))
        second = min(leads[best], key=leads[best].__getitem__)
        lead = paired_difference(rows[best], rows[second], column)
        level = ALPHA / (len(leads) * len(metrics))
        p_value = _lead_p(*_differences(rows[best], rows[second], column), sign, level)
        # Any method could have come out best, and it must then beat every other.
        p_value = min(p_value * len(leads), 1) if leads[best][second] > 0 else 1
        winner = {"metric": column, "best": best, "second": second, "difference": lead}
        winners.append(winner | {"p_value": p_value})
    adjusted = holm([winner["p_value"] for winner in winners])
    return [
        winner | {"p_value": p_value, "beyond_chance": p_value <= ALPHA}
        for winner, p_value in zip(winners, adjusted, strict=True)
    ]


def _lead_p(differences: np.ndarray, images: np.ndarray, sign: int, level: float) -> float:
    groups = np.unique(images, return_inverse=True)[1]
    leads = sign * np.bincount(groups, np.nan_to_num(differences))
    return swap_p(
        lambda swapped: (1 - 2 * swapped) @ leads, leads != 0, two_sided=False, level=level
    )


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
    return mean_interval(*_differences(ours, theirs, column))


def _differences(ours: Columns, theirs: Columns, column: str) -> tuple[np.ndarray, np.ndarray]:
    """For each box that both cover, the difference and the image."""
    a, b = (rows["image"] + " " + rows["box"].astype(str) for rows in (ours, theirs))
    _, first, second = np.intersect1d(a, b, return_indices=True)
    return ours[column][first] - theirs[column][second], ours["image"][first]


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
