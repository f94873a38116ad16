"""Counting the work that a sweep has left, and estimating how long it will take."""

from detexplain.methods.resolve import find_method
from detexplain.metrics.evaluate import metric_passes
from detexplain.runs.record import Record
from detexplain.runs.setup import Pending
from detexplain.runs.timing import planned_passes
from detexplain.studies.sweep.columns import COLUMNS
from detexplain.studies.sweep.job import SweepJob
from detexplain.studies.sweep.payload import SweepPayload


def describe_plan(job: SweepJob, pending: Pending, done: int) -> str:
    """Describe the work that is left, assuming the most boxes allowed on every unseen image."""
    text = f"Images: {len(pending):,} to do, {done:,} already done."
    passes = sum(_passes(job, record) for sample, record in pending if sample.source)
    if not passes:
        return text
    return f"{text} {planned_passes(job.model, passes)} Images with fewer boxes take less."


def _passes(job: SweepJob, record: Record[SweepPayload] | None) -> int:
    """Return the forward passes that one image still needs for its maps and metrics."""
    if record is None or record.detections is None:
        payload, boxes, passes = SweepPayload(), job.top, 1
    else:
        payload, boxes, passes = record.payload, len(record.payload.targets), 0
    if not boxes:
        return 0
    shared: dict[str, set[str]] = {}
    for method, options in job.methods.items():
        if method not in payload.results:
            passes += find_method(options.method).total_passes(options.budget, boxes)
        for metric, fill in map(COLUMNS.__getitem__, payload.lacking(method, job.columns)):
            passes += boxes * metric_passes([metric], job.steps)[0]
            shared.setdefault(fill, set()).add(metric)
    return passes + sum(metric_passes(list(names), job.steps)[1] for names in shared.values())
