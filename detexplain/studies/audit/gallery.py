"""The gallery of an audit's page: the missed objects of classes that the model hardly finds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId
from detexplain.findings.finding import Finding
from detexplain.report.gallery import Card, Gallery, GalleryEntry, LiveTarget, box_name
from detexplain.report.photos import Photo
from detexplain.runs.record import Payload
from detexplain.runs.run import Run

HARDLY_FOUND = {"show": "objects not found"}


def missed_gallery(run: Run[Payload, Any], findings: Sequence[Finding]) -> Gallery:
    """Return the missed objects of each class that a finding calls weak."""
    weak = {label for f in findings if f.kind == "weak-class" for label in f.classes}
    entries = []
    for record in run.folder.records() if weak else ():
        if record.detections is not None:
            image = record.scored(run.manifest.model.labels)
            missed = image.counted & (image.found_at <= run.manifest.threshold)
            for index in np.flatnonzero(missed).tolist():
                box = image.truth[index]
                if box.label in weak:
                    tags = *HARDLY_FOUND.items(), ("true class", box.label)
                    name = box_name(record.image, "missed", box.label, box.xyxy)
                    target = Target(box.xyxy, box.label)
                    entries.append(GalleryEntry(record.image, target, tags, name=name))

    def open_image(image: ImageId) -> tuple[Photo, Callable[[Target], Card]]:
        record = run.folder.read(image, pictures=True)
        assert record is not None
        return run.photo(record), lambda box: Card(
            title=f"{box.label}, not found",
            file=record.file,
            boxes=[("true", f"label: {box.label}", box.xyxy)],
            subject=LiveTarget(image, box),
        )

    return Gallery(entries, open_image)
