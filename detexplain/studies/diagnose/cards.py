"""The cards of a diagnosis's page, each of which shows one error or one label to review."""

from collections.abc import Iterator

import numpy as np

from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import Target
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.errors import BACKGROUND_IOU, Error
from detexplain.evaluation.matching import ScoredImage
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.io.packing import unpack_photo
from detexplain.report.commands import box_flag
from detexplain.report.figures import map_figure, parts_figures
from detexplain.report.gallery import Card, Drawn, Figure, LiveTarget
from detexplain.report.sections import Section
from detexplain.runs.commands import explain_box_command
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import FORMAT_VERSION, Record
from detexplain.studies.diagnose.case_wording import described, outcome
from detexplain.studies.diagnose.labels import ReviewedLabel
from detexplain.studies.diagnose.payload import Case, DiagnosisPayload
from detexplain.studies.diagnose.questions import map_options, why_not_options

Stored = Record[DiagnosisPayload]
_PAIR = "Before and after"


def error_card(error: Error, record: Stored, manifest: Manifest) -> Card:
    """Return the card of an error, with its maps and cause if it has been explained."""
    title, what = described(error)
    boxes = _boxes(error.predicted, error.truth)
    lines = [what]
    if error.kind == "missed" and record.payload.best_confidences:
        best = record.payload.best_confidences[error.truth_index or 0]
        lines.append(f"Its best confidence on it is {best:.2f}.")
    if other := _other_box(error, record.scored(manifest.model.labels), manifest.threshold):
        boxes.append(other)
    case = record.payload.cases.get(error.key)
    target = _asked_about(manifest, error.predicted, error.truth)
    return Card(
        title=title,
        file=record.file,
        boxes=boxes,
        lines=[*lines, outcome(case)] if case else lines,
        warnings=case.warnings if case else (),
        figures=list(_figures(error, case, record, manifest, boxes)) if case else (),
        evidence=_evidence(case) if case else None,
        command=None if case else _command(record, manifest, target),  # each map has its own
        subject=LiveTarget(record.image, target, None if case else error.key),
    )


def _other_box(error: Error, image: ScoredImage, threshold: float) -> Drawn | None:
    """Return another detection that helps to understand a duplicate or a miss, if any.

    For a duplicate this is the box that matched the object. For a miss it is a box on the object
    that is under the threshold, or else an overlapping box of the same class.
    """
    if error.kind not in ("duplicate", "missed") or (index := error.truth_index) is None:
        return None
    fits = image.overlaps[:, index] * image.same_class[:, index]
    shown = image.detections.confidence > threshold
    choices = {"the better box": image.matches[0] == index}
    if error.kind == "missed":
        choices = {
            "under the threshold": ~shown & (fits >= MATCH_IOU),
            "a neighbour's box": shown & (fits >= BACKGROUND_IOU),
        }
    for words, rows in choices.items():
        if rows.any():
            box = image.detections.target(int(rows.argmax()), image.labels)
            return "other", f"{words}, {box.confidence:.2f}", box.xyxy
    return None


def _figures(
    error: Error, case: Case, record: Stored, manifest: Manifest, boxes: list[Drawn]
) -> Iterator[Figure]:
    """Yield the pictures before and after the confirmed fix, if any, and then the maps."""
    if case.remedy:
        after = case.after
        seen = f"{after.label} {after.confidence:.2f}" if after and after.label else None
        places = case.after_boxes
        lines = [f"It then sees {seen}." if seen else "The box is gone."]
        drawn: list[Drawn] = []
        if "true" in places and error.truth:
            drawn.append(("true", f"label: {error.truth.label}", places["true"]))
        if "predicted" in places:
            drawn.append(("predicted", seen or "", places["predicted"]))
        if not places:
            lines.append("Green is the label, and yellow the model's box.")
        before = boxes
        if case.region:
            before = [*boxes, ("cue", "the region", case.region.xyxy)]
            drawn += [("cue", "hidden", places["region"])] if "region" in places else []
        yield Figure(title="Before", view=_PAIR, boxes=before)
        pixels = unpack_photo(record.pictures[f"{error.key}/after"])
        yield Figure(
            title=f"After {case.remedy.text}", view=_PAIR, pixels=pixels, boxes=drawn, lines=lines
        )
    for name, explanation in zip(case.maps, record.maps[error.key], strict=True):
        name = case.question if explanation.target.versus else name
        # A factor's map is drawn from the passes of the true box's map.
        is_factor = name.startswith("true box: ")
        command = None if is_factor else _map_command(error, explanation, record, manifest)
        if explanation.hidden.parts_before:
            yield from parts_figures(f"Map: {name}", explanation, boxes, command)
        else:
            yield map_figure(f"Map: {name}", explanation, signed=True, boxes=boxes, command=command)


def _map_command(
    error: Error, explanation: Explanation, record: Stored, manifest: Manifest
) -> str | None:
    """Return the command that makes an error's map again. None makes an earlier release's map."""
    if len(manifest.releases) > 1 or record.version < FORMAT_VERSION:
        return None
    options = map_options(manifest.settings)
    target = explanation.target
    flags: Json = {"box": box_flag(target.xyxy), "label": target.label, "seed": explanation.seed}
    if target.versus:
        flags |= {"versus": target.versus, "budget": why_not_options(options).budget}
        return explain_box_command(manifest, record, **flags)
    if error.kind == "localization" and error.predicted and error.truth:  # both share their masks
        flags["box"] = [box_flag(box.xyxy) for box in (error.predicted, error.truth)]
    flags |= (
        {"budget": "auto", "cap": options.budget} if options.auto else {"budget": options.budget}
    )
    flags |= {"grid": options.grid, "fill": explanation.fill, "signed": True}
    return explain_box_command(manifest, record, **flags)


def _evidence(case: Case) -> Section | None:
    """Return the table of the edits that were tried, with the control and confirmations first."""
    rows = [
        (
            test.stage,
            test.edit,
            f"{test.fixed} of {test.views}",
            "" if test.p_value is None else f"{test.p_value:.2g}",
        )
        for test in sorted(case.evidence, key=lambda test: test.stage in ("screen", "search"))
    ]
    return Section("", "", ("stage", "edit", "copies fixed", "p"), rows) if rows else None


def _boxes(predicted: Target | None, truth: TrueBox | None) -> list[Drawn]:
    """Return the true box and the predicted box with their captions, ready to draw."""
    boxes: list[Drawn] = [("true", f"label: {truth.label}", truth.xyxy)] if truth else []
    if predicted:
        boxes.append(("predicted", f"{predicted.label} {predicted.confidence:.2f}", predicted.xyxy))
    return boxes


def _asked_about(manifest: Manifest, predicted: Target | None, truth: TrueBox | None) -> Target:
    """Return the box to explain. For a wrong class, the question is why it is not the true one."""
    box = predicted or truth
    assert box is not None
    has_class_scores = manifest.model.class_term != "one-hot"
    versus = truth.label if truth and truth.label != box.label and has_class_scores else None
    return Target(box.xyxy, box.label, versus=versus)


def _command(record: Stored, manifest: Manifest, box: Target) -> str | None:
    """Return the command that explains this box, or None for a run on stored predictions."""
    if manifest.model.is_predictions:
        return None
    flags = {"box": box_flag(box.xyxy), "label": box.label, "versus": box.versus}
    return explain_box_command(manifest, record, **flags)


def review_card(suspicion: ReviewedLabel, row: Json, record: Stored, manifest: Manifest) -> Card:
    """Return the card of a label to review. `row` is saved when the user ticks the card."""
    predicted = Target(**suspicion.predicted.model_dump())
    truth = TrueBox(suspicion.truth.xyxy, suspicion.truth.label, False) if suspicion.truth else None
    target = _asked_about(manifest, predicted, truth)
    boxes = _boxes(predicted, truth)
    for box in () if truth else record.truth or ():
        if iou(np.array([box.xyxy]), np.array([predicted.xyxy]))[0, 0] >= BACKGROUND_IOU:
            boxes.append(("other", f"nearby label: {box.label}", box.xyxy))
    return Card(
        title=f"{(truth or predicted).label}: {suspicion.kind}?",
        file=record.file,
        boxes=boxes,
        lines=[suspicion.text],
        command=_command(record, manifest, target),
        row=row,
        subject=LiveTarget(record.image, target),
    )
