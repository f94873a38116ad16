"""Reading a diagnosis's run folder."""

from collections.abc import Iterator

import pyarrow as pa

from detexplain.data_checks.pair_gallery import pair_gallery
from detexplain.evaluation.overview import Overview
from detexplain.io.archive import Json
from detexplain.io.files import atomic_write
from detexplain.io.tables import record_batch, write_csv
from detexplain.report.gallery import Gallery
from detexplain.report.sections import Section
from detexplain.report.ticks import read_ticks, tick_key
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.diagnose import wording
from detexplain.studies.diagnose.gallery import diagnosis_gallery
from detexplain.studies.diagnose.page_tables import class_curves, confusion_matrix
from detexplain.studies.diagnose.payload import DiagnosisPayload
from detexplain.studies.diagnose.review import REVIEW_SCHEMA, review_rows
from detexplain.studies.diagnose.rows import DiagnosisSummary
from detexplain.studies.diagnose.summary import summarize


class Diagnosis(Run[DiagnosisPayload, DiagnosisSummary]):
    """A diagnosis's results.

    `boxes` has a row for each error at the threshold, and `cases` lists the explained errors.
    """

    payload = DiagnosisPayload

    @property
    def cases(self) -> list[Json]:
        """Return the explained errors.

        A case's maps are `explanations(case["image"])[case["key"]]`.
        """
        return list(self.summary["cases"])

    def summarize(
        self, records: Iterator[Record[DiagnosisPayload]]
    ) -> tuple[DiagnosisSummary, pa.Table]:
        return summarize(self.manifest, records)

    @property
    def overview(self) -> Overview:
        return self.results.overview

    def study_notes(self, results: DiagnosisSummary) -> list[str]:
        return results.scene_notes

    def sections(self) -> list[Section]:
        return wording.sections(self.results, self.facts)

    def page_sections(self) -> list[Section]:
        """Return the usual sections, with the confusion matrix and the per-class curves added."""
        more = confusion_matrix(self.results, self.boxes), class_curves(self.results)
        first, *rest = self.sections()
        return [first, *(section for section in more if not section.is_empty), *rest]

    def gallery(self) -> Gallery:
        return diagnosis_gallery(self).plus(pair_gallery(self, self.results.findings))

    def ticked_rows(self) -> list[Json]:
        """Return the labels to review that are ticked. One that has been fixed since is not."""
        ticks = read_ticks(self.path)
        rows = review_rows(self.path, self.manifest, self.results)
        return [row for row in rows if ticks.get(tick_key(row), {}).get("ticked")]

    def write_extras(self) -> None:
        """Write label_review.csv and the pictures in causes/, and remove outdated pictures."""
        rows = record_batch(review_rows(self.path, self.manifest, self.results), REVIEW_SCHEMA)
        write_csv(pa.Table.from_batches([rows]), self.path / "label_review.csv")
        wanted = {
            self.path / path for case in self.results.cases for path in case.pictures.values()
        }
        for outdated in set(self.path.glob("causes/*.jpg")) - wanted:
            outdated.unlink()
        for case in self.results.cases:
            record = self.folder.read(case.image, pictures=True)
            assert record is not None
            for name, path in case.pictures.items():
                with atomic_write(self.path / path) as file:
                    file.write(record.pictures[f"{case.key}/{name}"])
