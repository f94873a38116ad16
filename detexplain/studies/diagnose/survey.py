"""The first phase of a diagnosis: run each image once, and measure each true box."""

from dataclasses import dataclass, replace

from detexplain.adapters.detector import Detector
from detexplain.evaluation.errors import Error, find_errors
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.misses import best_confidences
from detexplain.evaluation.slices import appearances
from detexplain.report.photos import crop_frame, keep_pictures
from detexplain.runs.record import Record, validation_name
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.labels import suspicions
from detexplain.studies.diagnose.payload import DiagnosisPayload


def shown_errors(image: ScoredImage, threshold: float) -> list[Error]:
    """Return the errors at the threshold that the page shows.

    A box that scoring ignores is included only if it stands for an object that is not found.
    """
    errors = find_errors(image.above(threshold), with_ignored=True)
    return [error for error in errors if error.recovers or not error.ignored]


@dataclass(frozen=True)
class SurveyJob:
    """The job that measures an image's true boxes, and keeps pictures of its errors.

    When the labels change it runs again on the stored candidates, with no forward pass.
    """

    model: Detector
    threshold: float

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        validated = validation_name(None) in record.tables or not self.model.rules.own_validation
        return record.payload.surveyed and validated

    def needs_pass(self, record: Record[DiagnosisPayload] | None) -> bool:
        """Return whether the record lacks the model's proposals, so that the model must run."""
        return record is None or not (
            record.has_candidates or record.payload.best_confidences is not None
        )

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        """Return the record with its objects measured and its pictures kept."""
        scored = record.scored(self.model.labels)
        can_run = self.model.passes_per_image > 0
        if can_run and self.needs_pass(record):
            record = replace(record, candidates=image.candidates())
        measured = {
            "surveyed": True,
            "looks": None if image.is_absent else appearances(image.pixels, scored.truth),
            "best_confidences": record.payload.best_confidences
            or best_confidences(scored, record.candidates),
            "input_size": image.frame.size if can_run else None,
        }
        shown = [error.targets for error in shown_errors(scored, self.threshold)]
        places = [[target.xyxy for target in targets] for targets in shown]
        for suspicion in suspicions(scored, record.file):
            places.append([box.xyxy for box in (suspicion.predicted, suspicion.truth) if box])
        frames = [crop_frame(boxes, image.frame.image_size) for boxes in places]
        return replace(
            record,
            payload=record.payload.model_copy(update=measured),
            pictures=keep_pictures(image.pixels, frames) if frames and not image.is_absent else {},
        )
