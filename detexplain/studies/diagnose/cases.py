"""The work on one image's chosen errors: map each, and find its cause."""

from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import coverage
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.data.load import image_seed
from detexplain.explanation.explanation import Explanation
from detexplain.methods.options import Options
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.causes.bench import Bench
from detexplain.studies.diagnose.causes.case import cell_effects, with_cause
from detexplain.studies.diagnose.intervention import Intervention
from detexplain.studies.diagnose.mistakes import Mistake
from detexplain.studies.diagnose.payload import (
    BlamedObject,
    Case,
    DiagnosisPayload,
    Prediction,
    TrueObject,
)
from detexplain.studies.diagnose.questions import answer, why_missed

_NAMED_SHARE = 0.15  # of the blame, for another object to be named
# An error is a close call on the image as it is. With half of it hidden both classes collapse, and
# the cells blamed then fix it no more often than random ones do.
_KEEP = 0.85


def map_options(options: Options) -> Options:
    return replace(options, keep=_KEEP)


@dataclass(frozen=True)
class CaseJob:
    model: Detector
    wanted: dict[ImageId, list[Mistake]]
    options: Options
    fill: str
    threshold: float

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        cases = record.payload.cases
        return all(one.key in cases and cases[one.key].cause for one in self.wanted[record.image])

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        cases, maps, pictures = dict(record.payload.cases), dict(record.maps), dict(record.pictures)
        truth = record.truth or ()
        for mistake in self.wanted[record.image]:
            key = mistake.key
            if key not in cases:
                cases[key], maps[key] = self._mapped(mistake, truth, image)
            if not cases[key].cause:
                seed = image_seed(self.options.seed, f"{mistake.image!r} {key}")
                bench = Bench(
                    self.model,
                    image.pixels,
                    mistake,
                    truth,
                    self.threshold,
                    np.random.default_rng(seed),
                )
                cases[key], drawn = with_cause(cases[key], maps[key][0], bench, image.frame)
                pictures |= {f"{key}/{name}": picture for name, picture in drawn.items()}
        payload = record.payload.model_copy(update={"cases": cases})
        return replace(record, payload=payload, maps=maps, pictures=pictures)

    def _mapped(
        self, mistake: Mistake, truth: tuple[TrueBox, ...], image: LoadedImage
    ) -> tuple[Case, list[Explanation]]:
        model, options = (
            self.model,
            replace(self.options, seed=image_seed(self.options.seed, mistake.image)),
        )
        frame, found = image.frame, image.detect(threshold=self.threshold)
        trial = Intervention(model, frame, mistake, truth, self.threshold, self.fill)
        answered = answer(
            model, image.pixels, found, mistake, options, self.fill, trial.goal == "remove"
        )
        maps = list(answered.maps.values())
        partition = Partition(np.asarray(maps[0].partition))
        blame = (
            np.maximum(answered.blame_sign * maps[0].heat, 0) / partition.areas[partition.labels]
        )
        inside = coverage(frame.to_window(np.array(maps[0].target.xyxy)), frame.size)
        predicted, true = mistake.predicted, mistake.truth
        effects = answered.blame_sign * cell_effects(maps[0])
        case = Case(
            type=mistake.kind,
            predicted=Prediction.model_validate(predicted, from_attributes=True)
            if predicted
            else None,
            truth=TrueObject(label=true.label, xyxy=true.xyxy) if true else None,
            chosen=mistake.chosen,
            question=answered.question,
            maps=list(answered.maps),
            missed=None if predicted else why_missed(trial.probe, found, self.threshold),
            outside=float((blame * (1 - inside)).sum() / blame.sum()) if blame.any() else None,
            objects=_objects(partition, blame, frame, truth, mistake, inside),
            intervention=trial.check(partition, effects, inside >= 0.5, options.rng()),
            # A score that never moves is a finding here, and no sign of bad input.
            warnings=list(maps[0].warnings)
            if np.ptp(maps[0].scores)
            else ["No mask changed its score."],
        )
        return case.model_copy(update={"passes": trial.probe.passes + 2}), maps  # two are unmasked


def _objects(
    partition: Partition,
    blame: np.ndarray,
    frame: Frame,
    truth: tuple[TrueBox, ...],
    mistake: Mistake,
    inside: np.ndarray,
) -> list[BlamedObject]:
    """The other annotated objects that the blame falls on, by class, with their shares of it."""
    totals, cells = partition.totals(blame), dict[str, np.ndarray]()
    for box in truth:
        covered = coverage(frame.to_window(np.array(box.xyxy)), frame.size)
        if covered.sum() > inside.sum():
            covered = covered * (1 - inside)  # a table is not blamed for the cup that stands on it
        shared = partition.totals(covered)
        # Cells in the context are large, so one that holds much of an object counts as on it.
        on = (shared > partition.areas / 2) | (shared > covered.sum() / 5)
        if box != mistake.truth:
            cells[box.label] = cells.get(box.label, False) | on
    shares = {label: float(totals[on].sum() / (totals.sum() or 1)) for label, on in cells.items()}
    ranked = sorted(shares.items(), key=lambda pair: -pair[1])
    return [
        BlamedObject(label=label, share=share) for label, share in ranked if share >= _NAMED_SHARE
    ]
