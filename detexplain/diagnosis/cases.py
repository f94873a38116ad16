"""The work on one image's chosen errors: explain each, check it, and say what was found."""

from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.boxes import coverage
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.data.load import image_seed
from detexplain.diagnosis.intervention import Intervention
from detexplain.diagnosis.mistakes import Mistake
from detexplain.diagnosis.questions import answer, why_missed
from detexplain.explanation.explanation import Explanation
from detexplain.io.archive import Json
from detexplain.methods.options import Options
from detexplain.runs.record import Record

_NAMED_SHARE = 0.15  # of the blame, for another object to be named


@dataclass(frozen=True)
class CaseJob:
    model: Detector
    wanted: dict[ImageId, list[Mistake]]
    options: Options
    fill: str
    threshold: float

    def is_done(self, record: Record) -> bool:
        return not record.error and all(
            one.key in record.cases for one in self.wanted[record.image]
        )

    def extend(self, record: Record, pixels: np.ndarray) -> Record:
        cases, maps = dict(record.cases), dict(record.maps)
        for mistake in self.wanted[record.image]:
            if mistake.key not in cases:
                cases[mistake.key], maps[mistake.key] = self._case(
                    mistake, record.truth or (), pixels
                )
        return replace(record, cases=cases, maps=maps)

    def _case(
        self, mistake: Mistake, truth: tuple[TrueBox, ...], pixels: np.ndarray
    ) -> tuple[Json, list[Explanation]]:
        model, options = (
            self.model,
            replace(self.options, seed=image_seed(self.options.seed, mistake.image)),
        )
        frame, found = model.prepare(pixels), model.detect(pixels, threshold=self.threshold)
        trial = Intervention(model, frame, mistake, truth, self.threshold, self.fill)
        answered = answer(model, pixels, found, mistake, options, self.fill, trial.goal == "remove")
        maps = list(answered.maps.values())
        partition = Partition(np.asarray(maps[0].partition))
        blame = (
            np.maximum(answered.blame_sign * maps[0].heat, 0) / partition.areas[partition.labels]
        )
        inside = coverage(frame.to_window(np.array(maps[0].target.xyxy)), frame.size)
        case = _describe(mistake) | {
            "question": answered.question,
            "maps": list(answered.maps),
            "missed": None if mistake.predicted else why_missed(trial.probe, found, self.threshold),
            "outside": float((blame * (1 - inside)).sum() / blame.sum()) if blame.any() else None,
            "objects": _objects(partition, blame, frame, truth, mistake, inside),
            "intervention": trial.check(
                partition, answered.blame_sign * _effects(maps[0]), inside >= 0.5, options.rng()
            ),
            # A score that never moves is a finding here, and no sign of bad input.
            "warnings": list(maps[0].warnings)
            if np.ptp(np.asarray(maps[0].scores))
            else ["No mask changed its score."],
        }
        return case, maps


def _effects(explanation: Explanation) -> np.ndarray:
    """What showing each cell adds to the score. Least squares takes out the other cells' part."""
    masks, scores = np.asarray(explanation.masks), np.asarray(explanation.scores, float)
    effects = np.linalg.lstsq(masks - masks.mean(axis=0), scores - scores.mean())[0]
    return effects * (np.abs(effects) > 1e-6)


def _describe(mistake: Mistake) -> Json:
    predicted, truth = mistake.predicted, mistake.truth
    return {
        "type": mistake.kind,
        "predicted": predicted
        and {"label": predicted.label, "confidence": predicted.confidence, "xyxy": predicted.xyxy},
        "truth": truth and {"label": truth.label, "xyxy": truth.xyxy},
    }


def _objects(
    partition: Partition,
    blame: np.ndarray,
    frame: Frame,
    truth: tuple[TrueBox, ...],
    mistake: Mistake,
    inside: np.ndarray,
) -> list[Json]:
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
    return [{"label": label, "share": share} for label, share in ranked if share >= _NAMED_SHARE]
