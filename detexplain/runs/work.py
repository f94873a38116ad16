"""The work on one image. No file is read or written here, so the work can run on any machine."""

import copy
import traceback
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from detexplain.adapters.detector import MAX_DETECTIONS, Detector
from detexplain.core.detections import DetectionTable
from detexplain.core.errors import InputError, Notice
from detexplain.core.frame import size_of
from detexplain.data.dataset import Sample, TrueBox
from detexplain.data.near_duplicates import fingerprint
from detexplain.data.sources import ImageSource
from detexplain.evaluation.matching import AP_THRESHOLD
from detexplain.probe.image import ModelImage
from detexplain.probe.tally import counting_passes
from detexplain.runs.record import Record, validation_name
from detexplain.system.threads import one_blas_thread

_DETECTIONS_PER_OBJECT = 3  # in an image with more objects than COCO's cap allows
_MOST_CANDIDATES = 3000
_VALIDATION_THRESHOLD = 0.001


def detection_cap(model: Detector, truth: Sequence[TrueBox] | None) -> int | None:
    """Return the most detections to keep for an image, or None for the model's own cap.

    A classifier keeps only its best class, since its other classes are not errors. A crowded image
    gets a higher cap, unless the user set one.
    """
    if model.is_classifier:
        return 1
    crowded = len(truth or ()) > MAX_DETECTIONS and not model.max_detections
    return _DETECTIONS_PER_OBJECT * len(truth or ()) if crowded else None


@dataclass(frozen=True, eq=False)
class LoadedImage(ModelImage):
    """A decoded image of a run, which computes the detection tables that its record keeps."""

    source: ImageSource | None = None  # for a job that reads more of it, such as a clip's frames

    @property
    def is_absent(self) -> bool:
        """Return whether the pixels are a flat grey stand-in for a photo that is missing."""
        return not any(self.pixels.strides)

    def scored_detections(
        self, truth: Sequence[TrueBox] | None, nms_iou: float | None = None
    ) -> DetectionTable:
        """Return the detections that AP is computed from, including low-confidence ones."""
        model = self.model
        floor = min(AP_THRESHOLD, model.threshold)
        top = detection_cap(model, truth)
        return self.detect(threshold=floor, nms_iou=nms_iou, top=top).table(model.labels)

    @cached_property
    def as_validated(self) -> "LoadedImage":
        """Return this image preprocessed as the model's own validation would do it."""
        frame = None if self.given_frame else self.model.validation_frame(self.pixels)
        return self if frame is None else LoadedImage(self.model, self.pixels, frame)

    def validation_tables(
        self, name: str | None = None, nms_iou: float | None = None
    ) -> dict[str, DetectionTable]:
        """Return the table of boxes that `yolo val` scores, or no table for other models.

        That table includes weaker boxes, may list a box under several classes, and is not clipped
        to the image.
        """
        if not self.model.rules.own_validation:
            return {}
        model = copy.copy(self.model)
        image = self.as_validated
        model.multi_label = True
        model.rules = replace(model.rules, clip=False)
        top = model.validation_cap
        boxes = model.select(
            image.proposals, image.frame, threshold=_VALIDATION_THRESHOLD, nms_iou=nms_iou, top=top
        )
        return {validation_name(name): boxes.table(model.labels)}

    def candidates(self) -> DetectionTable:
        """Return the best pairs of proposal and class before NMS, to show what NMS removed."""
        proposals = self.proposals
        confidence = proposals.objectness[:, None] * proposals.probabilities
        rows, classes = np.nonzero(confidence > AP_THRESHOLD)
        best = np.argsort(-confidence[rows, classes], kind="stable")[:_MOST_CANDIDATES]
        rows, classes = rows[best], classes[best]
        columns = self.frame.to_image(proposals.xyxy[rows]), confidence[rows, classes], classes
        return DetectionTable.from_rows(np.column_stack(columns).astype(np.float32))


class Job(Protocol):
    """The work that one phase of a study needs on every image."""

    @property
    def model(self) -> Detector: ...
    def is_done(self, record: Record[Any]) -> bool:
        """Return whether the record already holds this job's results."""

    def extend(self, record: Record[Any], image: LoadedImage) -> Record[Any]:
        """Add this job's results to a record, which already holds the image's detections."""


@dataclass(frozen=True)
class Task:
    """Everything that a worker needs to process one image, apart from the job."""

    sample: Sample  # its source holds the image's content, not just a path
    record: Record[Any]  # what earlier runs stored, with its maps, or an empty record
    job_fields: Mapping[str, Any]  # this image's overrides of the job's fields


def job_with(job: Job, fields: Mapping[str, Any]) -> Job:
    """Return the job with one image's own values in place of some of its fields."""
    return replace(job, **fields) if fields else job  # type: ignore[type-var]


def is_done(job: Job, record: Record[Any] | None) -> bool:
    if record is None or record.detections is None or record.error:
        return False
    return job.is_done(record)


def failure(
    record: Record[Any], error: BaseException | str, *, killed_worker: bool = False
) -> Record[Any]:
    """Return an empty record that holds the error, and a traceback if it was unexpected."""
    message = str(error)
    trace = None
    if not isinstance(error, InputError | str):
        message = f"{type(error).__name__}: {error}"
        trace = "".join(traceback.format_exception(error))
    return Record(
        image=record.image,
        file=record.file,
        payload=type(record.payload)(),
        error=message,
        traceback=trace,
        killed_worker=killed_worker,
    )


def process(job: Job, task: Task) -> Record[Any]:
    """Return the image's record with all that the job asks for, or with the reason it failed.

    Its `passes` are those of this call alone, which `RunFolder.add` adds to the stored ones.
    """
    record = task.record
    sample = task.sample
    try:
        with (
            warnings.catch_warnings(record=True) as caught,
            one_blas_thread(),
            counting_passes() as tally,
        ):
            warnings.simplefilter("always", Notice)
            image = LoadedImage(job.model, sample.pixels(job.model.levels), source=sample.source)
            assert sample.source is not None
            if record.detections is None:
                detections = sample.predicted
                if detections is None:
                    detections = image.scored_detections(sample.truth)
                record = replace(
                    record,
                    file=sample.name,
                    path=sample.location,
                    sha256=sample.source.checksum(),
                    truth=sample.truth,
                    checked=sample.checked,
                    group=sample.group,
                    detections=detections,
                )
            if validation_name(None) not in record.tables:
                tables = record.tables | image.validation_tables()
                record = replace(record, tables=tables, most_objects=job.model.most_objects)
            if record.fingerprint is None and not image.is_absent:
                record = replace(record, fingerprint=fingerprint(image.pixels))
            record = job_with(job, task.job_fields).extend(
                replace(record, size=size_of(image.pixels)), image
            )
            record = replace(record, passes=tally.passes)
    except Exception as error:  # one image must not end a run of thousands
        return failure(record, error)
    notes = tuple(str(entry.message) for entry in caught if entry.category is Notice)
    return replace(record, notes=notes, error=None, traceback=None, killed_worker=False)
