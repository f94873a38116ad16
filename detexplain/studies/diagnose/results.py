"""A diagnosis's run folder, for reading."""

from collections.abc import Iterator

import pyarrow as pa

from detexplain.io.archive import Json
from detexplain.io.files import atomic_write
from detexplain.io.tables import record_batch, write_csv
from detexplain.report.sections import Section
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.diagnose import wording
from detexplain.studies.diagnose.page import write_diagnosis_page
from detexplain.studies.diagnose.payload import DiagnosisPayload
from detexplain.studies.diagnose.summary import BOX_COLUMNS, box_columns, summarize

_REVIEW = pa.schema(
    {"rank": pa.int64(), "kind": pa.string(), "score": pa.float64()}
    | dict.fromkeys(("image", "file", "text"), pa.string())
    | BOX_COLUMNS
)


class Diagnosis(Run[DiagnosisPayload]):
    """`boxes` has a row for each error at the threshold, and `cases` has those explained."""

    payload = DiagnosisPayload

    @property
    def cases(self) -> list[Json]:
        """Each has its maps under its "key" in `explanations(case["image"])`."""
        return list(self.summary["cases"])

    def summarize(self, records: Iterator[Record[DiagnosisPayload]]) -> tuple[Json, pa.Table]:
        return summarize(self.manifest, records)

    def sections(self) -> list[Section]:
        return wording.sections(self.summary)

    def write_report(self) -> None:
        rows = (
            {"rank": rank, "image": str(one["image"])}
            | {key: one[key] for key in ("kind", "score", "file", "text")}
            | box_columns(one["predicted"], one["truth"])
            for rank, one in enumerate(self.summary["label_review"], 1)
        )
        write_csv(
            pa.Table.from_batches([record_batch(rows, _REVIEW)]), self.path / "label_review.csv"
        )
        for case in self.cases:
            record = self.folder.read(case["image"], pictures=True)
            assert record is not None
            for name, path in case["pictures"].items():
                with atomic_write(self.path / path) as file:
                    file.write(record.pictures[f"{case['key']}/{name}"])
        write_diagnosis_page(self)
