"""What every check of an audit works with: the objects, the photos and a trial runner."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from detexplain.core.boxes import Corners
from detexplain.core.errors import InputError
from detexplain.core.frame import size_of
from detexplain.data.dataset import ImageId, Sample, TrueBox
from detexplain.data.load import image_seed
from detexplain.data_checks.study import training_samples
from detexplain.data_checks.survey import SurveyedPhoto, sample_picture, survey
from detexplain.experiment.outcome import Outcome
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Picture
from detexplain.perturb.edits import edited, moved_boxes
from detexplain.perturb.patches import in_pixels
from detexplain.runs.record import Record, with_groups
from detexplain.runs.setup import Setup
from detexplain.runs.trials import TrialRunner
from detexplain.studies.audit.subjects import Asked, Subject, subjects_of
from detexplain.viz.outlines import PREDICTED, REGION, TRUE


class AuditContext:
    """The objects and photos that the checks experiment on, with their budget of passes.

    A resumed check asks again for all of its trials. Stored trials cost no forward pass, so a
    resumed audit only pays for the rest.
    """

    def __init__(
        self, setup: Setup[Any], records: Iterable[Record[Any]], runner: TrialRunner
    ) -> None:
        self.model, self.runner, self._setup = setup.model, runner, setup
        self._seed = setup.settings.seed
        self._samples: dict[ImageId, Sample] = {s.id: s for s in setup.dataset.samples}
        # Near-duplicates are not independent evidence, so only one image of each group is used.
        independent: dict[object, Record[Any]] = {}
        for record in sorted(with_groups(records), key=lambda r: image_seed(self._seed, r.image)):
            independent.setdefault(record.group or (record.image,), record)
        self.records = {record.image: record for record in independent.values()}
        self.objects = {
            image: subjects_of(record, self.model, setup.threshold)
            for image, record in self.records.items()
        }
        self.picture = lru_cache(maxsize=64)(self._picture)
        self.marked: set[str] = set()  # classes that the model may tell by their photos' look
        self.evidence = Evidence(setup.folder.path, "")
        self._last_pass = 0

    def begin(self, check: str, passes: int) -> None:
        """Start a check that may take this many passes."""
        self.evidence = Evidence(self._setup.folder.path, check)
        self._last_pass = self.runner.passes + passes

    @property
    def passes_left(self) -> int:
        """Return how many more forward passes the current check may make."""
        return self._last_pass - self.runner.passes

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a random generator that depends only on the run's seed and on `purpose`."""
        return np.random.default_rng(image_seed(self._seed, purpose))

    @cached_property
    def classes(self) -> list[str]:
        """Return the classes to check: those with an object, unless --classes leaves them out."""
        wanted = self._setup.classes
        return [label for label in self.labelled if not wanted or label in wanted]

    @cached_property
    def labelled(self) -> dict[str, list[Subject]]:
        """Return each class's largest object in each image, the commonest class first."""
        return self._largest(found_only=False)

    @cached_property
    def found(self) -> dict[str, list[Subject]]:
        """Return each class's largest object that the model finds, in each image."""
        return defaultdict(list, self._largest(found_only=True))

    def without(self, label: str, count: int) -> list[Subject]:
        """Return the largest object of each of up to `count` images that lack this class."""
        with_it = {subject.image for subject in self.labelled.get(label, ())}
        others = (objects for image, objects in self.objects.items() if image not in with_it)
        return [objects[0] for objects in others if objects][:count]

    @cached_property
    def splits(self) -> dict[str, list[SurveyedPhoto]]:
        """Return the measured photos of the training split, if any, and of the run's images."""
        own = []
        for image, record in self.records.items():
            size = record.size or (1, 1)
            truth = (TrueBox(in_pixels(s.box, size), s.label, False) for s in self.objects[image])
            own.append(replace(self._samples[image], truth=tuple(truth)))
        try:
            training = sorted(training_samples(self._setup), key=lambda s: image_seed(0, s.name))
        except InputError:  # the data checks report why the training split can't be read
            training = []
        splits = {"training": survey(self.model, training), "validation": survey(self.model, own)}
        return {name: photos for name, photos in splits.items() if photos}

    def outcomes(self, asked: Sequence[Asked]) -> list[Outcome]:
        """Return each trial's outcome at its first place."""
        return [outcomes[0] for outcomes in self.runner.run(asked)]

    def show(self, asked: Asked, caption: str, regions: Sequence[Corners] = ()) -> Picture:
        """Save a trial's edited image as evidence, captioned with the model's answer.

        The answer is read at the trial's first place. Any `regions` are outlined as well.
        """
        image, trial = asked
        [outcome] = self.outcomes([asked])
        picture = self.picture(image)
        boxes = np.array([trial.places[0].xyxy, *regions])
        boxes = moved_boxes(boxes, size_of(picture), trial.edits)
        picture = edited(picture, trial.edits)
        own, *others = (in_pixels(box, size_of(picture)) for box in boxes)
        outlines = [(box, REGION) for box in others]
        key = ["cue"] if others else []
        if not self.model.is_classifier:
            is_labelled = self.records[image].truth is not None
            outlines.append((own, TRUE if is_labelled else PREDICTED))
            key.append("true" if is_labelled else "predicted")
        winner = outcome.winner
        said = f"{winner} {outcome.confidence(winner):.2f}" if winner else "not found"
        file = self.records[image].file
        return replace(self.evidence.save(picture, f"{caption}: {said}", file, outlines), key=key)

    def _picture(self, image: ImageId) -> np.ndarray:
        """Decode an image at the size at which it is edited."""
        return sample_picture(self.model, self._samples[image])

    def _largest(self, *, found_only: bool) -> dict[str, list[Subject]]:
        """Return each class's largest object in each image, optionally among the found only."""
        by_class = defaultdict(list)
        for objects in self.objects.values():
            largest = {s.label: s for s in objects[::-1] if s.found or not found_only}
            for label, subject in largest.items():
                by_class[label].append(subject)
        return dict(sorted(by_class.items(), key=lambda pair: (-len(pair[1]), pair[0])))
