"""Explaining the chosen errors of one image: make each error's maps, and find its cause."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import coverage
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.data.dataset import ImageId
from detexplain.data.load import image_seed
from detexplain.evaluation.errors import Error
from detexplain.explanation.explanation import Explanation
from detexplain.explanation.parts import SIGNED_UNIT
from detexplain.methods.options import Options
from detexplain.probe.probe import Probe
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.causes.case import cell_effects, with_cause
from detexplain.studies.diagnose.causes.intervention import Intervention
from detexplain.studies.diagnose.choice import Choice, error_seed
from detexplain.studies.diagnose.map_check import check_map
from detexplain.studies.diagnose.payload import (
    BlamedObject,
    Case,
    DiagnosisPayload,
    Prediction,
    TrueObject,
)
from detexplain.studies.diagnose.questions import answer, why_missed

_NAMED_SHARE = 0.15  # another object is named if it holds this share of the map's blame


def with_only(
    record: Record[DiagnosisPayload], reasons: Mapping[str, str]
) -> Record[DiagnosisPayload]:
    """Return the record with only the cases in `reasons`, and their maps and pictures.

    `reasons` maps the key of each error that is still chosen to the reason why it is chosen.
    """
    dropped = record.payload.cases.keys() - reasons.keys()
    cases = {
        key: case.model_copy(update={"chosen": reasons[key]})
        for key, case in record.payload.cases.items()
        if key in reasons
    }
    return replace(
        record,
        payload=record.payload.model_copy(update={"cases": cases}),
        maps={key: maps for key, maps in record.maps.items() if key in reasons},
        pictures={k: v for k, v in record.pictures.items() if k.partition("/")[0] not in dropped},
    )


@dataclass(frozen=True)
class CaseJob:
    """The job that maps an image's chosen errors and searches for their causes."""

    model: Detector
    wanted: dict[ImageId, list[Choice]]
    options: Options
    fill: str
    threshold: float

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        explained = {key for key, case in record.payload.cases.items() if case.cause}
        return all(choice.error.key in explained for choice in self.wanted[record.image])

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        """Return the record with a case for each wanted error that has no cause yet."""
        cases = dict(record.payload.cases)
        maps = dict(record.maps)
        pictures = dict(record.pictures)
        trials = record.trials
        for choice in self.wanted[record.image]:
            error, key = choice.error, choice.error.key
            if key in cases and cases[key].cause:
                continue
            rng = np.random.default_rng(error_seed(self.options.seed, error))
            intervention = Intervention(image, error, self.threshold, rng, trials)
            if key not in cases:
                cases[key], maps[key] = self._mapped(choice, intervention, image)
            cases[key], drawn = with_cause(cases[key], maps[key][0], intervention)
            pictures |= {f"{key}/{name}": picture for name, picture in drawn.items()}
            trials = intervention.experiment.store
        return replace(
            record,
            payload=record.payload.model_copy(update={"cases": cases}),
            maps=maps,
            pictures=pictures,
            trials=trials,
        )

    def _mapped(
        self, choice: Choice, intervention: Intervention, image: LoadedImage
    ) -> tuple[Case, list[Explanation]]:
        """Return an error's case, which has no cause yet, and its checked maps."""
        error, frame = choice.error, image.frame
        options = replace(self.options, seed=image_seed(self.options.seed, error.image.id))
        detections = image.detect(threshold=self.threshold)
        is_extra = intervention.goal == "remove"
        answered = answer(image, error, options, self.fill, self.threshold, is_extra)
        maps = list(answered.maps.values())
        partition = Partition(np.asarray(maps[0].partition))
        blame = np.maximum(answered.blame_sign * maps[0].heat, 0)
        if maps[0].unit == SIGNED_UNIT:  # such a map shows each cell's whole effect on every pixel
            blame = blame / partition.areas[partition.labels]
        inside = coverage(frame.to_window(np.array(maps[0].target.xyxy)), frame.size)
        predicted, true = error.predicted, error.truth
        effects = answered.blame_sign * cell_effects(maps[0])
        case = Case(
            type=error.kind,
            predicted=Prediction.model_validate(predicted, from_attributes=True)
            if predicted
            else None,
            truth=TrueObject(label=true.label, xyxy=true.xyxy) if true else None,
            chosen=choice.reason,
            question=answered.question,
            maps=list(answered.maps),
            missed=None
            if predicted
            else why_missed(Probe(image, error.targets), detections, self.threshold),
            outside=float((blame * (1 - inside)).sum() / blame.sum()) if blame.any() else None,
            objects=_blamed_objects(partition, blame, frame, error, inside),
            intervention=check_map(
                intervention, partition, effects, inside >= 0.5, self.fill, options.rng()
            ),
            # Here a score that never changes is a finding, not a sign of bad input.
            warnings=list(maps[0].warnings)
            if np.ptp(maps[0].scores) or maps[0].heat.any()
            else ["No mask changed its score."],
        )
        return case, maps


def _blamed_objects(
    partition: Partition,
    blame: np.ndarray,
    frame: Frame,
    error: Error,
    inside: np.ndarray,
) -> list[BlamedObject]:
    """Return the classes of other labelled objects that the map blames, with their shares."""
    totals = partition.totals(blame)
    cells: dict[str, np.ndarray] = {}
    for box in error.image.truth:
        covered = coverage(frame.to_window(np.array(box.xyxy)), frame.size)
        if covered.sum() > inside.sum():
            covered = covered * (1 - inside)  # a table is not blamed for the cup that stands on it
        shared = partition.totals(covered)
        # Context cells are large, so a cell that holds much of an object also counts as on it.
        on_object = (shared > partition.areas / 2) | (shared > covered.sum() / 5)
        if box != error.truth:
            cells[box.label] = cells.get(box.label, False) | on_object
    shares = {
        label: float(totals[on_object].sum() / (totals.sum() or 1))
        for label, on_object in cells.items()
    }
    ranked = sorted(shares.items(), key=lambda pair: -pair[1])
    return [
        BlamedObject(label=label, share=share) for label, share in ranked if share >= _NAMED_SHARE
    ]
