"""`sweep`: from settings to a finished run folder."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from detexplain.adapters.load import load_model
from detexplain.core.archive import Json
from detexplain.core.errors import notify
from detexplain.core.files import PathLike
from detexplain.core.labels import Names, find_label
from detexplain.core.progress import progress_bar
from detexplain.data.dataset import Sample, listed
from detexplain.data.load import choose_samples, load_dataset
from detexplain.runs.dispatch import dispatch
from detexplain.runs.folder import RunFolder
from detexplain.runs.plan import describe, make_plan
from detexplain.runs.pools import open_pool
from detexplain.runs.run import Run, finish
from detexplain.runs.settings import Settings, load_settings
from detexplain.runs.work import Job


def sweep(
    model: Any = None,
    *,
    config: PathLike | None = None,
    images: PathLike | None = None,
    annotations: PathLike | None = None,
    out: PathLike | None = None,
    class_map: Mapping[str, str] | None = None,
    ids: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    classes: Sequence[str] | None = None,
    top: int | None = None,
    methods: Sequence[str] | None = None,
    budget: int | str | None = None,
    grid: int | None = None,
    fill: str | None = None,
    metrics: Sequence[str] | None = None,
    steps: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    shard: str | None = None,
    cfg: PathLike | None = None,
    names: Names | None = None,
    size: int | str | tuple[int, int] | None = None,
    layout: str | None = None,
    batch_size: int | None = None,
    engine: str | None = None,
    progress: bool = True,
) -> Run:
    """Explain a dataset's detections with several methods, measure the maps, and summarise.

    Each keyword is a flag of `detexplain sweep` and a key of the TOML file `config`, which it
    overrides. The same call resumes; more images, methods or metrics extend the run. A bad
    image is recorded in `Run.failures`, and the rest goes on.
    """
    given = dict(locals())
    del given["config"], given["progress"]
    return Sweep(load_settings(config, given)).run(progress)


class Sweep:
    """A sweep that is checked and planned, but has written nothing yet."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = RunFolder(settings.out)
        self._job = _job(settings)
        dataset = load_dataset(settings.images, settings.annotations, self._job.model.is_classifier)
        chosen = choose_samples(dataset, settings.ids, settings.limit, settings.seed)
        chosen = chosen[settings.shard_slice()]
        if missing := [sample.name for sample in chosen if sample.path is None]:
            notify(f"Missing from {settings.images}, and counted as failed: {listed(missing)}.")
        labels = dataset.match_labels(self._job.model.labels, settings.class_map)
        digest = dataset.digest() if settings.annotations else None
        self._manifest = _manifest(settings, self._job, digest)
        self._folder.joined(self._manifest)
        self._plan = make_plan(self._job, [_relabel(one, labels) for one in chosen], self._folder)

    def describe(self) -> str:
        return f"{self._job.model}\n{describe(self._plan, self._job)}"

    def run(self, progress: bool) -> Run:
        self._folder.join(self._manifest)
        if progress:
            print(self.describe(), file=sys.stderr)
        if samples := self._plan.samples:
            pool = open_pool(self._job, len(samples), self._settings.workers, self._settings.ray)
            with closing(pool), progress_bar("sweep", len(samples), "images", progress) as advance:
                dispatch(self._job, samples, pool, self._folder, advance)
        return finish(self._folder)


def _job(settings: Settings) -> Job:
    model = load_model(
        settings.model,
        cfg=settings.cfg,
        names=settings.names,
        layout=settings.layout,
        size=settings.size,
        batch_size=settings.batch_size,
        engine=settings.engine or "auto",
    )
    return Job(
        model=model,
        methods=settings.method_options(),
        columns=settings.metrics,
        threshold=model.threshold if settings.threshold is None else settings.threshold,
        classes=tuple(
            sorted({model.labels[find_label(c, model.labels)] for c in settings.classes})
        ),
        top=settings.top or model.top,
        fill=settings.fill,
        steps=settings.steps,
        seed=settings.seed,
    )


def _manifest(settings: Settings, job: Job, annotations: str | None) -> Json:
    fixed = {key: getattr(job, key) for key in ("seed", "threshold", "top", "fill", "steps")}
    model = job.model
    return {
        "kind": "sweep",
        "model": {
            "name": model.name,
            "checksum": model.checksum,
            "labels": list(model.labels),
            "class_term": model.class_term,
        },
        "annotations": annotations,
        "settings": fixed | {"classes": list(job.classes), "class_map": settings.class_map},
        "methods": {method: asdict(options) for method, options in job.methods.items()},
        "metrics": list(job.columns),
    }


def _relabel(sample: Sample, labels: Mapping[str, str]) -> Sample:
    if sample.truth is None:
        return sample
    truth = tuple(box._replace(label=labels.get(box.label, box.label)) for box in sample.truth)
    return replace(sample, truth=truth)
