"""What a sweep has left to do, and about how long that will take."""

import time

import numpy as np

from detexplain.core.detections import Target
from detexplain.core.errors import InputError
from detexplain.core.partition import grid_partition
from detexplain.data.dataset import Sample
from detexplain.io.images import read_image
from detexplain.methods.resolve import find_method
from detexplain.metrics.evaluate import metric_passes
from detexplain.perturb.masks import CellMasks
from detexplain.probe.probe import Probe
from detexplain.runs.record import Record
from detexplain.runs.settings import COLUMNS
from detexplain.runs.sweep_job import SweepJob
from detexplain.system.progress import duration


def describe_plan(job: SweepJob, left: list[tuple[Sample, Record | None]], done: int) -> str:
    """Counts as if every image not yet seen had as many boxes as allowed."""
    text = f"Images: {len(left):,} to do, {done:,} already done."
    passes = sum(_passes(job, record) for sample, record in left if sample.path)
    if not passes:
        return text
    seconds = _seconds_per_pass(job, [sample for sample, _ in left])
    return (
        f"{text} Planned: up to {passes:,} passes, about {duration(passes * seconds)} on this "
        f"machine ({1000 * seconds:.1f} ms a pass). Images with fewer boxes take less."
    )


def _passes(job: SweepJob, record: Record | None) -> int:
    if record is None or record.detections is None:
        record, boxes, passes = Record("", ""), job.top, 1
    else:
        boxes, passes = len(record.targets), 0
    if not boxes:
        return 0
    shared: dict[str, set[str]] = {}
    for method, options in job.methods.items():
        if method not in record.results:
            passes += options.budget * (boxes if find_method(options.method).per_box else 1)
        for metric, fill in map(COLUMNS.__getitem__, record.lacking(method, job.columns)):
            passes += boxes * metric_passes([metric], job.steps)[0]
            shared.setdefault(fill, set()).add(metric)
    return passes + sum(metric_passes(list(names), job.steps)[1] for names in shared.values())


def _seconds_per_pass(job: SweepJob, samples: list[Sample]) -> float:
    try:
        pixels = read_image(next(sample.path for sample in samples if sample.path))
    except InputError:  # the sweep itself records a bad image
        pixels = np.zeros((480, 640, 3), np.uint8)
    frame = job.model.prepare(pixels)
    probe = Probe(job.model, frame, [Target((0, 0, *frame.image_size), job.model.labels[0])])
    shown = CellMasks(grid_partition(frame.size, 1), lambda _: np.ones(1, bool))
    count = job.model.threads * job.model.batch_size
    probe.run(shown, count)  # the first passes also start the engine
    while True:
        start = time.perf_counter()
        probe.run(shown, count)
        if (spent := time.perf_counter() - start) > 0.15 or count >= 64:
            return spent / count
        count *= 2
