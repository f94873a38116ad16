"""The report of a sweep or a diagnosis."""

import math
import shlex
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np

from detexplain.diagnosis import wording
from detexplain.diagnosis.results import Diagnosis
from detexplain.io.archive import Json
from detexplain.report.explanations import facts
from detexplain.report.images import address
from detexplain.report.page import MAX_CARDS, Gallery, write_page
from detexplain.runs.plots import PLOTS
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.runs.tables import column_title

_MATRIX_CLASSES = 10


def write_run_report(run: Run) -> Path:
    """After `run.write_summaries()`, whose plots it shows."""
    return _diagnosis(run) if isinstance(run, Diagnosis) else _sweep(run)


def _command(*words: object, **flags: object) -> str:
    pairs = (
        (f"--{flag.replace('_', '-')}", value) for flag, value in flags.items() if value is not None
    )
    return shlex.join(map(str, ["detexplain", *words, *(word for pair in pairs for word in pair)]))


def _budget_flags(options: Json) -> Json:
    return (
        {"budget": "auto", "cap": options["budget"]}
        if options.get("auto")
        else {"budget": options["budget"]}
    )


def _sweep(run: Run) -> Path:
    summary, settings = run.summary, run.summary["settings"]
    gallery = Gallery(summary["boxes"], len(summary["methods"]))
    for image in run.images:
        record = None if gallery.full else run.folder.read(image, maps=True)
        if record is None:
            break
        methods = [name for name in summary["methods"] if name in record.maps]
        for box, target in enumerate(record.targets[: MAX_CARDS - len(gallery.cards)]):
            layers = []
            for name in methods:
                one, options = record.maps[name][box], run.manifest["methods"][name]
                metrics = record.results[name].metrics.items()
                values = [
                    f"{column_title(c)} {v[box]:.2f}" for c, v in metrics if not math.isnan(v[box])
                ]
                command = _command(
                    "explain",
                    record.path or record.file,
                    *run.manifest["given"]["model"],
                    **{key: options[key] for key in ("method", "grid", "cells")}
                    | _budget_flags(options),
                    **{key: settings[key] for key in ("fill", "threshold", "top")},
                    seed=one.seed,
                    label=target.label if settings["classes"] else None,
                )
                lines = ["; ".join(values), *facts(one)]
                layers.append(
                    gallery.map(name, one)
                    | {"lines": lines, "warnings": one.warnings, "command": command}
                )
            gallery.add(
                record.maps[methods[0]][box],
                title=f"{target.label} {target.confidence:.2f}",
                source=record.file,
                labels=[target.label],
                confidence=target.confidence,
                predicted=target.xyxy,
                layers=layers,
            )
    descriptions = (
        "Mean Deletion and Insertion curves of each method",
        "Each metric against passes",
    )
    plots = [
        {"image": address((run.path / name).read_bytes(), "png"), "text": text}
        for name, text in zip(PLOTS, descriptions, strict=True)
        if (run.path / name).is_file()
    ]
    title = f"Sweep of {summary['model']}"
    return write_page(run.path, title, run.sections(), gallery, total=summary["boxes"], plots=plots)


def _diagnosis(run: Diagnosis) -> Path:
    # Past the limit, every type keeps its most confident cases.
    ranked = [
        (rank, case)
        for _, own in groupby(run.cases, lambda c: c["type"])
        for rank, case in enumerate(own)
    ]
    kept = {id(case) for _, case in sorted(ranked, key=lambda pair: pair[0])[:MAX_CARDS]}
    cases = [case for case in run.cases if id(case) in kept]
    gallery = Gallery(
        len(cases), math.ceil(1 + np.mean([len(case["maps"]) for case in cases] or [0]))
    )
    for case in cases:
        if record := run.folder.read(case["image"], maps=True):
            _add_case(gallery, run.manifest, record, case)
    title, matrix = f"Diagnosis of {run.summary['model']}", _matrix(run.summary["confusions"])
    return write_page(run.path, title, run.sections(), gallery, total=len(run.cases), matrix=matrix)


def _add_case(gallery: Gallery, manifest: Json, record: Record, case: Json) -> None:
    maps, predicted, truth = record.maps[case["key"]], case["predicted"], case["truth"]
    layers = [
        gallery.map(title, one, signed=True) for title, one in zip(case["maps"], maps, strict=True)
    ]
    if cells := case["intervention"]["cells"]:
        layers.append(
            gallery.region("region hidden", np.isin(np.asarray(maps[0].partition), cells))
        )
    settings, labels = manifest["settings"], [box["label"] for box in (predicted, truth) if box]
    annotations = manifest["given"]["annotations"]
    typed = (
        []
        if annotations
        else [f"--truth={','.join(map(str, b.xyxy))}={b.label}" for b in record.truth or ()]
    )
    command = _command(
        "diagnose",
        *manifest["given"]["model"],
        *typed,
        *(f"--class-map={theirs}={ours}" for theirs, ours in settings["class_map"].items()),
        images=record.path or record.file,
        annotations=annotations,
        types=case["type"],
        classes=None if "," in labels[0] else labels[0],
        **{key: settings[key] for key in ("threshold", "seed", "grid", "fill")}
        | _budget_flags(settings),
        explain=100,
        out=f"case-{Path(record.file).stem}",
    )
    gallery.add(
        maps[0],
        title=wording.title(case),
        source=record.file,
        type=wording.TYPE_NAMES[case["type"]],
        labels=labels,
        pair=labels[::-1] if case["type"] == "class" else None,
        confidence=predicted and predicted["confidence"],
        predicted=predicted and predicted["xyxy"],
        truth=truth and truth["xyxy"],
        question=case["question"],
        layers=layers,
        lines=wording.findings(case),
        outcome=case["outcome"],
        succeeded=case["intervention"]["fixed"] or case["intervention"]["removed"],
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
