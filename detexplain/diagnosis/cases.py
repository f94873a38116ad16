"""The work on one image's chosen errors: explain each, check it, and say what was found."""

from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.archive import Json
from detexplain.core.boxes import coverage
from detexplain.core.detections import Target
from detexplain.core.detector import Detector
from detexplain.core.frame import Frame
from detexplain.core.partition import Partition
from detexplain.data.dataset import ImageId, TrueBox
from detexplain.data.load import image_seed
from detexplain.diagnosis.intervention import Intervention
from detexplain.diagnosis.mistakes import Mistake
from detexplain.diagnosis.questions import answer, why_missed
from detexplain.masking.probe import Probe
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
        frame, found = (
            self.model.prepare(pixels),
            self.model.detect(pixels, threshold=self.threshold),
        )
        for mistake in self.wanted[record.image]:
            if mistake.key in cases:
                continue
            options = replace(self.options, seed=image_seed(self.options.seed, record.image))
            answered = answer(self.model, pixels, found, mistake, options, self.fill)
            maps[mistake.key] = list(answered.maps.values())
            first = maps[mistake.key][0]
            partition = Partition(np.asarray(first.partition))
            blame = np.maximum(answered.blame_sign * first.heat, 0, dtype=float)
            probe = Probe(
                self.model, frame, [Target(first.target.xyxy, first.target.label)], self.fill
            )
            check = Intervention(self.model, probe, mistake, self.threshold)
            inside = coverage(probe.boxes[0], frame.size)
            cases[mistake.key] = _describe(mistake) | {
                "question": answered.question,
                "maps": list(answered.maps),
                "missed": why_missed(probe, self.threshold) if mistake.kind == "missed" else None,
                "outside": float((blame * (1 - inside)).sum() / blame.sum())
                if blame.any()
                else None,
                "objects": _objects(partition, blame, frame, record.truth or (), mistake, inside),
                "intervention": check.check(partition, partition.totals(blame), options.rng()),
                "warnings": list(first.warnings),
            }
        return replace(record, cases=cases, maps=maps)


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
