"""A diagnosis's records boiled down to its summary and its table of errors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from itertools import product, takewhile

import numpy as np
import pyarrow as pa

from detexplain.data.dataset import ImageId
from detexplain.data_checks.study import data_results
from detexplain.evaluation.costs import ap50_costs
from detexplain.evaluation.errors import TYPES, Error, find_errors
from detexplain.evaluation.groups import GroupRecall
from detexplain.evaluation.misses import MISSES
from detexplain.evaluation.overview import overview_of
from detexplain.evaluation.scoreboard import Scoreboard, accuracy, overall
from detexplain.evaluation.slices import SIZES_IN, SLICES
from detexplain.evaluation.thresholds import BestThreshold, class_thresholds, threshold_curve
from detexplain.findings.finding import Finding, verdict_keys
from detexplain.io.archive import Json
from detexplain.io.files import slug
from detexplain.io.tables import record_batch
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.stats.bootstrap import Interval, wilson
from detexplain.studies.diagnose import advice, labels
from detexplain.studies.diagnose.case_wording import outcome
from detexplain.studies.diagnose.choice import random_order
from detexplain.studies.diagnose.findings import class_threshold_findings, diagnosis_findings
from detexplain.studies.diagnose.gains import measure_gains
from detexplain.studies.diagnose.group_causes import (
    GroupCause,
    group_causes,
    largest_groups,
    stored_answers,
)
from detexplain.studies.diagnose.payload import Case, DiagnosisPayload, miss_statuses
from detexplain.studies.diagnose.standing import TROUBLES, Standing
from detexplain.studies.diagnose.wording import overall_sentence

_CORNERS = ("x0", "y0", "x1", "y1")
BOX_COLUMNS = dict.fromkeys(("label", "true_label"), pa.string()) | dict.fromkeys(
    ("confidence", *_CORNERS, *(f"true_{corner}" for corner in _CORNERS)), pa.float64()
)
_SCHEMA = pa.schema(
    dict.fromkeys(("image", "file", "key", "type"), pa.string())
    | BOX_COLUMNS
    | {"fixed": pa.bool_(), "cause": pa.string()}
)
REVIEW_SCHEMA = pa.schema(
    {"rank": pa.int64(), "kind": pa.string(), "score": pa.float64()}
    | dict.fromkeys(("image", "file", "text"), pa.string())
    | BOX_COLUMNS
)


def summarize(
    manifest: Manifest, finished: Iterable[Record[DiagnosisPayload]]
) -> tuple[Json, pa.Table]:
    records, threshold = list(finished), manifest.threshold
    standing = Standing(records, manifest.model.labels, threshold, resamples=1000)
    board, resamples, errors = standing.board, standing.resamples, standing.errors
    images, groups, seed = board.images, standing.groups, manifest.settings.get("seed", 0)
    curve = threshold_curve(board, threshold, resamples)
    gains = measure_gains(manifest, records, curve.best)
    thresholds = (
        {} if manifest.model.is_classifier else class_thresholds(board, threshold, resamples)
    )
    pairs = list(zip(records, images, strict=True))
    by_image = {record.image: record for record in records}
    causes = _group_causes(manifest, standing, by_image)
    cases = [_case(r, key, case) for r in records for key, case in r.payload.cases.items()]
    cases.sort(key=_case_order)
    misses = Counter(s for pair in pairs for s in miss_statuses(*pair, threshold).values())
    suspicions = [s for record, image in pairs for s in labels.suspicions(image, record.file)]
    summary: Json = overview_of(board, threshold, resamples).as_json() | {
        "images": len(images),
        "passes": sum(record.passes for record in records),
        "enough_data": standing.enough_data,
        "ap_rules": "yolo val" if board.follows_yolo_val else "COCO",
        "false_alarms_per_image": len(standing.troubles["false-alarms"]) / max(len(images), 1),
        "sizes_in": SIZES_IN,
        "most_detections": max((len(image.detections) for image in images), default=0),
        "misses": {status: misses[status] for status in MISSES},
        "troubles": [
            {"kind": kind, "errors": len(members), "f1_cost": standing.cost(members)}
            for kind, members in standing.troubles.items()
        ],
        "slices": [{"name": n} | asdict(SLICES[n]) | asdict(g) for n, g in groups.slices.items()],
        "per_class": _per_class(board, groups.classes, threshold, thresholds),
        "threshold_curve": asdict(curve),
        "trials": list(map(asdict, gains)),
        "group_causes": list(map(asdict, causes)),
        "causes": _cause_shares(random_order(errors, seed), cases),
        "label_review": [suspicion.as_json() for suspicion in labels.ranked(suspicions)],
        **_error_counts(board, errors),
        "interventions": _interventions(cases),
        "classes": _by_class(cases),
        "cases": cases,
    }
    if manifest.model.is_classifier:
        summary["accuracy"] = (accuracy(images) or {}).get("accuracy")
    results = list(diagnosis_findings(manifest, records, standing, gains, curve.best, causes))
    if not any(
        result.kind in ("setting", "threshold") for result in results if isinstance(result, Finding)
    ):
        results += class_threshold_findings(thresholds, standing)
    verdict = verdict_keys([*results, *data_results(manifest, records, board)])
    on_errors = [finding for finding in verdict["findings"] if finding["kind"] in TROUBLES]
    first = [finding["text"] for finding in verdict["findings"][:1]]
    summary = {
        "advice": advice.advise(gains, curve.best),
        "headline": " ".join([*first, overall_sentence(summary, threshold)]),
        "training": [f"{finding['text']} {finding['action']}" for finding in on_errors],
    } | summary
    rows = record_batch((_row(error, by_image[error.image.id]) for error in errors), _SCHEMA)
    return verdict | summary, pa.Table.from_batches([rows])


def _group_causes(
    manifest: Manifest, standing: Standing, records: Mapping[ImageId, Record[DiagnosisPayload]]
) -> list[GroupCause]:
    """Of the last command that sought any."""
    for request in (request for request in reversed(manifest.requests) if request.get("explain")):
        seed, types, classes = (
            manifest.settings.get("seed", 0),
            request.get("types", ()),
            request.get("classes", ()),
        )
        return group_causes(
            largest_groups(standing, seed, types, classes), partial(stored_answers, records)
        )
    return []


def _per_class(
    board: Scoreboard,
    recalls: dict[str, GroupRecall],
    threshold: float,
    thresholds: Mapping[str, BestThreshold],
) -> list[Json]:
    """Those with most misses come first."""
    rows: list[Json] = []
    for label, recall in recalls.items():
        counts = board.precision_counts(threshold, board.called == label)
        by_iou = [float(curve.ap(board.as_is)[0]) for curve in board.curves.get(label, ())]
        figures = {
            "detections": int(counts[1].sum()),
            "precision": overall(counts),
            "ap": float(np.mean(by_iou)) if by_iou else None,
            "ap50": by_iou[0] if by_iou else None,
            "precision_by_recall": _precision_by_recall(board, label, recall.objects),
            "best_threshold": thresholds[label].threshold if label in thresholds else None,
        }
        rows.append({"label": label} | asdict(recall) | figures)
    return sorted(rows, key=lambda row: (row["found"] - row["objects"], row["label"]))


def _precision_by_recall(board: Scoreboard, label: str, objects: int) -> list[float]:
    """The best that any threshold gives at each recall from 0 to 1, in steps of 0.02."""
    right = np.cumsum(board.hit[board.shown(0) & (board.called == label)])
    best = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
    places = np.searchsorted(right, np.arange(51) * objects / 50)
    return np.append(best, 0)[places].round(3).tolist()


def _error_counts(board: Scoreboard, at_threshold: list[Error]) -> Json:
    def by_type(errors: Iterable[Error]) -> dict[str, int]:
        return dict.fromkeys(TYPES, 0) | Counter(error.kind for error in errors)

    every = [error for image in board.images for error in find_errors(image, with_ignored=True)]
    pairs = Counter(tuple(error.labels) for error in at_threshold if error.kind == "class")
    return {
        "errors": by_type(error for error in every if not error.ignored),
        "ignored_in_crowds": by_type(error for error in every if error.ignored),
        "errors_at_threshold": by_type(at_threshold),
        "ap50_cost": ap50_costs(board, every),
        "confusions": [
            {"truth": truth, "predicted": predicted, "count": count}
            for (predicted, truth), count in pairs.most_common()
        ],
    }


def _case_order(case: Json) -> tuple[int, float, str, str]:
    confidence = case["predicted"]["confidence"] if case["predicted"] else 0
    return TYPES.index(case["type"]), -confidence, str(case["image"]), case["key"]


def _case(record: Record[DiagnosisPayload], key: str, case: Case) -> Json:
    names = ["before", "after"] if case.remedy else ["before"] if case.cause else []
    stem = f"{slug(record.file)}-{record.sha256[:8]}-{slug(key)}"
    return (
        {"image": record.image, "file": record.file, "key": key}
        | case.model_dump(mode="json")
        | {
            "outcome": outcome(case),
            "in_sample": False,
            "pictures": {name: f"causes/{stem}-{name}.jpg" for name in names},
        }
    )


def _cause_shares(queues: dict[str, list[Error]], cases: list[Json]) -> list[Json]:
    """Of each type, only the explained errors at the head of its random order are a fair sample.

    Those cases are marked `in_sample`.
    """
    explained = {
        (case["image"], case["key"]): case
        for case in cases
        if case["cause"] and case["chosen"] not in ("class", "asked")
    }
    rows = []
    for kind, queue in queues.items():
        places = takewhile(explained.__contains__, ((e.image.id, e.key) for e in queue))
        sample = [explained[place] for place in places]
        for case in sample:
            case["in_sample"] = True
        for cause, count in Counter(case["cause"] for case in sample).most_common():
            share = wilson(count, len(sample))
            if len(sample) == len(queue):
                share = Interval(share.mean, share.mean, share.mean)
            rows.append(
                {"type": kind, "cause": cause, "count": count}
                | {"sample": len(sample), "errors": len(queue)}
                | {"share": share.mean, "low": share.low, "high": share.high}
            )
    return rows


def _row(error: Error, record: Record[DiagnosisPayload]) -> Json:
    predicted, truth, case = error.predicted, error.truth, record.payload.cases.get(error.key)
    return (
        {"image": str(record.image), "file": record.file, "key": error.key, "type": error.kind}
        | box_columns(vars(predicted) if predicted else None, truth._asdict() if truth else None)
        | {"fixed": case and case.intervention.fixed, "cause": case and case.cause}
    )


def box_columns(predicted: Json | None, truth: Json | None) -> Json:
    row: Json = {}
    if predicted:
        row |= {"label": predicted["label"], "confidence": predicted["confidence"]}
        row |= zip(_CORNERS, predicted["xyxy"], strict=True)
    if truth:
        row["true_label"] = truth["label"]
        row |= zip((f"true_{corner}" for corner in _CORNERS), truth["xyxy"], strict=True)
    return row


def _interventions(cases: list[Json]) -> list[Json]:
    rows = []
    for kind, goal in product(TYPES, ("fix", "remove")):
        checks = [case["intervention"] for case in cases if case["type"] == kind]
        if checks := [check for check in checks if check["goal"] == goal]:
            blamed = np.mean([check["fixed"] or check["removed"] for check in checks])
            random = np.mean(
                [check["random_successes"] / check["random_rounds"] for check in checks]
            )
            rows.append(
                {
                    "type": kind,
                    "goal": goal,
                    "cases": len(checks),
                    "blamed": float(blamed),
                    "random": float(random),
                }
            )
    return rows


def _by_class(cases: list[Json]) -> list[Json]:
    """Under the class that the model said, or for a missed box, the one that it should have."""
    groups = defaultdict(list)
    for case in cases:
        groups[(case["predicted"] or case["truth"])["label"]].append(case)
    rows = []
    for label, group in sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        outside = [case["outside"] for case in group if case["outside"] is not None]
        objects = Counter(blamed["label"] for case in group for blamed in case["objects"])
        mean = float(np.mean(outside)) if outside else None
        rows.append(
            {
                "label": label,
                "cases": len(group),
                "outside": mean,
                "objects": dict(objects.most_common()),
            }
        )
    return rows


def review_rows(summary: Json) -> list[Json]:
    return [
        dict.fromkeys(REVIEW_SCHEMA.names)
        | {"rank": rank, "image": str(suspicion["image"])}
        | {key: suspicion[key] for key in ("kind", "score", "file", "text")}
        | box_columns(suspicion["predicted"], suspicion["truth"])
        for rank, suspicion in enumerate(summary["label_review"], 1)
    ]
