"""Runs trials (forward passes on edited images) on a run's workers, and stores the outcomes."""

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
# A procedure asks an experiment for trials, perhaps choosing each by the last one's outcome. Given
# the same outcomes it must ask for the same trials, because its result always comes from a replay
# on the stored outcomes.
Procedure = Callable[[StoredExperiment], T]


class TrialsFailed(InputError):
    """The model failed on an edited copy of an image."""


@dataclass(frozen=True)
class _RunTrials:
    """A procedure that asks for a fixed list of trials."""

    trials: Sequence[Trial]

    def __call__(self, experiment: StoredExperiment) -> list[list[Outcome]]:
        return experiment.run(self.trials)


@dataclass(frozen=True)
class TrialJob:
    """A job that runs procedures on one image, on any worker, and stores each trial's outcome."""

    model: Detector
    threshold: float
    procedures: Sequence[Procedure[Any]] = ()  # each task overrides this for its own image

    def is_done(self, record: Record[Any]) -> bool:
        """Return whether the record holds every trial that the procedures ask for."""
        try:
            for procedure in self.procedures:
                procedure(StoredExperiment(record.trials))
        except MissingTrial:
            return False
        return True

    def extend(self, record: Record[Any], image: LoadedImage) -> Record[Any]:
        """Run the procedures, and return the record with their trials added."""
        if not self.procedures:
            return record
        experiment = Experiment(Executor(self.model), image.pixels, self.threshold, record.trials)
        for procedure in self.procedures:
            procedure(experiment)
        return replace(record, trials=experiment.store)


class TrialRunner:
    """Runs trials on many images. Only a trial that the records lack costs a forward pass."""

    def __init__(self, setup: Setup[Any], work: Work) -> None:
        self._setup = setup
        self._work = work
        self._samples = {sample.id: sample for sample in setup.dataset.samples}
        self._experiments: dict[ImageId, StoredExperiment] = {}

    @property
    def passes(self) -> int:
        """Return how many distinct trials were asked for so far, including stored ones."""
        return sum(experiment.passes for experiment in self._experiments.values())

    def run(self, asked: Sequence[tuple[ImageId, Trial]]) -> list[list[Outcome]]:
        """Return each trial's outcomes, one for each place in the image that the trial reads."""
        by_image = defaultdict(list)
        for image, trial in asked:
            by_image[image].append(trial)
        self.perform([(image, _RunTrials(trials)) for image, trials in by_image.items()])
        return [self._experiments[image].store[trial.key] for image, trial in asked]

    def perform(self, asked: Sequence[tuple[ImageId, Procedure[T]]]) -> list[T]:
        """Return the result of each procedure on its image, running any missing trials first."""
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
        """Return an image's stored trials, reading its record on first use."""
        if image not in self._experiments:
            record = self._setup.read(image)
            self._experiments[image] = StoredExperiment(record.trials if record else None)
        return self._experiments[image]


@contextlib.contextmanager
def trial_runner(setup: Setup[Any], images: int) -> Iterator[TrialRunner]:
    """Yield a runner whose workers, no more than `images`, start when they are first needed."""
    with setup.workers(TrialJob(setup.model, setup.threshold), images) as work:
        yield TrialRunner(setup, work)
