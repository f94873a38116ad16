"""What a sweep has left to do, and about how long that will take."""

import time
from dataclasses import dataclass

import numpy as np

from detexplain.core.detections import Target
from detexplain.core.errors import InputError
from detexplain.core.files import sha256
from detexplain.core.images import read_image
from detexplain.core.progress import duration
from detexplain.data.dataset import Sample
from detexplain.masking.probe import Probe
from detexplain.metrics.evaluate import metric_passes
from detexplain.runs.folder import RunFolder
from detexplain.runs.record import Record
from detexplain.runs.settings import COLUMNS
from detexplain.runs.work import Job


@dataclass(frozen=True)
class Plan:
    samples: list[Sample]  # with work left
    done: int
    passes: int  # if every image not yet seen has as many boxes as allowed


def make_plan(job: Job, samples: list[Sample], folder: RunFolder) -> Plan:
    left, passes = [], 0
    for sample in samples:
        record = folder.read(sample.id, maps=False)
        if record and record.sha256 and sample.path and record.sha256 != sha256(sample.path):
            raise InputError(
                f"These images conflict with the run in {folder.path}: {sample.path} is not the "
                "file that it explained. Use the run's images, or another --out."
            )
        if not job.is_done(record):
            left.append(sample)
            passes += _passes(job, record) if sample.path else 0
    return Plan(left, len(samples) - len(left), passes)


def describe(plan: Plan, job: Job) -> str:
    text = f"Images: {len(plan.samples):,} to do, {plan.done:,} already done."
    if not plan.passes:
        return text
    seconds = _seconds_per_pass(job, plan.samples)
    return (
        f"{text} Planned: up to {plan.passes:,} passes, about {duration(plan.passes * seconds)} "
        f"on this machine ({1000 * seconds:.1f} ms a pass). Images with fewer boxes take less."
    )


def _passes(job: Job, record: Record | None) -> int:
    if record is None or record.detections is None:
        record, boxes, passes = Record("", ""), job.top, 1
    else:
        boxes, passes = len(record.targets), 0
    if not boxes:
        return 0
    shared: dict[str, set[str]] = {}
    for method, options in job.methods.items():
        if method not in record.results:
            passes += options.budget
        for metric, fill in map(COLUMNS.__getitem__, record.lacking(method, job.columns)):
            passes += boxes * metric_passes([metric], job.steps)[0]
            shared.setdefault(fill, set()).add(metric)
    return passes + sum(metric_passes(list(names), job.steps)[1] for names in shared.values())


def _seconds_per_pass(job: Job, samples: list[Sample]) -> float:
    try:
        pixels = read_image(next(sample.path for sample in samples if sample.path))
    except InputError:  # the sweep itself records a bad image
        pixels = np.zeros((480, 640, 3), np.uint8)
    frame = job.model.prepare(pixels)
    probe = Probe(job.model, frame, [Target((0, 0, *frame.image_size), job.model.labels[0])])
    shown = np.ones(frame.size[::-1], bool)
    count = job.model.lanes * job.model.batch_size
    probe.run(lambda _: shown, count)  # the first passes also start the engine
    while True:
        start = time.perf_counter()
        probe.run(lambda _: shown, count)
        if (spent := time.perf_counter() - start) > 0.15 or count >= 64:
            return spent / count
        count *= 2
