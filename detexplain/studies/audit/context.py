"""What every check of an audit works with: the run's objects, its photos, and a way to ask for
passes.
"""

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
from detexplain.experiment.outcome import Outcome
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Picture
from detexplain.perturb.edits import edited, moved_boxes
from detexplain.perturb.patches import in_pixels
from detexplain.runs.record import Record, with_groups
from detexplain.runs.setup import Setup
from detexplain.runs.trials import TrialRunner
from detexplain.studies.audit.subjects import Asked, Subject, balanced, subjects_of
from detexplain.studies.audit.survey import SurveyedPhoto, sample_picture, survey
from detexplain.viz.outlines import PREDICTED, REGION


class AuditContext:
    """A check asks again for all that it asked before, so a resumed audit costs only the rest."""

    def __init__(
        self, setup: Setup[Any], records: Iterable[Record[Any]], runner: TrialRunner
    ) -> None:
        self.model, self.runner, self._setup = setup.model, runner, setup
        self._seed = setup.settings.seed
        self._samples: dict[ImageId, Sample] = {s.id: s for s in setup.dataset.samples}
        # Near-duplicates are no further evidence, so only one image of each group is used.
        independent: dict[object, Record[Any]] = {}
        for record in sorted(with_groups(records), key=lambda r: image_seed(self._seed, r.image)):
            independent.setdefault(record.group or (record.image,), record)
        self.records = {record.image: record for record in independent.values()}
        self.objects = {
            image: subjects_of(record, self.model, setup.threshold)
            for image, record in self.records.items()
        }
        self.picture = lru_cache(maxsize=64)(self._picture)
        self.marked: set[str] = set()  # the classes whose photos' look may decide them
        self.evidence = Evidence(setup.folder.path, "")
        self._last_pass = 0

    def begin(self, check: str, passes: int) -> None:
        """Start a check that may take this many passes."""
        self.evidence = Evidence(self._setup.folder.path, check)
        self._last_pass = self.runner.passes + passes

    @property
    def passes_left(self) -> int:
        return self._last_pass - self.runner.passes

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(image_seed(self._seed, purpose))

    @cached_property
    def classes(self) -> list[str]:
        """The classes to check: those with an object, unless --classes leaves them out."""
        wanted = self._setup.classes
        return [label for label in self.labelled if not wanted or label in wanted]

    @cached_property
    def labelled(self) -> dict[str, list[Subject]]:
        """For each class, the commonest first, its largest object in each image."""
        return self._largest(found_only=False)

    @cached_property
    def found(self) -> dict[str, list[Subject]]:
        """For each class, the largest object that the model finds in each image."""
        return defaultdict(list, self._largest(found_only=True))

    def without(self, label: str, count: int) -> list[Subject]:
        """Return the largest object of each of up to `count` images that lack this class."""
        with_it = {subject.image for subject in self.labelled.get(label, ())}
        others = (objects for image, objects in self.objects.items() if image not in with_it)
        return [objects[0] for objects in others if objects][:count]

    @cached_property
    def splits(self) -> dict[str, list[SurveyedPhoto]]:
        """Measured photos of the training split, if there is one, and of the run's own images."""
        own = []
        for image, record in self.records.items():
            size = record.size or (1, 1)
            truth = (TrueBox(in_pixels(s.box, size), s.label, False) for s in self.objects[image])
            own.append(replace(self._samples[image], truth=tuple(truth)))
        try:
            training = sorted(training_samples(self._setup), key=lambda s: image_seed(0, s.name))
        except InputError:  # the checks of the data say why
            training = []
        splits = {"training": survey(self.model, training), "validation": survey(self.model, own)}
        return {name: photos for name, photos in splits.items() if photos}

    def outcomes(self, asked: Sequence[Asked]) -> list[Outcome]:
        """Return each trial's outcome at its first place."""
        return [outcomes[0] for outcomes in self.runner.run(asked)]

    def show(self, asked: Asked, caption: str, regions: Sequence[Corners] = ()) -> Picture:
        """Save the picture of a trial as evidence, with what the model calls its first place."""
        (image, trial), [outcome] = asked, self.outcomes([asked])
        picture = self.picture(image)
        boxes = np.array([trial.places[0].xyxy, *regions])
        boxes = moved_boxes(boxes, size_of(picture), trial.edits)
        picture = edited(picture, trial.edits)
        own, *others = (in_pixels(box, size_of(picture)) for box in boxes)
        outlines = [(box, REGION) for box in others]
        outlines += [] if self.model.is_classifier else [(own, PREDICTED)]
        winner = outcome.winner
        said = f"{winner} {outcome.confidence(winner):.2f}" if winner else "not found"
        return self.evidence.save(picture, f"{caption}: {said}", self.records[image].file, outlines)

    def _picture(self, image: ImageId) -> np.ndarray:
        return sample_picture(self.model, self._samples[image])

    def _largest(self, *, found_only: bool) -> dict[str, list[Subject]]:
        by_class = defaultdict(list)
        for objects in self.objects.values():
            largest = {s.label: s for s in objects[::-1] if s.found or not found_only}
            for label, subject in largest.items():
                by_class[label].append(subject)
        return dict(sorted(by_class.items(), key=lambda pair: (-len(pair[1]), pair[0])))
