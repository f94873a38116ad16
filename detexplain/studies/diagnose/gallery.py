"""A diagnosis's boxes on its page, with the tags that its tables' counts lead to."""

from collections.abc import Callable, Iterator

import numpy as np

from detexplain.core.boxes import iou
from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.evaluation.errors import Error
from detexplain.io.archive import Json
from detexplain.io.packing import unpack_photo
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.gallery import Card, Entry, Figure, Gallery, Tag, map_figure
from detexplain.report.photos import Photo
from detexplain.report.sections import Section
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.diagnose.case_wording import TYPE_NAMES, outcome
from detexplain.studies.diagnose.payload import DiagnosisPayload, miss_statuses, traits
from detexplain.studies.diagnose.standing import TROUBLES
from detexplain.studies.diagnose.summary import review_rows
from detexplain.studies.diagnose.survey import shown_errors
from detexplain.studies.diagnose.tags import ERRORS, NOT_FOUND, REVIEW, TROUBLE

Stored = Record[DiagnosisPayload]


def diagnosis_gallery(run: Run[DiagnosisPayload]) -> Gallery:
    manifest, summary = run.manifest, run.summary
    sampled = {(case["image"], case["key"]) for case in summary["cases"] if case["in_sample"]}
    entries = [e for record in run.folder.records() for e in _entries(record, manifest, sampled)]
    entries.sort(key=_explained_then_confident)
    for suspicion, row in zip(summary["label_review"], review_rows(summary), strict=True):
        tags = (*REVIEW.items(), ("suspicion", suspicion["kind"]))
        entries.append(Entry(suspicion["image"], (suspicion, row), tags))
    explained = {case["image"] for case in summary["cases"]}

    def open_image(image: ImageId) -> tuple[Photo, Callable[[Error | tuple[Json, Json]], Card]]:
        record = run.folder.read(image, maps=image in explained, pictures=True)
        assert record is not None

        def card(key: Error | tuple[Json, Json]) -> Card:
            if isinstance(key, Error):
                return _error_card(key, record, manifest)
            return _review_card(*key, record, manifest)

        return run.photo(record), card

    return Gallery(entries, open_image, start=ERRORS)


def _explained_then_confident(entry: Entry) -> tuple[bool, float]:
    predicted = entry.key.predicted
    return not entry.figures, -predicted.confidence if predicted else 0


def _entries(
    record: Stored, manifest: Manifest, sampled: set[tuple[ImageId, str]]
) -> Iterator[Entry]:
    if record.detections is None:
        return
    image, objects = record.scored(manifest.model.labels), traits(record)
    statuses = miss_statuses(record, image, manifest.threshold)
    for error in shown_errors(image, manifest.threshold):
        tags: list[Tag] = (
            [] if error.ignored else [*ERRORS.items(), ("type", TYPE_NAMES[error.kind])]
        )
        tags += [
            (TROUBLE, name) for name, kinds in TROUBLES.items() if tags and error.kind in kinds
        ]
        tags += [("true class", error.truth.label)] if error.truth else []
        tags += [("called", error.predicted.label)] if error.predicted else []
        if error.unfound is not None:
            tags += [*NOT_FOUND.items(), ("miss", statuses[error.unfound])]
            tags += [("slice", name) for name in objects[error.unfound].slices]
        figures = 0
        if case := record.payload.cases.get(error.key):
            tags.append(("cause", case.cause or "not sought"))
            tags += [("sample", "random")] if (record.image, error.key) in sampled else []
            figures = len(case.maps) + 2
        yield Entry(record.image, error, tuple(tags), figures)


def _boxes(
    predicted: Target | None, truth: TrueBox | None
) -> list[tuple[str, str, tuple[float, ...]]]:
    boxes: list[tuple[str, str, tuple[float, ...]]] = (
        [("true", f"labelled {truth.label}", truth.xyxy)] if truth else []
    )
    if predicted:
        boxes.append(
            ("predicted", f"predicted {predicted.label} {predicted.confidence:.2f}", predicted.xyxy)
        )
    return boxes


def _command(
    record: Stored, manifest: Manifest, predicted: Target | None, truth: TrueBox | None
) -> str | None:
    if manifest.model.is_predictions:
        return None
    box, versus = predicted or truth, None
    assert box is not None
    if truth and truth.label != box.label and manifest.model.class_term != "one-hot":
        versus = truth.label
    return explain_command(
        record.path or record.file,
        manifest.given.flags,
        box=box_flag(box.xyxy),
        label=box.label,
        versus=versus,
    )


def _error_card(error: Error, record: Stored, manifest: Manifest) -> Card:
    title, what = _described(error)
    lines, figures, evidence = [what], [], None
    if case := record.payload.cases.get(error.key):
        lines.append(outcome(case))
        if case.remedy:
            titles = {"before": "Before", "after": f"After {case.remedy.text}"}
            said = (
                f"It then sees {case.after.label} {case.after.confidence:.2f}."
                if case.after and case.after.label
                else "The box is gone."
            )
            for name, text in titles.items():
                pixels = unpack_photo(record.pictures[f"{error.key}/{name}"])
                figures.append(
                    Figure(title=text, pixels=pixels, lines=[said] if name == "after" else [])
                )
        for name, explanation in zip(case.maps, record.maps[error.key], strict=True):
            name = case.question if explanation.target.versus else name
            figures.append(
                map_figure(
                    f"Map: {name}",
                    explanation,
                    signed=True,
                    lines=[f"{explanation.fill.capitalize()} fill."],
                )
            )
        rows = [
            (
                t.stage,
                t.edit,
                f"{t.fixed} of {t.views}",
                "" if t.p_value is None else f"{t.p_value:.2g}",
            )
            for t in sorted(case.evidence, key=lambda trial: trial.stage in ("screen", "search"))
        ]
        evidence = Section("", "", ("stage", "edit", "views fixed", "p"), rows) if rows else None
    elif error.kind == "missed" and record.payload.best_confidences:
        best = record.payload.best_confidences[error.truth_index or 0]
        lines.append(f"Its best confidence on it is {best:.2f}.")
    return Card(
        title=title,
        file=record.file,
        boxes=_boxes(error.predicted, error.truth),
        lines=lines,
        warnings=case.warnings if case else (),
        figures=figures,
        evidence=evidence,
        command=_command(record, manifest, error.predicted, error.truth),
    )


def _described(error: Error) -> tuple[str, str]:
    """A title, and a sentence with the quantity that is wrong."""
    predicted, truth = error.predicted, error.truth
    if not predicted or error.ignored:
        return f"{truth and truth.label}, not found", "No box over the threshold matches it."
    said = f"{predicted.label} {predicted.confidence:.2f}"
    if not truth:
        return f"{said}, false alarm", "Nothing is labelled there."
    overlap = iou(np.array([predicted.xyxy]), np.array([truth.xyxy]))[0, 0]
    fit = f"IoU {np.floor(100 * overlap) / 100:.2f}"  # or 0.497 would read as enough
    if error.kind == "localization":
        return f"{said}, {fit}", f"A bad box: it has {fit} with the label, and needs 0.5."
    if error.kind == "duplicate":
        return f"{said}, duplicate", "A better box has found this object already."
    return f"{truth.label} called {said}", f"The class is wrong, on a box with {fit}."


def _review_card(suspicion: Json, row: Json, record: Stored, manifest: Manifest) -> Card:
    predicted = Target(**suspicion["predicted"])
    truth = suspicion["truth"] and TrueBox(
        suspicion["truth"]["xyxy"], suspicion["truth"]["label"], False
    )
    return Card(
        title=f"{(truth or predicted).label}: {suspicion['kind']}?",
        file=record.file,
        boxes=_boxes(predicted, truth),
        lines=[suspicion["text"]],
        command=_command(record, manifest, predicted, truth),
        row=row,
    )
