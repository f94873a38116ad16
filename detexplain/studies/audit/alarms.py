"""Counting false alarms on the user's own empty scenes.

The detections are stored as a separate run, in `backgrounds/` inside the audit's folder.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.data.account import counted
from detexplain.experiment.effect import judge, share_effect, units_needed
from detexplain.findings.evidence import Evidence
from detexplain.findings.finding import Checked, Finding, Severity, not_tested, passed
from detexplain.findings.repairs import AddBackgrounds
from detexplain.io.images import decode_image
from detexplain.runs.record import Payload, Record, with_groups
from detexplain.runs.settings import RunSettings
from detexplain.runs.setup import Setup
from detexplain.runs.work import LoadedImage
from detexplain.stats.bootstrap import wilson
from detexplain.viz.outlines import PREDICTED

FOLDER = "backgrounds"
MOST_IMAGES = 500
_SHOWN = 5  # pictures in the finding
# The interval for the share of photos with a false alarm must lie above these for each severity.
_GRAVE = 0.2  # "stop"
_NOTABLE = 0.03  # "warn"


@dataclass(frozen=True)
class _DetectJob:
    """A job that adds nothing to the detections that every run stores for an image."""

    model: Detector

    def is_done(self, record: Record[Any]) -> bool:
        return True

    def extend(self, record: Record[Any], image: LoadedImage) -> Record[Any]:
        return record


class Backgrounds:
    """The check that runs the model on a folder of photos that hold no object."""

    def __init__(self, audit: Setup[Any], folder: Path) -> None:
        shared = {name: getattr(audit.settings, name) for name in ("workers", "ray", "seed")}
        settings = RunSettings(
            model=audit.model,
            images=folder,
            out=audit.folder.path / FOLDER,
            limit=MOST_IMAGES,
            threshold=audit.threshold,
            **shared,
        )
        self._setup = Setup(settings, Payload)
        self._job = _DetectJob(audit.model)
        self._manifest = self._setup.manifest("backgrounds", None)
        self._setup.check(self._manifest)

    @property
    def pending(self) -> int:
        """Return the number of photos that the model has yet to run on."""
        return len(self._setup.unfinished(self._job))

    def measure(self, evidence: Evidence, progress: bool) -> tuple[list[Finding | Checked], int]:
        """Run the model on the photos, and return the results and their forward passes."""
        setup = self._setup
        setup.start(self._manifest)
        setup.execute(self._job, setup.unfinished(self._job), "backgrounds", progress)
        read = (setup.read(sample.id) for sample in setup.samples)
        stored = [record for record in read if record]
        records = [record for record in stored if record.detections is not None]
        results: list[Finding | Checked] = [self._result(records, evidence)] if records else []
        if failed := [record for record in stored if record.error]:
            text = f"{counted(len(failed), 'background photo')}. {failed[0].error}"
            results.append(not_tested("background-alarms", text))
        return results, sum(record.passes for record in records)

    def _result(self, records: list[Record[Payload]], evidence: Evidence) -> Finding | Checked:
        """Return a finding if any photo has a detection, or else what their absence shows."""
        model, threshold = self._setup.model, self._setup.threshold
        images = ((record, record.scored(model.labels).above(threshold)) for record in records)
        alarms = [(record, image) for record, image in images if len(image.detections)]
        photos = counted(len(records), "background photo")
        if len(self._setup.dataset.samples) > MOST_IMAGES:
            photos += " drawn at random"
        if not alarms:
            return _without_alarms(records, photos)
        alarms.sort(key=lambda pair: -pair[1].detections.confidence[0])
        # Near-duplicates count once in the interval, as the frames of one video should.
        scenes = _scenes(records)
        share = wilson(max(round(len(alarms) / len(records) * scenes), 1), scenes)
        severity: Severity = "note"
        if (share.low or 0) >= _NOTABLE:
            severity = "stop" if (share.low or 0) >= _GRAVE else "warn"
        names = Counter(name for _, image in alarms for name in dict.fromkeys(image.called))
        pictures = []
        for record, image in alarms[:_SHOWN]:
            best = image.detections.target(0, model.labels)
            pixels = decode_image(record.path, record.file, record.size, model.levels)
            caption = f"{best.label} {best.confidence:.2f}"
            pictures.append(evidence.save(pixels, caption, record.file, [(best.xyxy, PREDICTED)]))
        return Finding(
            kind="background-alarms",
            severity=severity,
            text=(
                f"It raises a false alarm in {len(alarms):,} of {photos}, most often "
                f"{names.most_common(1)[0][0]}."
            ),
            action=(
                "Train with such photos, each with an empty label file. detexplain repair adds "
                "these to your dataset. Keep other empty scenes to test on."
            ),
            repair=AddBackgrounds(),
            classes=[name for name, _ in names.most_common()],
            figures={
                "share": len(alarms) / len(records),
                "low": share.low,
                "high": share.high,
                "alarms": len(alarms),
                "images": len(records),
            },
            cost=(share.mean or 0) / 2,
            pictures=pictures,
        )


def _scenes(records: list[Record[Payload]]) -> int:
    """Count the photos, with each set of near-duplicates as one."""
    return len({record.group or (record.image,) for record in with_groups(records)})


def _without_alarms(records: list[Record[Payload]], photos: str) -> Checked:
    """Return a pass if enough photos are free of false alarms, or else "not tested".

    Near-duplicates count as one photo.
    """
    scenes = _scenes(records)
    verdict = judge(share_effect(0, scenes), _GRAVE)
    if verdict.is_ruled_out:
        text = (
            f"it finds nothing in {photos}, which rules out false alarms in "
            f"{np.ceil(100 * verdict.effect.high):.0f}% or more of such photos."
        )
        return passed("background-alarms", [verdict], text)
    text = (
        f"false alarms on empty scenes. It finds nothing in {photos}, but it takes "
        f"{units_needed(_GRAVE)} different scenes to rule out alarms in a fifth of them."
    )
    return not_tested("background-alarms", text)
