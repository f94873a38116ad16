"""What every kind of run starts from: a model, the chosen images, and a folder."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

from detexplain.adapters.load import load_model
from detexplain.core.errors import InputError, notify
from detexplain.core.labels import find_label
from detexplain.core.targets import TargetsLike
from detexplain.data.dataset import Sample, listed
from detexplain.data.load import choose_samples, load_dataset, typed_dataset
from detexplain.io.archive import Json
from detexplain.io.files import sha256
from detexplain.runs.dispatch import dispatch
from detexplain.runs.folder import RunFolder
from detexplain.runs.pools import open_pool
from detexplain.runs.record import Record
from detexplain.runs.settings import MODEL_OPTIONS, RunSettings
from detexplain.runs.work import Job, is_done
from detexplain.system.progress import progress_bar


class Setup:
    """Reads and checks everything, and writes nothing."""

    def __init__(self, settings: RunSettings, truth: TargetsLike | None = None) -> None:
        self.settings, self.folder = settings, RunFolder(settings.out)
        options = {key: value for key in MODEL_OPTIONS if (value := getattr(settings, key))}
        self.model = model = load_model(settings.model, **options)
        self.threshold = model.threshold if settings.threshold is None else settings.threshold
        self.classes = sorted({model.labels[find_label(c, model.labels)] for c in settings.classes})
        if truth is None:
            dataset = load_dataset(settings.images, settings.annotations, model.is_classifier)
        elif settings.annotations:
            raise InputError("Give --annotations or --truth, not both.")
        else:
            dataset = typed_dataset(settings.images, truth, model.labels)
        self._digest = dataset.digest() if settings.annotations or truth is not None else None
        chosen = choose_samples(dataset, settings.ids, settings.limit, settings.seed)
        chosen = chosen[settings.shard_slice()]
        if missing := [sample.name for sample in chosen if sample.path is None]:
            notify(f"Missing from {settings.images}, and counted as failed: {listed(missing)}.")
        labels = dataset.match_labels(model.labels, settings.class_map, settings.images.is_dir())
        self._known = {sample.id for sample in dataset.samples}
        self.samples = [_relabel(sample, labels) for sample in chosen]

    def manifest(self, kind: str, fixed: Json) -> Json:
        """`fixed` holds the kind's own settings that can't change within a run."""
        model, settings = self.model, self.settings
        shared = {key: getattr(settings, key) for key in ("seed", "class_map")}
        return {
            "kind": kind,
            "model": {
                "name": model.name,
                "checksum": model.checksum,
                "labels": list(model.labels),
                "class_term": model.class_term,
            },
            "annotations": self._digest,
            "settings": shared | {"threshold": self.threshold} | fixed,
            "methods": {},
            "metrics": [],
            # Only for the report's commands: a run may move, so these are never compared.
            "given": {
                "model": list(model.flags),
                "annotations": settings.annotations and str(settings.annotations),
            },
        }

    def unfinished(
        self, job: Job, manifest: Json, samples: list[Sample] | None = None
    ) -> list[tuple[Sample, Record | None]]:
        """The images with work left, and what is stored of each. Refuses any conflict."""
        self.folder.joined(manifest)
        left = []
        for sample in self.samples if samples is None else samples:
            record = self.folder.read(sample.id, maps=False)
            if record and record.sha256 and sample.path and record.sha256 != sha256(sample.path):
                raise InputError(
                    f"These images conflict with the run in {self.folder.path}: {sample.path} is "
                    "not the file that it explained. Use the run's images, or another --out."
                )
            if not is_done(job, record):
                left.append((sample, record))
        return left

    def start(self, manifest: Json) -> None:
        self.folder.join(manifest)
        if self.settings.images.is_dir():
            self.folder.forget_failures(keep=self._known)

    def execute(self, job: Job, samples: list[Sample], title: str, progress: bool) -> None:
        if samples:
            pool = open_pool(job, len(samples), self.settings.workers, self.settings.ray)
            with closing(pool), progress_bar(title, len(samples), "images", progress) as advance:
                dispatch(job, samples, pool, self.folder, advance)


def _relabel(sample: Sample, labels: Mapping[str, str]) -> Sample:
    if sample.truth is None:
        return sample
    truth = tuple(box._replace(label=labels.get(box.label, box.label)) for box in sample.truth)
    return replace(sample, truth=truth)
