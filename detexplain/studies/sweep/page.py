"""A sweep's page."""

import math
from pathlib import Path

from detexplain.report.commands import budget_flags, command_line
from detexplain.report.images import address
from detexplain.report.page import MAX_CARDS, Gallery, write_page
from detexplain.runs.run import Run
from detexplain.studies.sweep.methods import shown_names
from detexplain.studies.sweep.payload import SweepPayload
from detexplain.studies.sweep.plots import PLOTS
from detexplain.studies.sweep.wording import column_title
from detexplain.viz.wording import facts


def write_sweep_page(run: Run[SweepPayload]) -> Path:
    for name, plot in PLOTS.items():
        if figure := plot(run.summary):
            figure.write(run.path / name)
    names = shown_names(run.manifest.methods)
    summary, settings = run.summary, run.summary["settings"]
    gallery = Gallery(summary["boxes"], len(summary["methods"]))
    for image in run.images:
        record = None if gallery.full else run.folder.read(image, maps=True)
        if record is None:
            break
        methods = [key for key in names if key in record.maps]
        for box, target in enumerate(record.payload.targets[: MAX_CARDS - len(gallery.cards)]):
            layers = []
            for name in methods:
                one, options = record.maps[name][box], run.manifest.methods[name]
                metrics = record.payload.results[name].metrics.items()
                values = [
                    f"{column_title(c)} {v[box]:.2f}" for c, v in metrics if not math.isnan(v[box])
                ]
                command = command_line(
                    "explain",
                    record.path or record.file,
                    *run.manifest.given.model,
                    **{key: options[key] for key in ("method", "grid", "cells")}
                    | budget_flags(options),
                    **{key: settings[key] for key in ("fill", "threshold", "top")},
                    seed=one.seed,
                    label=target.label if settings["classes"] else None,
                )
                lines = ["; ".join(values), *facts(one.scene())]
                layers.append(
                    gallery.map(names[name], one)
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
