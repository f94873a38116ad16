"""The work on one image's chosen errors: explain each, check it, and say what was found."""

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


@dataclass(frozen=True)
class CaseJob:
    model: Detector
    wanted: dict[ImageId, list[Mistake]]
    options: Options
    fill: str
    threshold: float

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        return all(one.key in record.payload.cases for one in self.wanted[record.image])

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        cases, maps = dict(record.payload.cases), dict(record.maps)
        for mistake in self.wanted[record.image]:
            if mistake.key not in cases:
                cases[mistake.key], maps[mistake.key] = self._case(
                    mistake, record.truth or (), image
                )
        return replace(
            record, payload=record.payload.model_copy(update={"cases": cases}), maps=maps
        )

    def _case(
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
        effects = answered.blame_sign * _effects(maps[0])
        case = Case(
            type=mistake.kind,
            predicted=Prediction.model_validate(predicted, from_attributes=True)
            if predicted
            else None,
            truth=TrueObject(label=true.label, xyxy=true.xyxy) if true else None,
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
        return case, maps


def _effects(explanation: Explanation) -> np.ndarray:
    """What showing each cell adds to the score. Least squares takes out the other cells' part."""
    masks, scores = np.asarray(explanation.masks), np.asarray(explanation.scores, float)
    effects = np.linalg.lstsq(masks - masks.mean(axis=0), scores - scores.mean())[0]
    return np.where(np.abs(effects) > 1e-6, effects, 0)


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
