"""The common start of a study on a dataset: load the model, choose images, open the folder."""

import contextlib
import copy
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, Protocol

import detexplain
from detexplain.adapters.detector import NMS_IOU, Detector
from detexplain.adapters.predicted import Predicted
from detexplain.core.errors import InputError, check_choice, notify, noting
from detexplain.core.labels import find_label
from detexplain.core.targets import TargetsLike
from detexplain.data.account import counted, listed
from detexplain.data.dataset import Dataset, ImageId, Sample
from detexplain.data.load import choose_samples, load_dataset, typed_dataset
from detexplain.data.predictions.load import load_predicted
from detexplain.io.archive import Json
from detexplain.io.levels import parse_levels
from detexplain.options import MapOptions
from detexplain.perturb.fills import MAP_FILLS
from detexplain.runs.commands import command_flags
from detexplain.runs.dispatch import Dispatcher, JobFields
from detexplain.runs.folder import RunFolder
from detexplain.runs.identity import check_same_model
from detexplain.runs.manifest import Conflicts, Invocation, Manifest, ModelInfo
from detexplain.runs.pools import Pool, open_pool
from detexplain.runs.record import P, Record
from detexplain.runs.revision import Revision
from detexplain.runs.settings import RunSettings, shard_slice
from detexplain.runs.work import Job, is_done
from detexplain.system.progress import progress_bar

Pending = list[tuple[Sample, Record[Any] | None]]  # images with work left, and their records


class Work(Protocol):
    """A function that processes pending images on the workers, and stores their records."""

    def __call__(
        self, pending: Pending, title: str, progress: bool, fields: JobFields | None = None
    ) -> None: ...


class Setup(Generic[P]):
    """Loads and checks a study's model, data and run folder. Nothing is written before `start`."""

    def __init__(
        self,
        settings: RunSettings,
        payload: type[P],
        truth: TargetsLike | None = None,
        predictions: Path | None = None,
    ) -> None:
        if isinstance(settings, MapOptions):
            check_choice("fill", settings.fill or "black", MAP_FILLS)
        if settings.workers and settings.ray:
            raise InputError("Give --workers or --ray, not both. On Ray, each CPU is a worker.")
        if settings.annotations is not None and truth is not None:
            raise InputError("Give --annotations or --truth, not both.")
        if settings.model is None and predictions is None:
            raise InputError("Give --model, or model = ... in a TOML file.")
        shard = shard_slice(settings.shard)
        self.settings = settings
        self.folder = RunFolder(settings.out, payload)
        self._notes: list[str] = []  # notices from loading, which the summary and the report repeat
        self._revision: Revision[P] | None = None
        self.data_changed = False  # since the last command
        with noting(self._notes):
            model, dataset = self._predicted(predictions) if predictions else self._loaded(truth)
        self.threshold = model.threshold if settings.threshold is None else settings.threshold
        self.classes = sorted({model.labels[find_label(c, model.labels)] for c in settings.classes})
        self.is_whole = settings.images is None or settings.images.is_dir()
        labelled = settings.annotations is not None or truth is not None
        self._digest = dataset.digest() if labelled else None
        labels = dataset.match_labels(model.labels, settings.class_map, self.is_whole)
        self.as_read = dataset  # with its own class names, while `dataset` has the model's
        self.dataset = replace(dataset, samples=tuple(s.renamed(labels) for s in dataset.samples))
        self.request: Json = {name: getattr(settings, name) for name in ("ids", "limit", "shard")}
        self.chosen = self._choose(self.request)
        self.samples = self.chosen[shard]  # only this shard's images
        most_objects = max(len(sample.truth or ()) for sample in dataset.samples)
        if model.rules.own_validation and most_objects > model.validation_cap:
            model = copy.copy(model)  # the caller's model must not change
            model.most_objects = 0 if model.max_detections else most_objects
        self.model = model.for_passes(settings.rough_passes(len(self.samples)))

    def _loaded(self, truth: TargetsLike | None) -> tuple[Detector, Dataset]:
        """Load the model and the dataset."""
        settings = self.settings
        dataset = None
        # Annotations are checked first, since a model takes seconds to import or needs a download.
        if settings.annotations is not None:
            dataset = load_dataset(settings.images, settings.annotations, split=settings.split)
        from detexplain.adapters.load import load_model

        model = load_model(settings.model, **settings.model_options())
        if truth is not None:
            dataset = typed_dataset(settings.images, truth, model.labels)
        return model, dataset or load_dataset(
            settings.images, None, model.is_classifier, settings.split
        )

    def _predicted(self, predictions: Path) -> tuple[Detector, Dataset]:
        """Load stored predictions and their dataset, with a stand-in for the model."""
        settings = self.settings
        loaded = load_predicted(
            predictions,
            settings.images,
            settings.annotations,
            settings.split,
            settings.names,
            settings.class_map,
        )
        model = Predicted(predictions.absolute().name, loaded.labels, loaded.is_classifier)
        model.levels = parse_levels(settings.levels)
        return model, loaded.dataset

    def describe(self, plan: str) -> str:
        """Return the text of a dry run: the model, the data, what changed in it, and the plan."""
        account = self.dataset.account
        changes = self._revision.notices() if self._revision else ()
        return "\n".join(
            [str(self.model), *account.overview(), *account.cautions(), *changes, plan]
        )

    def announce(self, plan: str, progress: bool) -> None:
        """Print the model, the data and the plan before the first forward pass.

        Cautions about the data are issued as notices, so even a run without `progress` gives them.
        """
        if progress:
            print(self.model, *self.dataset.account.overview(), sep="\n", file=sys.stderr)
        for caution in self.dataset.account.cautions():
            notify(caution)
        if not self.samples:
            chosen = counted(len(self.chosen), "image")
            notify(f"Shard {self.settings.shard} is empty: the shards share only {chosen}.")
        if progress:
            print(plan, file=sys.stderr)

    def manifest(
        self,
        kind: str,
        command: str | None,
        resolved: Json | None = None,
        defaults: Json | None = None,
    ) -> Manifest:
        """Build this command's manifest, with the options that are declared as stored.

        `resolved` adds settings, or replaces a given value with the value that it resolved to.
        `defaults` are the values to assume in runs that were made before those settings existed.
        """
        model = self.model
        settings = self.settings
        stored = settings.stored()
        runs_model = model.passes_per_image > 0
        is_named = model.source.model is not None or not runs_model
        has_object_labels = not isinstance(settings.annotations, Path | None)
        declared = type(settings).model_construct().model_dump(mode="json", include=set(stored))
        selection = {"nms_iou": model.effective_nms_iou, "max_detections": model.max_detections}
        usual = {"nms_iou": NMS_IOU if model.needs_nms else 1, "max_detections": None}
        levels = list(model.levels) if isinstance(model.levels, tuple) else model.levels
        stored |= {"threshold": self.threshold, "levels": levels} | selection | (resolved or {})
        labels = self._settings_for_flags().annotations
        return Manifest(
            kind=kind,
            model=ModelInfo(
                name=model.name,
                checksum=model.checksum,
                labels=list(model.labels),
                class_term=model.class_term,
            ),
            annotations=self._digest,
            settings=stored,
            defaults=declared | usual | {"levels": None} | (defaults or {}),
            requests=[self.request],
            details={
                "model": model.details.partition(", batch")[0],
                "notes": self._notes,
                "dataset": self.dataset.account.model_dump(mode="json"),
            },
            given=Invocation(
                model=model.source.model,
                options=model.source.options,
                annotations=str(labels) if isinstance(labels, Path) else None,
                images=str(settings.images) if settings.images else None,
                split=settings.split,
                out=str(settings.out),
                folder=working_folder(settings.out),
                command=command if is_named and not has_object_labels else None,
                settings=command_flags(
                    self._settings_for_flags(), model.source if runs_model else None
                ),
            ),
        )

    def _settings_for_flags(self) -> RunSettings:
        """Return the settings without the Python objects that no flag can hold."""
        settings = self.settings
        plain: Json = {"model": None}
        if not isinstance(settings.annotations, Path):
            plain["annotations"] = None
        if getattr(settings, "truth", None) is not None:
            plain["truth"] = self.dataset.samples[0].truth
        return settings.model_copy(update=plain)

    def drawn(self, request: Json) -> list[Sample]:
        """Return the images that one of the run's requests chooses from the current data."""
        with contextlib.suppress(InputError):  # the data may have no odd or even id left
            return self._choose(request)
        return []

    def _choose(self, request: Json) -> list[Sample]:
        return choose_samples(self.dataset, request["ids"], request["limit"], self.settings.seed)

    def check(self, manifest: Manifest, conflicts: Conflicts | None = None) -> None:
        """Raise InputError if the settings, data or model differ from the run in the folder."""
        self._revision = revision = self._revise(self.folder.joined(manifest, conflicts))
        one_of_many = revision.gone and not self.is_whole
        if self._digest and (revision.shares_nothing or one_of_many):
            raise InputError(
                f"The run in {self.folder.path} is of other images, such as "
                f"{revision.gone[0].file}. Use the run's data, or another --out."
            )
        # A new release may preprocess or run the same model file differently, to fix a bug.
        stored = self.folder.stored_manifest()
        is_upgrade = stored is not None and detexplain.__version__ not in stored.releases
        if self.model.passes_per_image and (is_upgrade or not self.model.checksum_is_complete):
            check_same_model(self.model, self.folder, self.dataset.samples)
        if missing := [sample.name for sample in self.samples if sample.source is None]:
            where = self.dataset.account.folder
            notify(f"Missing from {where}, and counted as failed: {listed(missing)}.")

    def _revise(self, manifest: Manifest) -> Revision[P]:
        """Work out how the stored records must change to match the current data."""
        samples = {s.id: s for request in manifest.requests for s in self.drawn(request)}
        others = samples.keys() - {sample.id for sample in self.samples}
        return Revision(
            self.folder,
            self.model,
            samples,
            complete=self.is_whole or self._digest is not None,
            elsewhere=others if self.settings.shard else (),
            in_dataset={(s.id, s.name) for s in self.dataset.samples if s.source},
        )

    def read(self, image: ImageId) -> Record[P] | None:
        """Return an image's record as it will be once the run has started."""
        return (self._revision or self.folder).read(image)

    def unfinished(self, job: Job, samples: list[Sample] | None = None) -> Pending:
        """Return the images on which the job has work left, each with its record."""
        pairs = ((s, self.read(s.id)) for s in (self.samples if samples is None else samples))
        return [(sample, record) for sample, record in pairs if not is_done(job, record)]

    def held(self) -> list[Sample]:
        """Return this command's images, and the images that earlier commands finished."""
        ours = {sample.id for sample in self.samples}
        others = (s for s in self.dataset.samples if s.source and s.id not in ours)
        stored = (s for s in others if self.folder.record_path(s.id).exists())
        held = list(self.samples)
        for sample in stored:
            record = self.read(sample.id)
            if record and not record.error:
                held.append(sample)
        return held

    def start(self, manifest: Manifest, conflicts: Conflicts | None = None) -> None:
        """Write the manifest, and update the stored records to match the current data."""
        self.folder.join(manifest, conflicts)
        if self._revision:
            with self.folder.locked():
                # The revision is redone, since another shard may have changed the folder meanwhile.
                revision = self._revise(self.folder.joined(manifest, conflicts))
                revision.apply()
            for notice in revision.notices():
                self.data_changed = True
                notify(notice)
        self._revision = None

    def execute(self, job: Job, pending: Pending, title: str, progress: bool) -> None:
        """Run one job on the pending images, and then stop the workers."""
        with self.workers(job, len(pending)) as work:
            work(pending, title, progress)

    @contextlib.contextmanager
    def workers(self, job: Job, images: int) -> Iterator[Work]:
        """Yield a function that runs the job on pending images.

        The workers start with the first call that has work, and are reused by later calls.
        """
        with contextlib.ExitStack() as stack:
            pools: dict[bool, Pool] = {}

            def work(
                pending: Pending, title: str, progress: bool, fields: JobFields | None = None
            ) -> None:
                if not pending:
                    return
                isolate = any(record and record.killed_worker for _, record in pending)
                if isolate not in pools:
                    pool = open_pool(
                        job, images, self.settings.workers, self.settings.ray, isolate=isolate
                    )
                    pools[isolate] = stack.enter_context(contextlib.closing(pool))
                with progress_bar(title, len(pending), "images", progress) as advance:
                    dispatcher = Dispatcher(job, pools[isolate], self.folder, advance, fields or {})
                    dispatcher.run(sample for sample, _ in pending)

            yield work


def working_folder(run: Path, folder: Path = Path()) -> str:
    """Return `folder` relative to the run folder, so that a project can be moved as a whole."""
    try:
        return os.path.relpath(folder.resolve(), run.resolve())
    except ValueError:  # Windows has no relative path to another drive
        return str(folder.resolve())
