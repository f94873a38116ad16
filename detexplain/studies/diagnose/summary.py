"""Summarizing a diagnosis's records into its summary and its table of errors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product, takewhile

import numpy as np
import pyarrow as pa

from detexplain.core.detections import Target
from detexplain.data.dataset import TrueBox
from detexplain.data.load import TYPED_BOXES
from detexplain.data_checks.study import current_facts, data_results
from detexplain.data_checks.thin_classes import photos_by_class
from detexplain.evaluation.costs import ap50_costs
from detexplain.evaluation.errors import TYPES, Error, find_errors
from detexplain.evaluation.groups import GroupRecall
from detexplain.evaluation.misses import MISSES
from detexplain.evaluation.overview import near_duplicate_note, overview_of
from detexplain.evaluation.scoreboard import Scoreboard, accuracy, overall
from detexplain.evaluation.slices import SIZES_IN, SLICES
from detexplain.evaluation.thresholds import BestThreshold, class_thresholds, threshold_curve
from detexplain.findings.finding import Finding, sorted_results
from detexplain.io.archive import Json
from detexplain.io.files import slug
from detexplain.io.tables import record_batch
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record, with_groups
from detexplain.stats.bootstrap import Interval, wilson
from detexplain.studies.diagnose import advice, labels
from detexplain.studies.diagnose.case_wording import outcome
from detexplain.studies.diagnose.choice import random_order
from detexplain.studies.diagnose.error_findings import RunEvidence
from detexplain.studies.diagnose.findings import class_threshold_findings, diagnosis_findings
from detexplain.studies.diagnose.gains import measure_gains
from detexplain.studies.diagnose.label_faults import BOXING_RULE, UNLABELLED
from detexplain.studies.diagnose.payload import (
    Case,
    DiagnosisPayload,
    Prediction,
    TrueObject,
    miss_statuses,
)
from detexplain.studies.diagnose.rows import (
    CauseShare,
    ClassBlame,
    ClassRow,
    Confusion,
    DiagnosisSummary,
    ExplainedError,
    MapChecks,
    SliceRow,
    Trouble,
)
from detexplain.studies.diagnose.standing import Standing, labelled_classes
from detexplain.studies.diagnose.stored_groups import stored_group_causes
from detexplain.studies.diagnose.wording import overall_sentence

_CORNERS = ("x0", "y0", "x1", "y1")
BOX_COLUMNS = dict.fromkeys(("label", "true_label"), pa.string()) | dict.fromkeys(
    ("confidence", *_CORNERS, *(f"true_{corner}" for corner in _CORNERS)), pa.float64()
)
_SCHEMA = pa.schema(
    dict.fromkeys(("image", "file", "key", "type"), pa.string())
    | BOX_COLUMNS
    | {"fixed": pa.bool_(), "cause": pa.string(), "trouble": pa.string()}
)


def summarize(
    manifest: Manifest, finished: Iterable[Record[DiagnosisPayload]]
) -> tuple[DiagnosisSummary, pa.Table]:
    """Return a diagnosis's summary, and a table with a row for each error at the threshold."""
    records = with_groups(finished)
    threshold, model = manifest.threshold, manifest.model
    standing = Standing(records, model.labels, threshold, None, 1000, labelled_classes(manifest))
    board, resamples, errors = standing.board, standing.resamples, standing.errors
    curve = threshold_curve(board, threshold, resamples)
    gains = measure_gains(manifest, records, curve.best)
    thresholds = {} if model.is_classifier else class_thresholds(board, threshold, resamples)
    causes = stored_group_causes(manifest, standing, records)
    known = RunEvidence(causes, gains, _photos(manifest, records))
    results = list(diagnosis_findings(manifest, records, standing, known, curve.best))
    if not any(isinstance(r, Finding) and r.kind in ("setting", "threshold") for r in results):
        results += class_threshold_findings(thresholds, standing)
    findings, checked = sorted_results([*results, *data_results(manifest, records, board)])
    queues = random_order(errors, manifest.settings.get("seed", 0))
    cases = [_case(r, key, case) for r in records for key, case in r.payload.cases.items()]
    cases.sort(key=_case_order)
    pairs = list(zip(records, board.images, strict=True))
    misses = Counter(s for pair in pairs for s in miss_statuses(*pair, threshold).values())
    all_errors = [
        error for image in board.images for error in find_errors(image, with_ignored=True)
    ]
    top_1 = accuracy(board.images) if model.is_classifier else None
    summary = DiagnosisSummary(
        findings=findings,
        checked=checked,
        passes=sum(record.passes for record in records),
        advice=advice.advise(gains, curve.best),
        headline="",
        training=[f"{f.text} {f.action}" for f in findings if f.kind in standing.troubles],
        overview=overview_of(board, threshold),
        is_classifier=model.is_classifier,
        accuracy=top_1["accuracy"] if top_1 else None,
        enough_data=standing.enough_data,
        ap_rules="yolo val" if board.follows_yolo_val else "COCO",
        false_alarms_per_image=len(standing.troubles["false-alarms"]) / max(len(records), 1),
        sizes_in=SIZES_IN,
        most_detections=max((len(image.detections) for image in board.images), default=0),
        misses={status: misses[status] for status in MISSES},
        troubles=[Trouble(kind, len(e), standing.cost(e)) for kind, e in standing.troubles.items()],
        label_faults=standing.label_faults,
        slices=[
            SliceRow(**vars(group), name=name, **vars(SLICES[name]))
            for name, group in standing.groups.slices.items()
        ],
        per_class=_per_class(board, standing.groups.classes, threshold, thresholds),
        threshold_curve=curve,
        trials=gains,
        group_causes=causes,
        causes=_cause_shares(queues, cases),
        label_review=_label_review(manifest, standing, records),
        errors=_by_type(error for error in all_errors if not error.ignored),
        ignored_in_crowds=_by_type(error for error in all_errors if error.ignored),
        errors_at_threshold=_by_type(errors),
        ap50_cost=ap50_costs(board, all_errors),
        confusions=[Confusion(*pair, count) for pair, count in standing.confusions],
        interventions=_interventions(cases),
        classes=_by_class(cases),
        cases=cases,
        scene_notes=near_duplicate_note(board),
    )
    first = [finding.text for finding in findings[:1]]
    headline = " ".join([*first, overall_sentence(summary, len(records), threshold)])
    by_image = {record.image: record for record in records}
    rows = (_row(e, by_image[e.image.id], standing.label_faults.trouble_of(e)) for e in errors)
    return replace(summary, headline=headline), pa.Table.from_batches([record_batch(rows, _SCHEMA)])


def _photos(manifest: Manifest, records: Sequence[Record[DiagnosisPayload]]) -> Mapping[str, int]:
    """Count each class's photos: in the training split if it was read, or else in the run."""
    facts = current_facts(manifest, records)
    in_training = facts.training_photos if facts else None
    return in_training or photos_by_class((record.file, record.truth) for record in records)


def _label_review(
    manifest: Manifest, standing: Standing, records: Sequence[Record[DiagnosisPayload]]
) -> list[labels.ReviewedLabel]:
    """Return the suspect labels, without those that a finding on the labels already covers."""
    if manifest.details.get("dataset", {}).get("format") == TYPED_BOXES:
        return []  # the user has just typed these boxes in, so they need no review
    covered = {
        (error.image.id, error.detection_index)
        for trouble in (UNLABELLED, BOXING_RULE)
        for error in standing.troubles.get(trouble, ())
    }
    suspicions = [
        suspicion
        for record, image in zip(records, standing.board.images, strict=True)
        for suspicion in labels.suspicions(image, record.file)
        if (suspicion.image, suspicion.detection) not in covered
        and (suspicion.truth or suspicion.predicted.label not in standing.label_faults.unlabelled)
    ]
    return [suspicion.reviewed() for suspicion in labels.ranked(suspicions)]


def _per_class(
    board: Scoreboard,
    recalls: dict[str, GroupRecall],
    threshold: float,
    thresholds: Mapping[str, BestThreshold],
) -> list[ClassRow]:
    """Return a row for each class, the classes with the most misses first."""
    rows = []
    for label, recall in recalls.items():
        counts = board.precision_counts(threshold, board.called == label)
        by_iou = [float(curve.ap(board.as_is)[0]) for curve in board.curves.get(label, ())]
        row = ClassRow(
            **vars(recall),
            label=label,
            detections=int(counts[1].sum()),
            precision=overall(counts),
            ap=float(np.mean(by_iou)) if by_iou else None,
            ap50=by_iou[0] if by_iou else None,
            precision_by_recall=_precision_by_recall(board, label, recall.objects),
            best_threshold=thresholds[label].threshold if label in thresholds else None,
        )
        rows.append(row)
    return sorted(rows, key=lambda row: (row.found - row.objects, row.label))


def _precision_by_recall(board: Scoreboard, label: str, objects: int) -> list[float]:
    """Return a class's interpolated precision at each recall from 0 to 1, in steps of 0.02."""
    right = np.cumsum(board.hit[board.shown(0) & (board.called == label)])
    best = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
    places = np.searchsorted(right, np.arange(51) * objects / 50)
    return np.append(best, 0)[places].round(3).tolist()


def _by_type(errors: Iterable[Error]) -> dict[str, int]:
    """Count the errors of each type, including the types that have none."""
    return dict.fromkeys(TYPES, 0) | Counter(error.kind for error in errors)


def _case_order(case: ExplainedError) -> tuple[int, float, str, str]:
    """Return a sort key that orders cases by type, and then by falling confidence."""
    confidence = case.predicted.confidence if case.predicted else 0
    return TYPES.index(case.type), -confidence, str(case.image), case.key


def _case(record: Record[DiagnosisPayload], key: str, case: Case) -> ExplainedError:
    """Return a stored case as the summary lists it."""
    names = ["before", "after"] if case.remedy else ["before"] if case.cause else []
    stem = f"{slug(record.file)}-{record.sha256[:8]}-{slug(key)}"
    return ExplainedError.model_construct(
        **dict(case),
        image=record.image,
        file=record.file,
        key=key,
        outcome=outcome(case),
        pictures={name: f"causes/{stem}-{name}.jpg" for name in names},
    )


def _cause_shares(queues: dict[str, list[Error]], cases: list[ExplainedError]) -> list[CauseShare]:
    """Count the causes in a random sample of each type, and mark its cases `in_sample`.

    Only the unbroken run of explained errors at the head of a type's random order is unbiased.
    """
    explained = {
        (c.image, c.key): c for c in cases if c.cause and c.chosen not in ("class", "asked")
    }
    rows = []
    for kind, queue in queues.items():
        places = takewhile(explained.__contains__, ((e.image.id, e.key) for e in queue))
        sample = [explained[place] for place in places]
        for case in sample:
            case.in_sample = True
        for cause, count in Counter(str(case.cause) for case in sample).most_common():
            share = wilson(count, len(sample))
            if len(sample) == len(queue):
                share = Interval(share.mean, share.mean, share.mean)
            counts = count, len(sample), len(queue)
            rows.append(CauseShare(kind, cause, *counts, share.mean, share.low, share.high))
    return rows


def _row(error: Error, record: Record[DiagnosisPayload], trouble: str) -> Json:
    """Return an error's row in the table of errors."""
    case = record.payload.cases.get(error.key)
    return (
        {"image": str(record.image), "file": record.file, "key": error.key, "type": error.kind}
        | box_columns(error.predicted, error.truth)
        | {"fixed": case and case.intervention.fixed, "cause": case and case.cause}
        | {"trouble": trouble}
    )


def box_columns(predicted: Target | Prediction | None, truth: TrueBox | TrueObject | None) -> Json:
    """Return the table columns of a predicted box and a true box, for whichever exist."""
    row: Json = {}
    if predicted:
        row |= {"label": predicted.label, "confidence": predicted.confidence}
        row |= zip(_CORNERS, predicted.xyxy, strict=True)
    if truth:
        row["true_label"] = truth.label
        row |= zip((f"true_{corner}" for corner in _CORNERS), truth.xyxy, strict=True)
    return row


def _interventions(cases: list[ExplainedError]) -> list[MapChecks]:
    """Summarize the map checks for each error type and goal."""
    rows = []
    for kind, goal in product(TYPES, ("fix", "remove")):
        checks = [c.intervention for c in cases if (c.type, c.intervention.goal) == (kind, goal)]
        if checks:
            blamed = np.mean([check.fixed or check.removed for check in checks])
            random = np.mean([check.random_successes / check.random_rounds for check in checks])
            rows.append(MapChecks(kind, goal, len(checks), float(blamed), float(random)))
    return rows


def _by_class(cases: list[ExplainedError]) -> list[ClassBlame]:
    """Group the cases by the class that the model said, or for a miss by the true class."""
    groups = defaultdict(list)
    for case in cases:
        if box := case.predicted or case.truth:
            groups[box.label].append(case)
    rows = []
    for label, group in sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        outside = [case.outside for case in group if case.outside is not None]
        objects = Counter(blamed.label for case in group for blamed in case.objects)
        mean = float(np.mean(outside)) if outside else None
        rows.append(ClassBlame(label, len(group), mean, dict(objects.most_common())))
    return rows
