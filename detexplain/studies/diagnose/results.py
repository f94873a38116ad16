"""A diagnosis's run folder, for reading."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa

from detexplain.io.archive import Json
from detexplain.io.tables import record_batch
from detexplain.metrics.precision import average_precision
from detexplain.report.sections import Section
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.diagnose import wording
from detexplain.studies.diagnose.cost import APAccumulator
from detexplain.studies.diagnose.errors import TYPES, type_errors
from detexplain.studies.diagnose.mistakes import Mistake, find_mistakes
from detexplain.studies.diagnose.page import write_diagnosis_page
from detexplain.studies.diagnose.payload import (
    DiagnosisPayload,
)

_CORNERS = ("x0", "y0", "x1", "y1")
_SCHEMA = pa.schema(
    dict.fromkeys(("image", "file", "key", "type", "label", "true_label"), pa.string())
    | dict.fromkeys(("confidence", *_CORNERS, *(f"true_{c}" for c in _CORNERS)), pa.float64())
    | {"fixed": pa.bool_()}
)


class Diagnosis(Run[DiagnosisPayload]):
    """`boxes` has a row for each error at the threshold, and `cases` has those explained."""

    payload = DiagnosisPayload

    @property
    def cases(self) -> list[Json]:
        """Each has its maps under its "key" in `explanations(case["image"])`."""
        return list(self.summary["cases"])

    def sections(self) -> list[Section]:
        return wording.sections(self.summary)

    def write_report(self) -> None:
        write_diagnosis_page(self)

    def summarize(self, records: Iterator[Record[DiagnosisPayload]]) -> tuple[Json, pa.Table]:
        labels, threshold = self.manifest.model.labels, self.manifest.threshold
        scored, accumulator = [], APAccumulator(labels)
        errors, crowded = Counter[str](), Counter[str]()
        mistakes: list[Mistake] = []
        batches, cases = [], list[Json]()
        for record in records:
            assert record.detections is not None
            truth, detections = record.truth or (), record.detections
            scored.append((truth, detections))
            own = {key: case.model_dump(mode="json") for key, case in record.payload.cases.items()}
            outcomes = type_errors(truth, detections, labels)
            accumulator.add(truth, detections, outcomes)
            errors.update(one.kind for one in outcomes if one.is_error)
            crowded.update(one.kind for one in outcomes if one.in_crowd)
            found = find_mistakes(record, labels, threshold)
            mistakes += found
            rows = [_row(one, record.file, own.get(one.key)) for one in found]
            batches.append(record_batch(rows, _SCHEMA))
            where = {"image": record.image, "file": record.file}
            cases += [where | {"key": key} | case for key, case in own.items()]
        cases.sort(
            key=lambda c: (
                TYPES.index(c["type"]),
                -(c["predicted"] or {}).get("confidence", 0),
                str(c["image"]),
                c["key"],
            )
        )
        pairs = Counter(tuple(one.labels) for one in mistakes if one.kind == "class")
        seen = Counter(one.kind for one in mistakes)
        summary: Json = dict.fromkeys(("ap", "ap50"))
        summary |= average_precision(scored, labels) or {}
        summary |= {
            "errors": {kind: errors[kind] for kind in TYPES},
            "ignored_in_crowds": {kind: crowded[kind] for kind in TYPES},
            "errors_at_threshold": {kind: seen[kind] for kind in TYPES},
            "ap50_cost": accumulator.costs(),
            "confusions": [
                {"truth": b, "predicted": a, "count": n} for (a, b), n in pairs.most_common()
            ],
            "interventions": _interventions(cases),
            "classes": _by_class(cases),
            "cases": [case | {"outcome": wording.outcome(case)} for case in cases],
        }
        return summary, pa.Table.from_batches(batches, _SCHEMA).combine_chunks()


def _row(mistake: Mistake, file: str, case: Json | None) -> Json:
    row: Json = {
        "image": str(mistake.image),
        "file": file,
        "key": mistake.key,
        "type": mistake.kind,
    }
    if predicted := mistake.predicted:
        row |= {"label": predicted.label, "confidence": predicted.confidence}
        row |= zip(_CORNERS, predicted.xyxy, strict=True)
    if truth := mistake.truth:
        row |= {"true_label": truth.label} | {
            f"true_{c}": v for c, v in zip(_CORNERS, truth.xyxy, strict=True)
        }
    return row | {"fixed": case and case["intervention"]["fixed"]}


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
