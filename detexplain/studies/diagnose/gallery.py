"""A diagnosis's boxes on its page, with the tags that its tables' counts lead to."""

from collections.abc import Callable, Iterator

import numpy as np

from detexplain.core.boxes import iou
from detexplain.core.detections import Target
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.io.archive import Json
from detexplain.io.packing import unpack_photo
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.gallery import Card, Entry, Figure, Gallery, Tag, map_figure
from detexplain.report.photos import Photo
from detexplain.report.sections import Section
from detexplain.runs.manifest import Manifest
from detexplain.runs.pictures import photo_of
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.studies.diagnose.case_wording import TYPE_NAMES, outcome
from detexplain.studies.diagnose.errors import type_errors
from detexplain.studies.diagnose.exhibits import Exhibit, exhibits
from detexplain.studies.diagnose.overview import miss_status
from detexplain.studies.diagnose.payload import DiagnosisPayload
from detexplain.studies.diagnose.slices import slices_of
from detexplain.studies.diagnose.summary import review_rows
from detexplain.studies.diagnose.wording import ERRORS, NOT_FOUND, REVIEW

Stored = Record[DiagnosisPayload]


def diagnosis_gallery(run: Run[DiagnosisPayload]) -> Gallery:
    manifest, summary = run.manifest, run.summary
    sampled = {(case["image"], case["key"]) for case in summary["cases"] if case["in_sample"]}
    has_facts = summary["sizes_in"] == "the model's pixels"
    entries = [
        one
        for record in run.folder.records()
        for one in _entries(record, manifest, sampled, has_facts)
    ]
    # Explained errors first, and then the most confident.
    entries.sort(
        key=lambda one: (
            not one.figures,
            -(one.key.predicted.confidence if one.key.predicted else 0),
        )
    )
    for one, row in zip(summary["label_review"], review_rows(summary), strict=True):
        entries.append(
            Entry(one["image"], (one, row), (*REVIEW.items(), ("suspicion", one["kind"])))
        )
    explained = {case["image"] for case in summary["cases"]}

    def open_image(image: ImageId) -> tuple[Photo, Callable[[Exhibit | tuple[Json, Json]], Card]]:
        record = run.folder.read(image, maps=image in explained, pictures=True)
        assert record is not None

        def card(key: Exhibit | tuple[Json, Json]) -> Card:
            return (
                _error_card(key, record, manifest)
                if isinstance(key, Exhibit)
                else _review_card(*key, record, manifest)
            )

        return photo_of(record, record.payload.image_size), card

    return Gallery(entries, open_image, start=ERRORS)


def _entries(
    record: Stored, manifest: Manifest, sampled: set[tuple[ImageId, str]], has_facts: bool
) -> Iterator[Entry]:
    slices = slices_of(
        record.truth or (), record.payload.objects if has_facts else None, in_model_pixels=True
    )
    best = _best_confidences(record, manifest)
    for one in exhibits(record, manifest.model.labels, manifest.threshold):
        tags: list[Tag] = [*ERRORS.items(), ("type", TYPE_NAMES[one.kind])] if one.kind else []
        tags += [("true class", one.truth.label)] if one.truth else []
        tags += [("called", one.predicted.label)] if one.predicted else []
        if one.unfound is not None:
            tags += [*NOT_FOUND.items(), *(("slice", name) for name in slices[one.unfound][1])]
            tags.append(("miss", miss_status(best[one.unfound], manifest.threshold)))
        figures = 0
        if case := record.payload.cases.get(one.key):
            tags.append(("cause", case.cause or "not sought"))
            tags += [("sample", "random")] if (record.image, one.key) in sampled else []
            figures = len(case.maps) + 2
        yield Entry(record.image, one, tuple(tags), figures)


def _best_confidences(record: Stored, manifest: Manifest) -> list[float]:
    """On each true box: before NMS, or in version 1, of the detection that is matched to it."""
    if record.payload.objects is not None or record.detections is None:
        return [one.confidence for one in record.payload.objects or ()]
    best = [0.0] * len(record.truth or ())
    for one in type_errors(record.truth or (), record.detections, manifest.model.labels):
        if one.kind == "correct":
            best[one.truth or 0] = float(record.detections.confidence[one.detection])
    return best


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
) -> str:
    box, versus = predicted or truth, None
    assert box is not None
    if truth and truth.label != box.label and manifest.model.class_term != "one-hot":
        versus = truth.label
    return explain_command(
        record.path or record.file,
        manifest.given.model,
        box=box_flag(box.xyxy),
        label=box.label,
        versus=versus,
    )


def _error_card(one: Exhibit, record: Stored, manifest: Manifest) -> Card:
    title, what = _described(one)
    lines, figures, evidence = [what], [], None
    if case := record.payload.cases.get(one.key):
        lines.append(outcome(case))
        if case.remedy:
            titles = {"before": "Before", "after": f"After {case.remedy.text}"}
            said = (
                f"It then sees {case.after.label} {case.after.confidence:.2f}."
                if case.after and case.after.label
                else "The box is gone."
            )
            for name, text in titles.items():
                pixels = unpack_photo(record.pictures[f"{one.key}/{name}"])
                figures.append(
                    Figure(title=text, pixels=pixels, lines=[said] if name == "after" else [])
                )
        for name, explanation in zip(case.maps, record.maps[one.key], strict=True):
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
    elif one.kind == "missed" and record.payload.objects and one.unfound is not None:
        facts = record.payload.objects[one.unfound]
        lines.append(
            f"The model gets it at {facts.width:.0f}x{facts.height:.0f} pixels, and its best "
            f"confidence on it is {facts.confidence:.2f}."
        )
    return Card(
        title=title,
        file=record.file,
        boxes=_boxes(one.predicted, one.truth),
        lines=lines,
        warnings=case.warnings if case else (),
        figures=figures,
        evidence=evidence,
        command=_command(record, manifest, one.predicted, one.truth),
    )


def _described(one: Exhibit) -> tuple[str, str]:
    """A title, and a sentence with the quantity that is wrong."""
    predicted, truth = one.predicted, one.truth
    if not predicted or not one.kind:
        return f"{truth and truth.label}, not found", "No box over the threshold matches it."
    said = f"{predicted.label} {predicted.confidence:.2f}"
    if not truth:
        return f"{said}, false alarm", "Nothing is labelled there."
    overlap = iou(np.array([predicted.xyxy]), np.array([truth.xyxy]))[0, 0]
    fit = f"IoU {np.floor(100 * overlap) / 100:.2f}"  # or 0.497 would read as enough
    if one.kind == "localization":
        return f"{said}, {fit}", f"A bad box: it has {fit} with the label, and needs 0.5."
    if one.kind == "duplicate":
        return f"{said}, duplicate", "A better box has found this object already."
    return f"{truth.label} called {said}", f"The class is wrong, on a box with {fit}."


def _review_card(one: Json, row: Json, record: Stored, manifest: Manifest) -> Card:
    predicted = Target(**one["predicted"])
    truth = one["truth"] and TrueBox(one["truth"]["xyxy"], one["truth"]["label"], False)
    return Card(
        title=f"{(truth or predicted).label}: {one['kind']}?",
        file=record.file,
        boxes=_boxes(predicted, truth),
        lines=[one["text"]],
        command=_command(record, manifest, predicted, truth),
        row=row,
    )
