"""Reading a comparison's run folder."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId
from detexplain.evaluation.errors import BACKGROUND_IOU
from detexplain.findings.finding import sorted_results
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.gallery import (
    EVIDENCE,
    Card,
    Drawn,
    Figure,
    Gallery,
    GalleryEntry,
    LiveTarget,
    map_figure,
)
from detexplain.report.photos import Photo
from detexplain.report.sections import Heading, Section
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.compare import wording
from detexplain.studies.compare.findings import comparison_findings
from detexplain.studies.compare.payload import BoxChange, ComparePayload
from detexplain.studies.compare.summary import KINDS, ComparisonSummary, summarize
from detexplain.viz import overlay
from detexplain.viz.wording import facts


class Comparison(Run[ComparePayload, ComparisonSummary]):
    """A comparison's results.

    `boxes` has a row for each changed box. `explanations` returns A's and B's map of each
    regression that was mapped.
    """

    payload = ComparePayload

    def summarize(
        self, records: Iterator[Record[ComparePayload]]
    ) -> tuple[ComparisonSummary, pa.Table]:
        summary, table = summarize(self.manifest, records)
        findings, checked = sorted_results(comparison_findings(summary))
        return replace(summary, findings=findings, checked=checked), table

    def study_notes(self, results: ComparisonSummary) -> list[str]:
        return results.scene_notes

    def sections(self) -> list[Section]:
        return wording.sections(self.results, self.facts)

    def heading(self) -> Heading:
        return wording.heading(self.manifest, self.results, self.facts.images)

    def gallery(self) -> Gallery:
        """Return the changed boxes: mapped ones first, then by kind and by size of change."""
        entries = []
        for record in self.folder.records():
            for change in record.payload.changes:
                tags = [
                    ("change", change.name),
                    ("margin", wording.NEAR if change.marginal else wording.REAL),
                    ("class", change.label),
                ]
                if change.truth is not None:
                    tags += [("slice", name) for name in record.payload.slices[change.truth]]
                tags += [(EVIDENCE, "map")] if change.key in record.map_keys else []
                entries.append(
                    GalleryEntry(
                        record.image,
                        change,
                        tuple(tags),
                        figures=2 if change.key in record.map_keys else 0,
                        confidence=max(change.confidences),
                    )
                )
        entries.sort(
            key=lambda entry: (
                not entry.figures,
                list(KINDS).index(entry.key.kind),
                -abs(entry.key.confidences[1] - entry.key.confidences[0]),
            )
        )
        return Gallery(entries, self._open)

    def _open(self, image: ImageId) -> tuple[Photo, Callable[[BoxChange], Card]]:
        """Return an image's photo, and a function that makes the card of any of its changes."""
        record = self.folder.read(image, maps=True, pictures=True)
        assert record is not None
        return self.photo(record), lambda change: self._card(record, change)

    def _card(self, record: Record[ComparePayload], change: BoxChange) -> Card:
        """Return the card of a change, with A's and B's boxes and maps side by side."""
        names = self.manifest.details["names"]
        before, after = change.confidences
        thresholds = self.manifest.settings["threshold_a"], self.manifest.threshold
        image = record.path or record.file
        box = box_flag(change.xyxy)
        commands = [
            flags and explain_command(image, flags, box=box, label=change.label, threshold=value)
            for flags, value in zip(self.manifest.details["flags"], thresholds, strict=True)
        ]
        label: list[Drawn] = (
            [] if change.truth is None else [("true", f"label: {change.label}", change.xyxy)]
        )
        sides: list[dict[str, Any]] = [
            {"boxes": label + self._boxes_at(record, side, threshold, change), "command": command}
            for side, threshold, command in zip("AB", thresholds, commands, strict=True)
        ]
        titles = [f"{side}: {name}" for side, name in zip("AB", names, strict=True)]
        figures = []
        maps = record.maps.get(change.key, [])
        for title, side, explanation in zip(titles, sides, maps, strict=False):
            frame = overlay.map_frame(maps[0].scene())
            lines = facts(explanation.scene())
            figures.append(
                map_figure(
                    title,
                    explanation,
                    view="Maps",
                    frame=frame,
                    lines=[*lines, *explanation.warnings],
                    **side,
                )
            )
        for title, side in zip(titles, sides, strict=True):
            lines = ["It has no box there."] * (len(side["boxes"]) == len(label))
            figures.append(Figure(title=title, view="A and B", lines=lines, **side))
        title = f"{change.label} {change.kind}: {before:.2f} to {after:.2f}"
        said = f"Its confidence is {before:.2f} with A and {after:.2f} with B."
        if change.instead:
            right, wrong = ("A", "B") if change.kind == "lost" else ("B", "A")
            title = f"{change.label} {change.kind}: {wrong} {change.instead.partition(',')[0]}"
            said = f"{right} finds it at {max(before, after):.2f}, and {wrong} {change.instead}."
        return Card(
            title=title,
            file=record.file,
            boxes=label or [("predicted", change.label, change.xyxy)],
            lines=[f"{change.name.capitalize()}. {said}"],
            figures=figures,
            subject=LiveTarget(record.image, Target(change.xyxy, change.label)),
        )

    def _boxes_at(
        self, record: Record[ComparePayload], side: str, threshold: float, change: BoxChange
    ) -> list[Drawn]:
        """Return up to two of one model's boxes at the place of a change.

        A box of the same class only has to overlap the place, while any other box must fit it well.
        """
        image = record.scored(self.manifest.model.labels, side).above(threshold)
        fits = iou(np.array([change.xyxy]), image.detections.xyxy)[0]
        least = [BACKGROUND_IOU if label == change.label else MATCH_IOU for label in image.called]
        rows = sorted(np.flatnonzero(fits >= least).tolist(), key=lambda row: -fits[row])[:2]
        boxes = (image.detections.target(row, image.labels) for row in rows)
        return [("predicted", f"{box.label} {box.confidence:.2f}", box.xyxy) for box in boxes]
