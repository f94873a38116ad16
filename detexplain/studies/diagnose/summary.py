"""A diagnosis's records boiled down to its summary and its table of errors."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product, takewhile

import numpy as np
import pyarrow as pa
import scipy  # its submodules take a second, and load when first used

from detexplain.io.archive import Json
from detexplain.io.files import slug
from detexplain.io.tables import record_batch
from detexplain.metrics.precision import class_average_precision, mean_over_classes
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.studies.diagnose import advice, labels
from detexplain.studies.diagnose.case_wording import outcome
from detexplain.studies.diagnose.cost import APAccumulator
from detexplain.studies.diagnose.errors import TYPES, type_errors
from detexplain.studies.diagnose.matching import matches_of
from detexplain.studies.diagnose.mistakes import Mistake, find_mistakes, random_order
from detexplain.studies.diagnose.overview import Overview, ScoredImage
from detexplain.studies.diagnose.payload import Case, DiagnosisPayload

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
    manifest: Manifest, records: Iterable[Record[DiagnosisPayload]]
) -> tuple[Json, pa.Table]:
    names, threshold = manifest.model.labels, manifest.threshold
    accumulator, errors, crowded = APAccumulator(names), Counter[str](), Counter[str]()
    mistakes, suspicions, cases = list[Mistake](), list[labels.Suspicion](), list[Json]()
    scored, images, batches = [], [], []
    for record in records:
        assert record.detections is not None
        truth, detections, payload = record.truth or (), record.detections, record.payload
        outcomes = type_errors(truth, detections, names)
        accumulator.add(truth, detections, outcomes)
        errors.update(one.kind for one in outcomes if one.is_error)
        crowded.update(one.kind for one in outcomes if one.in_crowd)
        scored.append((truth, detections))
        images.append(
            ScoredImage(truth, matches_of(detections, outcomes), payload.objects, payload.trials)
        )
        mistakes += (found := find_mistakes(record, names, threshold))
        suspicions += labels.suspicions(record.image, record.file, truth, detections, names)
        batches.append(
            record_batch(
                (_row(one, record.file, payload.cases.get(one.key)) for one in found), _SCHEMA
            )
        )
        cases += [_case(record, key, case) for key, case in payload.cases.items()]
    cases.sort(
        key=lambda c: (
            TYPES.index(c["type"]),
            -(c["predicted"] or {}).get("confidence", 0),
            str(c["image"]),
            c["key"],
        )
    )

    overview, precisions = (
        Overview(images, names, threshold),
        class_average_precision(scored, names),
    )
    pairs = Counter(tuple(one.labels) for one in mistakes if one.kind == "class")
    seen = Counter(one.kind for one in mistakes)
    summary: Json = (
        dict.fromkeys(("ap", "ap50")) | (mean_over_classes(precisions) or {}) | overview.totals()
    )
    summary |= {
        "most_detections": max((len(detections) for _, detections in scored), default=0),
        "misses": overview.misses(),
        "slices": overview.slices(),
        "per_class": overview.per_class(precisions),
        "threshold_curve": overview.threshold_curve(),
        "trials": advice.measure_trials(images, overview, manifest.details),
        "causes": _cause_shares(random_order(mistakes, manifest.settings.get("seed", 0)), cases),
        "label_review": [one.as_json() for one in labels.ranked(suspicions)],
        "errors": {kind: errors[kind] for kind in TYPES},
        "ignored_in_crowds": {kind: crowded[kind] for kind in TYPES},
        "errors_at_threshold": {kind: seen[kind] for kind in TYPES},
        "ap50_cost": accumulator.costs(),
        "confusions": [
            {"truth": b, "predicted": a, "count": n} for (a, b), n in pairs.most_common()
        ],
        "interventions": _interventions(cases),
        "classes": _by_class(cases),
        "cases": cases,
    }
    opening = {
        "advice": advice.advise(summary["trials"], summary["threshold_curve"]),
        "headline": advice.headline(summary, threshold),
        "training": advice.for_training(summary),
    }
    return opening | summary, pa.Table.from_batches(batches, _SCHEMA).combine_chunks()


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


def _cause_shares(queues: dict[str, list[Mistake]], cases: list[Json]) -> list[Json]:
    """Of each type, only the explained errors at the head of its random order are a fair sample.

    Those cases are marked `in_sample`.
    """
    by_place = {(case["image"], case["key"]): case for case in cases}
    causes = {place: case["cause"] for place, case in by_place.items()}
    rows = []
    for kind, queue in queues.items():
        sample = list(takewhile(bool, (causes.get((one.image, one.key)) for one in queue)))
        for one in queue[: len(sample)]:
            by_place[one.image, one.key]["in_sample"] = True
        for cause, count in Counter(sample).most_common():
            share = count / len(sample)
            low, high = scipy.stats.binomtest(count, len(sample)).proportion_ci(method="wilson")
            if len(sample) == len(queue):
                low = high = share
            rows.append(
                {
                    "type": kind,
                    "cause": cause,
                    "count": count,
                    "sample": len(sample),
                    "errors": len(queue),
                    "share": share,
                    "low": float(low),
                    "high": float(high),
                }
            )
    return rows


def _row(mistake: Mistake, file: str, case: Case | None) -> Json:
    predicted, truth = mistake.predicted, mistake.truth
    return (
        {"image": str(mistake.image), "file": file, "key": mistake.key, "type": mistake.kind}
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
    found = []
    for kind, goal in product(TYPES, ("fix", "remove")):
        checks = [case["intervention"] for case in cases if case["type"] == kind]
        if checks := [one for one in checks if one["goal"] == goal]:
            blamed = np.mean([one["fixed"] or one["removed"] for one in checks])
            random = np.mean([one["random_successes"] / one["random_rounds"] for one in checks])
            found.append(
                {
                    "type": kind,
                    "goal": goal,
                    "cases": len(checks),
                    "blamed": float(blamed),
                    "random": float(random),
                }
            )
    return found


def _by_class(cases: list[Json]) -> list[Json]:
    """Under the class that the model said, or for a missed box, the one that it should have."""
    groups = defaultdict(list)
    for case in cases:
        groups[(case["predicted"] or case["truth"])["label"]].append(case)
    found = []
    for label, own in sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        outside = [case["outside"] for case in own if case["outside"] is not None]
        objects = Counter(one["label"] for case in own for one in case["objects"])
        mean = float(np.mean(outside)) if outside else None
        found.append(
            {
                "label": label,
                "cases": len(own),
                "outside": mean,
                "objects": dict(objects.most_common()),
            }
        )
    return found


def review_rows(summary: Json) -> list[Json]:
    return [
        dict.fromkeys(REVIEW_SCHEMA.names)
        | {"rank": rank, "image": str(one["image"])}
        | {key: one[key] for key in ("kind", "score", "file", "text")}
        | box_columns(one["predicted"], one["truth"])
        for rank, one in enumerate(summary["label_review"], 1)
    ]
