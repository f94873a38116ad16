"""Comparing the field with the training data, and testing each difference on the labelled images.

Those images' passes are stored as a separate run, in `labelled/` inside the field run's folder.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from detexplain.core.errors import InputError, Notice
from detexplain.data.account import counted
from detexplain.data.load import image_seed
from detexplain.data_checks.properties import PROPERTIES
from detexplain.data_checks.study import training_samples
from detexplain.experiment.effect import Verdict, judge, paired_effect
from detexplain.experiment.outcome import Place, outcome_of, place_among
from detexplain.experiment.trials import Trial
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import (
    Checked,
    Finding,
    Picture,
    Severity,
    not_tested,
)
from detexplain.findings.repairs import Augment
from detexplain.perturb.edits import Adjust, Edit, Move, Turn, edited
from detexplain.runs.record import Payload, Record
from detexplain.runs.settings import RunSettings
from detexplain.runs.setup import Setup
from detexplain.runs.trials import TrialJob, TrialRunner
from detexplain.studies.field import differences
from detexplain.studies.field.differences import (
    CHECK,
    Difference,
    find_differences,
    measure_training,
)
from detexplain.studies.field.footage import Footage
from detexplain.studies.field.payload import FrameAt
from detexplain.studies.field.pictures import frame_evidence
from detexplain.studies.field.settings import FieldSettings
from detexplain.studies.field.setup import FieldSetup

LABELLED_IMAGES = 48
MOST_TESTED = 5  # differences
_MEASURED_PHOTOS = 600
_MOST_OBJECTS = 20  # of one image
_NOTABLE, _GRAVE = 0.1, 0.5  # shares of the found objects that a difference loses
_ACTIONS = {
    differences.SIZE: "Move the camera or change its zoom, or train with objects of that size.",
    differences.SHAPE: "Letterbox the frames, or crop them to the training photos' shape.",
    differences.RESOLUTION: (
        "Give the model the camera's full resolution, or train with photos as coarse."
    ),
    differences.ORIENTATION: (
        "Turn them upright before the model gets them, or train with turned photos."
    ),
}


@dataclass(frozen=True, kw_only=True)
class TestedDifference:
    """A difference from the training data, with its cost. Its fields are keys of the summary."""

    name: str
    auc: float
    ratio: float | None
    lost: float | None  # the share of the found labelled objects that it loses; None if not tested
    low: float | None
    high: float | None


class TrainingComparison:
    """The part of a field study that --annotations adds."""

    def __init__(self, field: FieldSetup, settings: FieldSettings) -> None:
        shared = ("annotations", "split", "class_map", "workers", "ray", "seed")
        labelled = RunSettings(
            model=field.model,
            out=field.folder.path / "labelled",
            limit=LABELLED_IMAGES,
            threshold=field.threshold,
            **{name: getattr(settings, name) for name in shared},
        )
        self._field, self._setup = field, Setup(labelled, Payload)
        manifest = self._setup.manifest("labelled", None)
        self._manifest = manifest.model_copy(update={"forgets_earlier_requests": True})
        self._setup.check(self._manifest)

    @property
    def passes(self) -> int:
        return sum(record.passes for record in self._setup.folder.records())

    def compare(
        self, footage: Footage, frames: Sequence[FrameAt], evidence: Evidence, progress: bool
    ) -> tuple[list[Finding | Checked], list[TestedDifference]]:
        """Return a finding for each difference, the costliest first, or what was ruled out."""
        setup, model = self._setup, self._setup.model
        if len(frames) < differences.LEAST_PICTURES:
            text = (
                f"differences from the training data, which takes {differences.LEAST_PICTURES} "
                "photos or 4 seconds of video."
            )
            return [not_tested(CHECK, text)], []
        try:
            samples = training_samples(setup)
        except InputError:  # the labelled split is then all that is known of the training data
            samples = [sample for sample in setup.dataset.samples if sample.source]
        samples = sorted(samples, key=lambda sample: image_seed(0, sample.name))[:_MEASURED_PHOTOS]
        try:
            with warnings.catch_warnings(action="ignore", category=Notice):
                training = measure_training(model, samples)
        except InputError as error:
            return [not_tested(CHECK, f"differences from the training data: {error}")], []
        found = sorted(find_differences(model, footage, frames, training), key=lambda d: -d.auc)
        if not found:
            return [differences.no_difference(footage, frames, training)], []
        verdicts = self._losses(found[:MOST_TESTED], progress)
        ranked = sorted(found, key=lambda d: -_rank(d, verdicts.get(d)))
        results: list[Finding | Checked] = []
        for number, difference in enumerate(ranked):
            pictures = frame_evidence(
                self._field.folder, evidence, frames[len(frames) // 2], "In the field"
            )
            for caption, edits in (
                ("In training", []),
                (f"The same, {difference.edit_words}", [difference.edit]),
            ):
                pictures.append(
                    evidence.save(edited(training.examples[0], edits), caption, "a training photo")
                )
            results.append(_finding(difference, verdicts.get(difference), number, pictures))
        return results, [_row(difference, verdicts.get(difference)) for difference in ranked]

    def _losses(self, found: Sequence[Difference], progress: bool) -> dict[Difference, Verdict]:
        """Apply each difference to the labelled images, and test what share of objects it loses."""
        setup = self._setup
        job = TrialJob(setup.model, setup.threshold)
        setup.start(self._manifest)
        with setup.workers(job, len(setup.samples)) as work:
            work(setup.unfinished(job), "labelled images", progress)
            records = (setup.read(sample.id) for sample in setup.samples)
            objects = {r.image: self._found_objects(r) for r in records if r and not r.error}
            objects = {image: its for image, its in objects.items() if its}
            runner, verdicts = TrialRunner(setup, work), {}
            owners = [image for image, its in objects.items() for _ in its]
            labels = [label for its in objects.values() for _, label in its]
            for difference in found if objects else ():
                asked = [
                    (image, Trial((difference.edit,), tuple(place for place, _ in its)))
                    for image, its in objects.items()
                ]
                outcomes = [outcome for of_image in runner.run(asked) for outcome in of_image]
                seen = [
                    (o.wins(label), image)
                    for o, label, image in zip(outcomes, labels, owners, strict=True)
                    if o.in_view
                ]
                kept, groups = [is_kept for is_kept, _ in seen], [image for _, image in seen]
                verdicts[difference] = judge(
                    paired_effect([1] * len(kept), kept, groups), _NOTABLE, 2 * _NOTABLE
                )
        return verdicts

    def _found_objects(self, record: Record[Any]) -> list[tuple[Place, str]]:
        """Return the place and class of each labelled object that the model finds in an image."""
        model, threshold, truth = self._setup.model, self._setup.threshold, record.truth or ()
        assert record.size is not None
        assert record.detections is not None
        found = []
        for index, box in enumerate(truth):
            place = place_among(box.xyxy, record.size, truth, index)
            if not box.crowd and outcome_of(
                model, record.detections, record.size, place, threshold
            ).wins(box.label):
                found.append((place, box.label))
        return found[:_MOST_OBJECTS]


def _rank(difference: Difference, verdict: Verdict | None) -> float:
    """Rank a difference by what it costs the model, and then by how clear it is."""
    return (verdict.effect.size if verdict else 0) + difference.auc / 2


def _row(difference: Difference, verdict: Verdict | None) -> TestedDifference:
    effect = verdict.effect if verdict and verdict.effect.units else None
    return TestedDifference(
        name=difference.name,
        auc=difference.auc,
        ratio=difference.ratio,
        lost=effect.size if effect else None,
        low=max(effect.low, 0) if effect else None,
        high=effect.high if effect else None,
    )


def _finding(
    difference: Difference, verdict: Verdict | None, number: int, pictures: Sequence[Picture]
) -> Finding:
    row, text = _row(difference, verdict), f"{difference.words}."
    severity: Severity = "note"
    augmentation = next((t.augmentation for t in PROPERTIES if t.name == difference.name), "")
    action = _ACTIONS.get(
        difference.name,
        f"Match the training photos with the camera's settings, or train with {augmentation} "
        "augmentation.",
    )
    if not verdict or row.lost is None:
        text += " What that costs the model was not measured."
    else:
        text += (
            f" When {counted(verdict.effect.units, 'labelled image')} are {difference.edit_words}, "
            "it "
            f"loses {row.lost:.0%} of the objects that it found there (at most {row.high:.0%})."
        )
        if verdict.is_present:
            severity = "stop" if row.lost >= _GRAVE else "warn"
        elif verdict.is_ruled_out:
            action = "This alone costs the model little, so it needs no change."
    return Finding(
        kind=CHECK,
        severity=severity,
        text=text,
        action=action,
        figures={"property": difference.name, "auc": row.auc, "ratio": row.ratio, "lost": row.lost},
        cost=0.99 - 0.01 * number,  # a difference is the cause of what other findings show
        pictures=pictures,
        repair=None if verdict and verdict.is_ruled_out else _augmentation(difference.edit),
    )


def _augmentation(edit: Edit) -> Augment | None:
    """Return the augmentation that reaches as far as a difference's edit, if there is one."""
    match edit:
        case Turn(quarters):
            strengths = {"turned": 180.0 if quarters == 2 else 90.0}
        case Move(scale=scale):
            strengths = {"small" if scale < 1 else "large": 100 * scale}
        case Adjust("brightness", factor):
            strengths = {"dark" if factor < 1 else "bright": 100 * factor}
        case Adjust("saturation", factor):
            strengths = {"colourless" if factor < 1 else "vivid": 100 * factor}
        case Adjust("contrast" | "resolution" as name, factor):
            strengths = {name: 100 * factor}
        case Adjust("blue" | "green", factor):
            strengths = {"colour cast": 100 * factor}
        case Adjust("blur", percent):
            strengths = {"blurred": percent}
        case _:
            return None
    return Augment(strengths=strengths)
