"""Summarizing a sweep's records as means, intervals and paired differences."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa

from detexplain.core.boxes import SIZES
from detexplain.evaluation.scoreboard import accuracy, average_precision
from detexplain.io.tables import record_batch
from detexplain.metrics.curves import step_fractions
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.stats.bootstrap import BoxMean, agreeing, mean_interval
from detexplain.stats.exact import ALPHA, holm, swap_p
from detexplain.studies.sweep.columns import COLUMNS, CONTROL
from detexplain.studies.sweep.methods import shown_names, stored_options
from detexplain.studies.sweep.payload import SweepPayload
from detexplain.studies.sweep.results_table import box_rows, box_schema
from detexplain.studies.sweep.rows import (
    MethodCost,
    MethodResult,
    MetricResult,
    SweepSummary,
    Winner,
)

Columns = dict[str, np.ndarray]


def summarize(
    manifest: Manifest, records: Iterable[Record[SweepPayload]]
) -> tuple[SweepSummary, pa.Table]:
    """Return a sweep's summary and its table of boxes.

    Records are read one at a time and not kept, which bounds the memory that a large sweep takes.
    """
    metrics = [column for column in COLUMNS if column in manifest.metrics]
    schema = box_schema(metrics)
    names = shown_names(manifest.methods)
    batches, scored = [], []
    curves: dict[str, dict[str, np.ndarray]] = defaultdict(dict)  # sums over boxes
    passes = 0
    for record in records:
        passes += record.passes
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
        against = None if method == CONTROL else control
        results = {c: _metric(rows, against, c, curves[method].get(c)) for c in metrics}
        methods[method] = MethodResult(stored_options(manifest.methods[key]), _cost(rows), results)
    measure = accuracy if manifest.model.is_classifier else average_precision
    summary = SweepSummary(
        passes=passes,
        boxes=len(control["box"]),
        detector=measure(scored),
        metrics=metrics,
        fractions=step_fractions(manifest.settings.get("steps")).tolist(),
        methods=methods,
        winners=_winners(by_method, metrics),
    )
    return summary, table


def _winners(rows: dict[str, Columns], metrics: list[str]) -> list[Winner]:
    """Return each faithfulness metric's best method, tested against its closest rival.

    The test is paired by box, and corrected for the numbers of methods and metrics.
    """
    winners: list[Winner] = []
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
        # Any method could have come out best, so the p-value is corrected for their number. The
        # winner must also lead every other method.
        p_value = min(p_value * len(leads), 1) if leads[best][second] > 0 else 1
        winners.append(Winner(column, best, second, lead, p_value))
    judged = []
    for winner, p_value in zip(winners, holm([w.p_value for w in winners]), strict=True):
        ends = agreeing(winner.difference, p_value <= ALPHA)
        difference = replace(winner.difference, low=ends.low, high=ends.high)
        judged.append(
            replace(winner, difference=difference, p_value=p_value, beyond_chance=p_value <= ALPHA)
        )
    return judged


def _lead_p(differences: np.ndarray, images: np.ndarray, sign: int, level: float) -> float:
    """Return the one-sided p-value of a lead, from a test that flips the sign of whole images."""
    groups = np.unique(images, return_inverse=True)[1]
    leads = sign * np.bincount(groups, np.nan_to_num(differences))
    return swap_p(
        lambda swapped: (1 - 2 * swapped) @ leads, leads != 0, two_sided=False, level=level
    )


def method_rows(table: pa.Table, method: str) -> Columns:
    """Return one method's rows of the table, as an array for each column."""
    rows = table.filter(pa.array(table["method"].to_numpy() == method, pa.bool_()))
    columns = {name: rows[name].to_numpy() for name in rows.column_names}
    # NumPy turns nulls into NaN, so extra columns tell unmeasured values from undefined ones.
    nulls = {
        f"{name} unmeasured": rows[name].is_null().to_numpy() for name in COLUMNS if name in columns
    }
    return columns | nulls | {"image": columns["image"].astype(str)}


def paired_difference(ours: Columns, theirs: Columns, column: str) -> BoxMean:
    """Return the mean and interval of `ours` minus `theirs`, on the boxes that both cover."""
    return mean_interval(*_differences(ours, theirs, column))


def _differences(ours: Columns, theirs: Columns, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the difference on each box that both methods cover, and each such box's image."""
    a, b = (rows["image"] + " " + rows["box"].astype(str) for rows in (ours, theirs))
    _, first, second = np.intersect1d(a, b, return_indices=True)
    return ours[column][first] - theirs[column][second], ours["image"][first]


def _cost(rows: Columns) -> MethodCost:
    """Return one method's mean cost, from its rows of the table."""
    once = rows["box"] == 0  # an image's totals are repeated on each of its rows
    boxes, images = len(once), int(once.sum())
    passes = int(rows["image_passes"][once].sum())
    seconds = float(rows["image_seconds"][once].sum())
    if not boxes:
        return MethodCost(images, boxes, None, None, None, None)
    per_map = float(rows["passes"].mean())
    return MethodCost(images, boxes, per_map, passes / images, passes / boxes, seconds / images)


def _metric(
    rows: Columns, control: Columns | None, column: str, summed_curves: np.ndarray | None
) -> MetricResult:
    """Return one method's mean on one metric: overall, by box size and against the control."""
    values, images = rows[column], rows["image"]
    mean = mean_interval(values, images)
    by_size = ((size, rows["size"] == size) for size in SIZES)
    return MetricResult(
        **vars(mean),
        undefined=int((np.isnan(values) & ~rows[f"{column} unmeasured"]).sum()),
        minus_box_prior=paired_difference(rows, control, column) if control else None,
        by_size={size: mean_interval(values[mask], images[mask]) for size, mask in by_size},
        curve=None if summed_curves is None else (summed_curves / mean.boxes).tolist(),
    )
