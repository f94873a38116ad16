"""A comparison's records boiled down to paired changes, each B's figure minus A's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict

import pyarrow as pa

from detexplain.evaluation.comparison import GroupChange, Judged, compare_boards
from detexplain.evaluation.paired import Change, Paired, share_change
from detexplain.evaluation.scoreboard import Scoreboard
from detexplain.evaluation.slices import SIZES_IN, SLICES
from detexplain.findings.finding import verdict_keys
from detexplain.io.archive import Json
from detexplain.io.tables import record_batch
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.studies.compare.findings import comparison_findings
from detexplain.studies.compare.payload import FALSE_ALARM, BoxChange, ComparePayload

KINDS = {
    "lost": "object lost",
    "gained": "object gained",
    "new": f"{FALSE_ALARM}, new",
    "gone": f"{FALSE_ALARM}, gone",
}
_CORNERS = ("x0", "y0", "x1", "y1")
_SCHEMA = pa.schema(
    dict.fromkeys(("image", "file", "change", "label"), pa.string())
    | dict.fromkeys(("confidence_a", "confidence_b", *_CORNERS), pa.float64())
    | {"marginal": pa.bool_()}
)


def summarize(
    manifest: Manifest, finished: Iterable[Record[ComparePayload]]
) -> tuple[Json, pa.Table]:
    records, labels = list(finished), manifest.model.labels
    thresholds = manifest.settings["threshold_a"], manifest.threshold
    first, second = ([record.scored(labels, side) for record in records] for side in "AB")
    paired = Paired(first, second)
    slices = paired.boards[0].per_object([record.payload.slices for record in records])
    compared = compare_boards(paired, thresholds, slices)
    rows = [_row(record, change) for record in records for change in record.payload.changes]
    changes = [change for record in records for change in record.payload.changes]
    changed = Counter(change.name for change in changes)
    marginal = Counter(change.name for change in changes if change.marginal)
    per_class = [
        {"label": label} | _group(*group) | _class_figures(paired, thresholds, label)
        for label, group in compared.classes.items()
    ]
    summary: Json = {
        "models": manifest.details["names"],
        "differences": manifest.details.get("differences"),
        "classifiers": manifest.model.is_classifier,
        "objects": len(slices),
        "passes": sum(record.passes for record in records),
        "sizes_in": SIZES_IN,
        **_figure("ap50", compared.ap50.figure),
        **_figure("ap", paired.change(Scoreboard.ap)),
        **_figure("precision", compared.precision.figure),
        **_figure("recall", compared.recall.figure),
        "verdict": compared.ap50.verdict,
        "p_value": compared.ap50.p_value,
        "precision_verdict": compared.precision.verdict,
        "recall_verdict": compared.recall.verdict,
        "lost": changed[KINDS["lost"]],
        "gained": changed[KINDS["gained"]],
        "false_alarms_new": changed[KINDS["new"]],
        "false_alarms_gone": changed[KINDS["gone"]],
        "marginal": {kind: marginal[name] for kind, name in KINDS.items()},
        "changes": [
            {"change": name, "boxes": changed[name], "marginal": marginal[name]}
            for name in dict.fromkeys([*KINDS.values(), *sorted(changed)])
        ],
        "per_class": sorted(
            per_class, key=lambda row: (-row["lost"], -row["gained"], row["label"])
        ),
        "slices": [
            {"name": name, "property": SLICES[name].property} | _group(*group)
            for name, group in compared.slices.items()
        ],
    }
    if (
        summary["verdict"] in ("better", "worse")
        and (summary["ap_change"]["mean"] or 0) * (summary["ap50_change"]["mean"] or 0) < 0
    ):
        summary["verdict"] = "no clear change"  # AP50 and AP disagree
    table = pa.Table.from_batches([record_batch(rows, _SCHEMA)])
    return verdict_keys(comparison_findings(summary)) | summary, table


def _figure(name: str, figure: Change) -> Json:
    return {name: [figure.before, figure.after], f"{name}_change": asdict(figure.change)}


def _group(counts: GroupChange, recall: Judged) -> Json:
    verdict = {"verdict": recall.verdict, "p_value": recall.p_value}
    return asdict(counts) | _figure("recall", recall.figure) | verdict


def _class_figures(paired: Paired, thresholds: Iterable[float], label: str) -> Json:
    sides = zip(paired.boards, thresholds, strict=True)
    counts = (
        board.precision_counts(threshold, board.called == label) for board, threshold in sides
    )
    ap50 = paired.change(lambda board, weights: board.curves50[label].ap(weights))
    return _figure("ap50", ap50) | _figure("precision", share_change(paired.resamples, *counts))


def _row(record: Record[ComparePayload], change: BoxChange) -> Json:
    numbers = zip(
        ("confidence_a", "confidence_b", *_CORNERS),
        (*change.confidences, *change.xyxy),
        strict=True,
    )
    return dict(numbers) | {
        "image": str(record.image),
        "file": record.file,
        "change": change.kind,
        "label": change.label,
        "marginal": change.marginal,
    }
