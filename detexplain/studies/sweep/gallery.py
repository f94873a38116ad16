"""The gallery of a sweep's page, which shows every method's map of a box side by side."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from detexplain.data.dataset import ImageId
from detexplain.methods.resolve import find_method
from detexplain.report.figures import map_figure
from detexplain.report.gallery import (
    Card,
    Drawn,
    Figure,
    Gallery,
    GalleryEntry,
    LiveTarget,
    box_name,
)
from detexplain.report.photos import Photo
from detexplain.runs.commands import explain_box_command
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.sweep.methods import shown_names, stored_options
from detexplain.studies.sweep.payload import SweepPayload
from detexplain.studies.sweep.results_table import size_of_box
from detexplain.studies.sweep.wording import column_title
from detexplain.viz import overlay, wording


def sweep_gallery(run: Run[SweepPayload, Any]) -> Gallery:
    """Return the gallery, with an entry for each explained box."""
    entries = [
        GalleryEntry(
            record.image,
            box,
            (("class", target.label), ("size", size_of_box(target.xyxy))),
            figures=len(record.payload.results),
            confidence=target.confidence,
            name=box_name(record.image, "box", target.label, target.xyxy),
        )
        for record in run.folder.records()
        for box, target in enumerate(record.payload.targets)
    ]

    def open_image(image: ImageId) -> tuple[Photo, Callable[[int], Card]]:
        record = run.folder.read(image, maps=True)
        assert record is not None
        photo = Photo.of(next(iter(record.maps.values())))
        return photo, lambda box: _card(run.manifest, record, box)

    return Gallery(entries, open_image)


def _card(manifest: Manifest, record: Record[SweepPayload], box: int) -> Card:
    """Return the card of the box with this index, with a figure for each method."""
    target = record.payload.targets[box]
    names = {key: name for key, name in shown_names(manifest.methods).items() if key in record.maps}
    # All maps get the same crop, so that they can be compared.
    frame = overlay.map_frame(record.maps[next(iter(names))][box].scene())
    return Card(
        title=f"{target.label} {target.confidence:.2f}",
        file=record.file,
        boxes=[("predicted", target.label, target.xyxy)],
        subject=LiveTarget(record.image, target),
        figures=[_figure(manifest, record, box, key, name, frame) for key, name in names.items()],
    )


def _figure(
    manifest: Manifest,
    record: Record[SweepPayload],
    box: int,
    key: str,
    name: str,
    frame: np.ndarray,
) -> Figure:
    """Return one method's map of a box, with its metrics and the command that remakes it."""
    explanation = record.maps[key][box]
    options = stored_options(manifest.methods[key])
    settings = manifest.settings
    metrics = record.payload.results[key].metrics.items()
    values = "; ".join(
        f"{column_title(column)} {scores[box]:.2f}"
        for column, scores in metrics
        if not math.isnan(scores[box])
    )
    method = find_method(options.method)
    command = None
    if options.revision == method.revision:  # no command makes an earlier revision's map
        command = explain_box_command(
            manifest,
            record,
            method=options.method,
            grid=options.grid,
            cells=options.cells,
            budget="auto" if options.auto else options.budget,
            cap=options.budget if options.auto else None,
            fill=options.only_fill if method.searches else explanation.fill,
            top=settings.get("top"),
            seed=explanation.seed,
            label=explanation.target.label if settings.get("classes") else None,
        )
    lines = [values, *wording.facts(explanation.scene()), *explanation.warnings]
    boxes: list[Drawn] = [("predicted", explanation.target.label, explanation.target.xyxy)]
    return map_figure(
        name, explanation, view="Maps", boxes=boxes, frame=frame, lines=lines, command=command
    )
