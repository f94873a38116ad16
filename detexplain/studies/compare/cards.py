"""The cards of a comparison's page, each of which shows one box that changed from A to B."""

import numpy as np

from detexplain.core.boxes import MATCH_IOU, iou
from detexplain.core.detections import Target
from detexplain.evaluation.errors import BACKGROUND_IOU, find_errors
from detexplain.evaluation.matching import ScoredImage
from detexplain.report.commands import box_flag, explain_command
from detexplain.report.figures import map_figure
from detexplain.report.gallery import Card, Drawn, Figure, LiveTarget
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.studies.compare.payload import BoxChange, ComparePayload
from detexplain.viz import overlay
from detexplain.viz.wording import facts

_OTHER_BOXES = 2


def change_card(change: BoxChange, record: Record[ComparePayload], manifest: Manifest) -> Card:
    """Return the card of a change, with A's and B's boxes and maps side by side."""
    label = _label_at(change, record)
    maps = record.maps.get(change.key, [])
    thresholds = manifest.settings["threshold_a"], manifest.threshold
    mapped, plain = [], []
    for index, side in enumerate("AB"):
        title = f"{side}: {manifest.details['names'][index]}"
        image = record.scored(manifest.model.labels, side)
        own = _boxes_at(change, image, change.confidences[index], thresholds[index])
        flags = manifest.details["flags"][index]
        command = flags and explain_command(
            record.path or record.file,
            flags,
            box=box_flag(change.xyxy),
            label=change.label,
            threshold=thresholds[index],
        )
        lines = [] if own else ["It has no box there."]
        boxes = label + own
        plain.append(Figure(title=title, view="A and B", boxes=boxes, lines=lines, command=command))
        if maps:
            explanation = maps[index]
            figure = map_figure(
                title,
                explanation,
                view="Maps",
                frame=overlay.map_frame(maps[0].scene()),
                boxes=boxes,
                lines=[*facts(explanation.scene()), *explanation.warnings],
                command=command,
            )
            mapped.append(figure)
    title, said = _in_words(change)
    wrong_box: list[Drawn] = [("predicted", change.label, change.xyxy)]
    return Card(
        title=title,
        file=record.file,
        boxes=label + wrong_box if change.truth is None else label,
        lines=[f"{change.name.capitalize()}. {said}"],
        figures=[*mapped, *plain],
        subject=LiveTarget(record.image, Target(change.xyxy, change.label)),
    )


def _in_words(change: BoxChange) -> tuple[str, str]:
    """Return a change's title, and a sentence with both models' confidences."""
    before, after = change.confidences
    if not change.instead:
        title = f"{change.label} {change.kind}: {before:.2f} to {after:.2f}"
        return title, f"Its confidence is {before:.2f} with A and {after:.2f} with B."
    right, wrong = ("A", "B") if change.kind == "lost" else ("B", "A")
    title = f"{change.label} {change.kind}: {wrong} {change.instead.partition(',')[0]}"
    return title, f"{right} finds it at {max(before, after):.2f}, and {wrong} {change.instead}."


def _label_at(change: BoxChange, record: Record[ComparePayload]) -> list[Drawn]:
    """Return the object's label or, for a wrong box, the label that it lies on, if any."""
    if change.truth is not None:
        return [("true", f"label: {change.label}", change.xyxy)]
    truth = record.truth or ()
    fits = iou(np.array([change.xyxy]), np.reshape([box.xyxy for box in truth], (-1, 4)))[0]
    is_same_class = np.array([box.label == change.label for box in truth], bool)
    if change.type in ("localization", "duplicate"):
        fits = fits * is_same_class
    if fits.max(initial=0) < BACKGROUND_IOU:
        return []
    nearest = truth[int(fits.argmax())]
    return [("true", f"label: {nearest.label}", nearest.xyxy)]


def _boxes_at(
    change: BoxChange, image: ScoredImage, confidence: float, threshold: float
) -> list[Drawn]:
    """Return one model's boxes at the place of a change.

    Only the box that the card speaks of is drawn as the model's. Others are named as others.
    """
    detections = image.detections
    fits = iou(np.array([change.xyxy]), detections.xyxy)[0]
    is_same_class = np.array([name == change.label for name in image.called], bool)
    is_own = is_same_class & (fits >= MATCH_IOU) & np.isclose(detections.confidence, confidence)
    own = np.flatnonzero(is_own)[:1].tolist()
    if change.instead and confidence <= threshold:
        errors = find_errors(image.above(threshold), with_ignored=True)
        own = [e.detection_index for e in errors if e.unfound == change.truth and e.predicted]
    is_near = fits >= np.where(is_same_class, BACKGROUND_IOU, MATCH_IOU)
    near = np.flatnonzero(is_near & (detections.confidence > threshold)).tolist()
    others = sorted(set(near) - set(own), key=lambda row: -fits[row])[:_OTHER_BOXES]
    drawn: list[Drawn] = []
    for row in (*own, *others):
        box = detections.target(row, image.labels)
        words = f"{box.label} {box.confidence:.2f}"
        if row in others:
            drawn.append(("other", f"another box: {words}", box.xyxy))
        elif detections.confidence[row] <= threshold:
            drawn.append(("other", f"under the threshold: {words}", box.xyxy))
        else:
            drawn.append(("predicted", words, box.xyxy))
    return drawn
