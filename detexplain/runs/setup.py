"""What a study of a model on a dataset starts from: the model, the chosen images and a folder."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any, Generic

from detexplain.adapters.detector import NMS_IOU, Detector
from detexplain.core.errors import InputError, check_choice, notify, noting
from detexplain.core.labels import find_label
from detexplain.core.targets import TargetsLike
from detexplain.data.account import listed
from detexplain.data.dataset import Sample
from detexplain.data.load import choose_samples, load_dataset, typed_dataset
from detexplain.io.archive import Json
from detexplain.io.files import sha256
from detexplain.perturb.fills import MAP_FILLS
from detexplain.runs.dispatch import Dispatcher
from detexplain.runs.folder import RunFolder
from detexplain.runs.identity import check_same_model
from detexplain.runs.manifest import NAME, Conflicts, Given, Manifest, ModelInfo, read_manifest
from detexplain.runs.pools import open_pool
from detexplain.runs.record import P, Record
from detexplain.runs.settings import RunSettings
from detexplain.runs.work import Job, is_done
from detexplain.system.progress import progress_bar

Left = list[tuple[Sample, Record[Any] | None]]  # images with work left, and what is stored of each


class Setup(Generic[P]):
    """Reads and checks everything. Nothing is written before `start`."""

    def __init__(
        self, settings: RunSettings, payload: type[P], truth: TargetsLike | None = None
    ) -> None:
        check_choice("fill", settings.fill or "black", MAP_FILLS)
        if settings.workers and settings.ray:
            raise InputError("Give --workers or --ray, not both. On Ray, each CPU is a worker.")
        shard = settings.shard_slice()
        self.settings, self.folder = settings, RunFolder(settings.out, payload)
        self._notes: list[str] = []  # which the summary and the page repeat
        labelled = settings.annotations is not None
        if labelled and truth is not None:
            raise InputError("Give --annotations or --truth, not both.")
        with noting(self._notes):
            # Bad annotations are refused at once: a model takes seconds to import, or a download.
            if labelled:
                dataset = load_dataset(settings.images, settings.annotations, split=settings.split)
            from detexplain.adapters.load import load_model

            model = load_model(settings.model, **settings.model_options())
            self.model = model = _as_begun(model, settings.out)
            self.threshold = model.threshold if settings.threshold is None else settings.threshold
            self.classes = sorted(
                {model.labels[find_label(c, model.labels)] for c in settings.classes}
            )
            if truth is not None:
                dataset = typed_dataset(settings.images, truth, model.labels)
            elif not labelled:
                dataset = load_dataset(settings.images, None, model.is_classifier, settings.split)
        self.dataset = dataset
        self.is_whole = settings.images is None or settings.images.is_dir()
        self._digest = dataset.digest() if labelled or truth is not None else None
        labels = dataset.match_labels(model.labels, settings.class_map, self.is_whole)
        chosen = choose_samples(dataset, settings.ids, settings.limit, settings.seed)
        self.chosen = [sample.renamed(labels) for sample in chosen]  # by all shards
        self.samples = self.chosen[shard]

    def describe(self, plan: str) -> str:
        account = self.dataset.account
        return "\n".join([str(self.model), *account.overview(), *account.cautions(), plan])

    def announce(self, plan: str, progress: bool) -> None:
        """`describe`, before the first pass. Cautions are notices, which even a quiet run gives."""
        if progress:
            print(self.model, *self.dataset.account.overview(), sep="\n", file=sys.stderr)
        for caution in self.dataset.account.cautions():
            notify(caution)
        if progress:
            print(plan, file=sys.stderr)

    def manifest(
        self, kind: str, resolved: Json | None = None, defaults: Json | None = None
    ) -> Manifest:
        """With the options that are declared as stored.

        `resolved` adds to those, or replaces what was given by what it came to mean. `defaults` are
        the values that such settings had in runs from before they existed.
        """
        model, settings = self.model, self.settings
        stored = settings.stored()
        declared = type(settings).model_construct().model_dump(mode="json", include=set(stored))
        selection = {"nms_iou": model.effective_nms_iou, "max_detections": model.max_detections}
        usual = {"nms_iou": NMS_IOU if model.needs_nms else 1, "max_detections": None}
        levels = list(model.levels) if isinstance(model.levels, tuple) else model.levels
        return Manifest(
            kind=kind,
            model=ModelInfo(
                name=model.name,
                checksum=model.checksum,
                labels=list(model.labels),
                class_term=model.class_term,
            ),
            annotations=self._digest,
            settings=stored
            | {"threshold": self.threshold, "levels": levels}
            | selection
            | (resolved or {}),
            defaults=declared | usual | {"levels": None} | (defaults or {}),
            details={"notes": self._notes, "dataset": self.dataset.account.model_dump(mode="json")},
            given=Given(
                model=list(model.flags),
                annotations=str(settings.annotations)
                if isinstance(settings.annotations, Path)
                else None,
            ),
        )

    def check(self, manifest: Manifest, conflicts: Conflicts | None = None) -> None:
        """Refuse settings, images or a model that are not those of the run in the folder."""
        self.folder.joined(manifest, conflicts)
        finished, missing = list[str](), list[str]()
        for sample in self.samples:
            record = self.folder.read(sample.id)
            started = record is not None and record.detections is not None
            if sample.path is None:
                (finished if started else missing).append(sample.name)
            elif record and started and record.sha256 != sha256(sample.path):
                raise InputError(
                    f"These images conflict with the run in {self.folder.path}: {sample.path} is "
                    "not the file that it explained. Use the run's images, or another --out."
                )
        if not self.model.checksum_is_complete:
            check_same_model(self.model, self.folder, self.dataset.samples)
        where = self.dataset.account.folder
        if missing:
            notify(f"Missing from {where}, and counted as failed: {listed(missing)}.")
        if finished:
            notify(f"No longer in {where}: {listed(finished)}. Their results stay as they are.")

    def unfinished(self, job: Job, samples: list[Sample] | None = None) -> Left:
        left: Left = []
        for sample in self.samples if samples is None else samples:
            record = self.folder.read(sample.id)
            gone = sample.path is None and record is not None and record.detections is not None
            if not (gone or is_done(job, record)):
                left.append((sample, record))
        return left

    def start(self, manifest: Manifest, conflicts: Conflicts | None = None) -> None:
        self.folder.join(manifest, conflicts)
        if self.is_whole:
            self.folder.forget_failures(keep={sample.id for sample in self.dataset.samples})

    def execute(self, job: Job, left: Left, title: str, progress: bool) -> None:
        if not left:
            return
        deadly = any(record and record.killed_worker for _, record in left)
        pool = open_pool(job, len(left), self.settings.workers, self.settings.ray, isolate=deadly)
        with closing(pool), progress_bar(title, len(left), "images", progress) as advance:
            Dispatcher(job, pool, self.folder, advance).run(sample for sample, _ in left)


def _as_begun(model: Detector, folder: Path) -> Detector:
    """A run goes on as it began, so that unlike results are never pooled."""
    if not (folder / NAME).is_file() or read_manifest(folder).releases[0] != "0.1.0":
        return model
    if (first := model.as_first_released()) is not model:
        notify(
            f"Release 0.1.0 began this run, so {model.name} runs as it did then. For its own "
            "library's input and NMS, use another --out."
        )
    return first
