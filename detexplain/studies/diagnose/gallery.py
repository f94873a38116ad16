"""The gallery of a diagnosis's page. The counts in its tables link to the entries' tags."""

from collections.abc import Callable, Iterator

import numpy as np

from detexplain.core.boxes import area
from detexplain.data.dataset import ImageId
from detexplain.evaluation.errors import Error
from detexplain.io.archive import Json
from detexplain.report.gallery import EVIDENCE, Card, Gallery, GalleryEntry, Tag, box_name
from detexplain.report.photos import Photo
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.diagnose.cards import error_card, review_card
from detexplain.studies.diagnose.case_wording import TYPE_NAMES
from detexplain.studies.diagnose.label_faults import LabelFaults
from detexplain.studies.diagnose.labels import ReviewedLabel
from detexplain.studies.diagnose.payload import DiagnosisPayload, miss_statuses, traits
from detexplain.studies.diagnose.review import review_rows
from detexplain.studies.diagnose.rows import DiagnosisSummary
from detexplain.studies.diagnose.survey import shown_errors
from detexplain.studies.diagnose.tags import ERRORS, FOUND_WITH, NOT_FOUND, REVIEW, TROUBLE

Stored = Record[DiagnosisPayload]


def diagnosis_gallery(run: Run[DiagnosisPayload, DiagnosisSummary]) -> Gallery:
    """Return the gallery, with an entry for each error and each label to review."""
    manifest, summary = run.manifest, run.results
    sampled = {(case.image, case.key) for case in summary.cases if case.in_sample}
    settings = {(finding.boxes or {}).get(FOUND_WITH) for finding in summary.findings}
    records = run.folder.records()
    entries = [
        entry
        for record in records
        for entry in _entries(record, manifest, sampled, settings, summary.label_faults)
    ]
    entries.sort(key=_most_telling)
    rows = review_rows(run.path, manifest, summary)
    for suspicion, row in zip(summary.label_review, rows, strict=True):
        tags = [*REVIEW.items(), ("suspicion", suspicion.kind)]
        tags += [("called", suspicion.predicted.label)]
        tags += [("true class", suspicion.truth.label)] if suspicion.truth else []
        name = box_name(suspicion.image, suspicion.kind, xyxy=suspicion.predicted.xyxy)
        key = suspicion, row
        entries.append(
            GalleryEntry(suspicion.image, key, tuple(tags), 0, row["confidence"], name=name)
        )

    def open_image(
        image: ImageId,
    ) -> tuple[Photo, Callable[[Error | tuple[ReviewedLabel, Json]], Card]]:
        record = run.folder.read(image, maps=True, pictures=True)
        assert record is not None

        def card(key: Error | tuple[ReviewedLabel, Json]) -> Card:
            if isinstance(key, Error):
                return error_card(key, record, manifest)
            return review_card(*key, record, manifest)

        return run.photo(record), card

    return Gallery(entries, open_image, start=ERRORS, rows=rows)


def _most_telling(entry: GalleryEntry) -> tuple[bool, bool, float]:
    """Return a sort key that puts the most informative errors first.

    Confirmed causes lead, then errors with maps, then the most confident wrong boxes, and then the
    largest missed objects.
    """
    size = 0 if entry.confidence else float(area(np.array(entry.key.targets[0].xyxy)))
    confirmed = (EVIDENCE, "confirmed cause") in entry.tags
    return not confirmed, not entry.figures, -(entry.confidence or -1 / (1 + size))


def _entries(
    record: Stored,
    manifest: Manifest,
    sampled: set[tuple[ImageId, str]],
    settings: set[str | None],
    faults: LabelFaults,
) -> Iterator[GalleryEntry]:
    """Yield a gallery entry for each of one image's errors, with the tags to filter it by."""
    if record.detections is None:
        return
    image = record.scored(manifest.model.labels)
    objects = traits(record)
    statuses = miss_statuses(record, image, manifest.threshold)
    tried = {name: record.scored(image.labels, name) for name in record.tables if name in settings}
    for error in shown_errors(image, manifest.threshold):
        tags: list[Tag] = (
            [] if error.ignored else [*ERRORS.items(), ("type", TYPE_NAMES[error.kind])]
        )
        tags += [(TROUBLE, faults.trouble_of(error))] if tags else []
        tags += [("true class", error.truth.label)] if error.truth else []
        tags += [("called", error.predicted.label)] if error.predicted else []
        if error.unfound is not None:
            tags += [*NOT_FOUND.items(), ("miss", statuses[error.unfound])]
            tags += [("slice", name) for name in objects[error.unfound].slices]
            tags += [
                (FOUND_WITH, name)
                for name, other in tried.items()
                if other.found_at[error.unfound] > manifest.threshold
            ]
        figures = 0
        if case := record.payload.cases.get(error.key):
            tags.append(("cause", case.cause or "not sought"))
            tags += [("sample", "random")] if (record.image, error.key) in sampled else []
            tags.append((EVIDENCE, "confirmed cause" if case.remedy else "map"))
            figures = len(case.maps) + bool(case.remedy)
        confidence = error.predicted.confidence if error.predicted else None
        name = box_name(record.image, error.kind, error.targets[0].label, error.targets[0].xyxy)
        yield GalleryEntry(record.image, error, tuple(tags), figures, confidence, name=name)
