"""A diagnosis's page."""

import math
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np

from detexplain.io.archive import Json
from detexplain.report.commands import budget_flags, command_line
from detexplain.report.page import MAX_CARDS, Gallery, write_page
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.diagnose import case_wording as wording
from detexplain.studies.diagnose.payload import DiagnosisPayload

_MATRIX_CLASSES = 10


def write_diagnosis_page(run: Run[DiagnosisPayload]) -> Path:
    # Past the limit, every type keeps its most confident cases.
    ranked = [
        (rank, case)
        for _, own in groupby(run.summary["cases"], lambda c: c["type"])
        for rank, case in enumerate(own)
    ]
    kept = {id(case) for _, case in sorted(ranked, key=lambda pair: pair[0])[:MAX_CARDS]}
    cases = [case for case in run.summary["cases"] if id(case) in kept]
    gallery = Gallery(
        len(cases), math.ceil(1 + np.mean([len(case["maps"]) for case in cases] or [0]))
    )
    for case in cases:
        if record := run.folder.read(case["image"], maps=True):
            _add_case(gallery, run.manifest, record, case)
    title, matrix = f"Diagnosis of {run.summary['model']}", _matrix(run.summary["confusions"])
    return write_page(
        run.path, title, run.sections(), gallery, total=len(run.summary["cases"]), matrix=matrix
    )


def _add_case(
    gallery: Gallery, manifest: Manifest, record: Record[DiagnosisPayload], case: Json
) -> None:
    maps, predicted, truth = record.maps[case["key"]], case["predicted"], case["truth"]
    layers = [
        gallery.map(title, one, signed=True) for title, one in zip(case["maps"], maps, strict=True)
    ]
    if cells := case["intervention"]["cells"]:
        layers.append(
            gallery.region("region hidden", np.isin(np.asarray(maps[0].partition), cells))
        )
    settings, labels = manifest.settings, [box["label"] for box in (predicted, truth) if box]
    annotations = manifest.given.annotations
    typed = (
        []
        if annotations
        else [f"--truth={','.join(map(str, b.xyxy))}={b.label}" for b in record.truth or ()]
    )
    command = command_line(
        "diagnose",
        *manifest.given.model,
        *typed,
        *(f"--class-map={theirs}={ours}" for theirs, ours in settings["class_map"].items()),
        images=record.path or record.file,
        annotations=annotations,
        types=case["type"],
        classes=None if "," in labels[0] else labels[0],
        **{key: settings[key] for key in ("threshold", "seed", "grid", "fill")}
        | budget_flags(settings),
        explain=100,
        out=f"case-{Path(record.file).stem}",
    )
    gallery.add(
        maps[0],
        title=wording.title(record.payload.cases[case["key"]]),
        source=record.file,
        type=wording.TYPE_NAMES[case["type"]],
        labels=labels,
        pair=labels[::-1] if case["type"] == "class" else None,
        confidence=predicted and predicted["confidence"],
        predicted=predicted and predicted["xyxy"],
        truth=truth and truth["xyxy"],
        question=case["question"],
        layers=layers,
        outcome=case["outcome"],
        succeeded=bool(case["remedy"]),
        warnings=case["warnings"],
        command=command,
    )


def _matrix(confusions: list[Json]) -> Json | None:
    """The classes that are most often mistaken, against those that they are mistaken for."""
    if not confusions:
        return None
    counts = {(one["truth"], one["predicted"]): one["count"] for one in confusions}
    rows = Counter(truth for truth, _ in Counter(counts).elements())
    truths = [label for label, _ in rows.most_common(_MATRIX_CLASSES)]
    columns = Counter(said for truth, said in Counter(counts).elements() if truth in truths)
    called = [label for label, _ in columns.most_common(_MATRIX_CLASSES + 4)]
    cells = [[counts.get((truth, said), 0) for said in called] for truth in truths]
    return {"truths": truths, "called": called, "cells": cells, "most": max(counts.values())}
