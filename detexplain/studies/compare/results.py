"""Reading a comparison's run folder."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa

from detexplain.data.dataset import ImageId
from detexplain.findings.finding import sorted_results
from detexplain.report.gallery import (
    EVIDENCE,
    Card,
    Gallery,
    GalleryEntry,
    box_name,
)
from detexplain.report.photos import Photo
from detexplain.report.sections import Heading, Section
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.compare import wording
from detexplain.studies.compare.cards import change_card
from detexplain.studies.compare.findings import comparison_findings
from detexplain.studies.compare.payload import BoxChange, ComparePayload
from detexplain.studies.compare.summary import KINDS, ComparisonSummary, summarize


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
                        name=box_name(record.image, change.name, change.label, change.xyxy),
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
        return self.photo(record), lambda change: change_card(change, record, self.manifest)
