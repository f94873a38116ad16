"""The work on one image. It reads and writes no file, so it can run on any machine."""

import hashlib
import io
import warnings
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError, Notice
from detexplain.core.frame import size_of
from detexplain.data.dataset import Sample
from detexplain.io.images import decode_image
from detexplain.metrics.precision import AP_DETECTIONS, AP_THRESHOLD
from detexplain.runs.record import Record
from detexplain.system.threads import one_blas_thread


class Job(Protocol):
    """What a run wants of every image. Its records already hold the image's detections."""

    @property
    def model(self) -> Detector: ...
    def is_done(self, record: Record) -> bool: ...
    def extend(self, record: Record, pixels: np.ndarray) -> Record: ...


@dataclass(frozen=True)
class Task:
    sample: Sample
    content: bytes  # of the image file
    record: Record | None  # what earlier runs stored, with its maps


def is_done(job: Job, record: Record | None) -> bool:
    return record is not None and record.detections is not None and job.is_done(record)


def failure(sample: Sample, error: BaseException | str) -> Record:
    known = isinstance(error, InputError | str)
    message = str(error) if known else f"{type(error).__name__}: {error}"
    return Record(sample.id, sample.name, error=message)


def process(job: Job, task: Task) -> Record:
    """The image's record with all that the job asks for, or with the reason that it failed."""
    try:
        with warnings.catch_warnings(record=True) as caught, one_blas_thread():
            warnings.simplefilter("always", Notice)
            pixels = _pixels(task)
            started = task.record if task.record and task.record.detections is not None else None
            record = job.extend(started or _start(job.model, task, pixels), pixels)
    except Exception as error:  # one image must not end a run of thousands
        return failure(task.sample, error)
    notes = tuple(str(entry.message) for entry in caught if entry.category is Notice)
    return replace(record, notes=notes, error=None)


def _pixels(task: Task) -> np.ndarray:
    sample = task.sample
    pixels = decode_image(io.BytesIO(task.content), sample.name, sample.size)
    if sample.size not in (None, size := size_of(pixels)):
        raise InputError(
            f"The image {sample.name} is {size}, but its boxes were drawn on {sample.size}. "
            "Use the image that was annotated."
        )
    return pixels


def _start(model: Detector, task: Task, pixels: np.ndarray) -> Record:
    top = 1 if model.is_classifier else AP_DETECTIONS  # a classifier's other classes are no errors
    found = model.detect(pixels, threshold=min(AP_THRESHOLD, model.threshold), top=top)
    return Record(
        task.sample.id,
        task.sample.name,
        path=str(task.sample.path),
        sha256=hashlib.sha256(task.content).hexdigest(),
        truth=task.sample.truth,
        detections=found.rows(model.labels),
    )
