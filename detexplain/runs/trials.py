"""Making trials on a run's images with its workers, and keeping them in the images' records."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from detexplain.adapters.detector import Detector
from detexplain.core.errors import InputError
from detexplain.data.dataset import ImageId
from detexplain.experiment.outcome import Outcome
from detexplain.experiment.trials import Experiment, MissingTrial, StoredExperiment, Trial
from detexplain.probe.executor import Executor
from detexplain.runs.record import Record
from detexplain.runs.setup import Setup, Work
from detexplain.runs.work import LoadedImage

T = TypeVar("T")
# Asks an experiment for trials, perhaps choosing each by the last one's outcome. Given the same
# outcomes it must ask for the same trials, since its result is always read from the stored ones.
Procedure = Callable[[StoredExperiment], T]


class TrialsFailed(InputError):
    """The model failed on an edited copy of an image."""


@dataclass(frozen=True)
class _RunTrials:
    trials: Sequence[Trial]

    def __call__(self, experiment: StoredExperiment) -> list[list[Outcome]]:
        return experiment.run(self.trials)


@dataclass(frozen=True)
class TrialJob:
    """Runs procedures on one image, on any worker, and stores each trial that they make."""

    model: Detector
    threshold: float
    procedures: Sequence[Procedure[Any]] = ()  # each task brings its own image's

    def is_done(self, record: Record[Any]) -> bool:
        try:
            for procedure in self.procedures:
                procedure(StoredExperiment(record.trials))
        except MissingTrial:
            return False
        return True

    def extend(self, record: Record[Any], image: LoadedImage) -> Record[Any]:
        if not self.procedures:
            return record
        experiment = Experiment(Executor(self.model), image.pixels, self.threshold, record.trials)
        for procedure in self.procedures:
            procedure(experiment)
        return replace(record, trials=experiment.store)


class TrialRunner:
    """Answers trials on many images. Only those that the records lack cost a pass."""

    def __init__(self, setup: Setup[Any], work: Work) -> None:
        self._setup, self._work = setup, work
        self._samples = {sample.id: sample for sample in setup.dataset.samples}
        self._experiments: dict[ImageId, StoredExperiment] = {}

    @property
    def passes(self) -> int:
        """How many different trials were asked for so far, whether they were stored or not."""
        return sum(experiment.passes for experiment in self._experiments.values())

    def run(self, asked: Sequence[tuple[ImageId, Trial]]) -> list[list[Outcome]]:
        """Return each trial's outcome at each of its places."""
        by_image = defaultdict(list)
        for image, trial in asked:
            by_image[image].append(trial)
        self.perform([(image, _RunTrials(trials)) for image, trials in by_image.items()])
        return [self._experiments[image].store[trial.key] for image, trial in asked]

    def perform(self, asked: Sequence[tuple[ImageId, Procedure[T]]]) -> list[T]:
        """Return the result of each procedure on its image."""
        results: dict[int, T] = {}
        lacking: dict[ImageId, list[Procedure[T]]] = defaultdict(list)
        for number, (image, procedure) in enumerate(asked):
            try:
                results[number] = procedure(self._experiment(image))
            except MissingTrial:
                lacking[image].append(procedure)
        fields = {image: {"procedures": procedures} for image, procedures in lacking.items()}
        self._work([(self._samples[image], None) for image in lacking], "", False, fields)
        for image in lacking:
            record = self._setup.read(image)
            assert record is not None
            if record.error:
                raise TrialsFailed(f"an edited copy of {record.file} failed: {record.error}")
            self._experiments[image].store.update(record.trials)
        return [
            results[number] if number in results else procedure(self._experiments[image])
            for number, (image, procedure) in enumerate(asked)
        ]

    def _experiment(self, image: ImageId) -> StoredExperiment:
        if image not in self._experiments:
            record = self._setup.read(image)
            self._experiments[image] = StoredExperiment(record.trials if record else None)
        return self._experiments[image]


@contextlib.contextmanager
def trial_runner(setup: Setup[Any], images: int) -> Iterator[TrialRunner]:
    """Yield a runner whose workers, no more than `images`, start when they are first needed."""
    with setup.workers(TrialJob(setup.model, setup.threshold), images) as work:
        yield TrialRunner(setup, work)
