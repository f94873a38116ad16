"""The work on one image. It reads and writes no file, so it can run on any machine."""

import hashlib
import io
import warnings
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from detexplain.core.detector import Detector
from detexplain.core.errors import InputError, Notice
from detexplain.core.explanation import Explanation
from detexplain.core.frame import size_of
from detexplain.core.images import decode_image
from detexplain.data.dataset import Sample
from detexplain.data.load import image_seed
from detexplain.masking.probe import Probe
from detexplain.methods.explain import explain_targets
from detexplain.methods.options import Options
from detexplain.metrics.curves import step_fractions
from detexplain.metrics.evaluate import CURVES, Judge
from detexplain.metrics.precision import AP_DETECTIONS, AP_THRESHOLD
from detexplain.runs.record import Record, Result
from detexplain.runs.settings import COLUMNS


@dataclass(frozen=True)
class Job:
    """What is the same for every image."""

    model: Detector
    methods: dict[str, Options]
    columns: tuple[str, ...]
    threshold: float
    classes: tuple[str, ...]
    top: int
    fill: str
    steps: int | None
    seed: int

    def is_done(self, record: Record | None) -> bool:
        if record is None or record.detections is None or record.error:
            return False
        return not record.targets or all(
            method in record.results and not record.lacking(method, self.columns)
            for method in self.methods
        )


@dataclass(frozen=True)
class Task:
    sample: Sample
    content: bytes  # of the image file
    record: Record | None  # what earlier runs stored, with its maps


def failure(sample: Sample, error: BaseException | str) -> Record:
    known = isinstance(error, InputError | str)
    message = str(error) if known else f"{type(error).__name__}: {error}"
    return Record(sample.id, sample.name, error=message)


def process(job: Job, task: Task) -> Record:
    """The image's record with all that the job asks for, or with the reason that it failed."""
    try:
        # One BLAS thread, so that sums run in the same order on every machine size.
        with warnings.catch_warnings(record=True) as caught, threadpool_limits(1, "blas"):
            warnings.simplefilter("always", Notice)
            record = _process(job, task)
    except Exception as error:  # one image must not end a run of thousands
        return failure(task.sample, error)
    notes = tuple(str(entry.message) for entry in caught if entry.category is Notice)
    return replace(record, notes=notes, error=None)


def _process(job: Job, task: Task) -> Record:
    sample = task.sample
    pixels = decode_image(io.BytesIO(task.content), sample.name, sample.size)
    if sample.size not in (None, size := size_of(pixels)):
        raise InputError(
            f"The image {sample.name} is {size}, but its boxes were drawn on {sample.size}. "
            "Use the image that was annotated."
        )
    record = task.record
    if record is None or record.detections is None:
        record = _detect(job, task, pixels)
    if not record.targets:
        return record

    frame, targets = job.model.prepare(pixels), list(record.targets)
    fills = {COLUMNS[column][1] for column in job.columns}
    fractions, seed = step_fractions(job.steps), image_seed(job.seed, sample.id)
    judges = {f: Judge(Probe(job.model, frame, targets, f), fractions, seed) for f in fills}
    results, maps = dict(record.results), dict(record.maps)
    for method, options in job.methods.items():
        if method not in maps:
            own = replace(options, seed=image_seed(options.seed, sample.id))
            maps[method], total = explain_targets(job.model, pixels, targets, own, job.fill, False)
            results[method] = Result(
                [one.passes for one in maps[method]], total, maps[method][0].seconds
            )
        for column in record.lacking(method, job.columns):
            results[method] = _measured(results[method], column, maps[method], judges)
    return replace(record, results=results, maps=maps)


def _detect(job: Job, task: Task, pixels: np.ndarray) -> Record:
    # NMS keeps the same best boxes at any lower threshold, so one pass serves AP and targets.
    found = job.model.detect(
        pixels, threshold=min(AP_THRESHOLD, job.threshold), top=3 * AP_DETECTIONS
    )
    classes = [job.model.labels.index(label) for label in found.labels]
    confident = found[found.confidence > job.threshold]
    targets = [target for target in confident if not job.classes or target.label in job.classes]
    return Record(
        task.sample.id,
        task.sample.name,
        sha256=hashlib.sha256(task.content).hexdigest(),
        truth=task.sample.truth,
        detections=np.column_stack([found.xyxy, found.confidence, classes])[:AP_DETECTIONS],
        targets=tuple(targets[: job.top]),
    )


def _measured(
    result: Result, column: str, maps: list[Explanation], judges: dict[str, Judge]
) -> Result:
    metric, fill = COLUMNS[column]
    found = [judges[fill].measure(index, one.heat, [metric]) for index, one in enumerate(maps)]
    curves = result.curves
    if metric in CURVES:
        curves = curves | {column: [getattr(one, f"{metric}_curve").tolist() for one in found]}
    metrics = result.metrics | {column: [getattr(one, metric) for one in found]}
    return replace(result, metrics=metrics, curves=curves)
