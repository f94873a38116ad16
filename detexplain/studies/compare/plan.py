"""Planning and running a comparison, which reads two run folders and writes a third."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from detexplain.core.boxes import as_typed
from detexplain.core.errors import notify
from detexplain.methods.explain import explain
from detexplain.probe.tally import counting_passes
from detexplain.runs.commands import command_flags
from detexplain.runs.folder import RunFolder
from detexplain.runs.manifest import Invocation, Manifest, ModelInfo
from detexplain.runs.record import Record
from detexplain.runs.run import Run
from detexplain.runs.setup import working_folder
from detexplain.studies.compare.fates import other_kind
from detexplain.studies.compare.pairing import Pairing
from detexplain.studies.compare.payload import BoxChange, ComparePayload
from detexplain.studies.compare.results import Comparison
from detexplain.studies.compare.settings import COMPARE, CompareSettings
from detexplain.system.progress import progress_bar


class ComparePlan:
    """A comparison whose two diagnoses have been opened and paired, and which is ready to run."""

    def __init__(self, settings: CompareSettings, *runs: Run[Any, Any]) -> None:
        self._settings = settings
        self._folder = RunFolder(settings.out, ComparePayload)
        self._runs = runs
        self._pairing = Pairing(*runs)
        a, b = (run.manifest for run in runs)
        names = [a.model.name, b.model.name]
        if names[0] == names[1]:
            names = [
                f"{name} ({run.path.resolve().name})" for name, run in zip(names, runs, strict=True)
            ]
        self._manifest = Manifest(
            kind=COMPARE.kind,
            model=ModelInfo(
                name=" and ".join(names),
                checksum=f"{a.model.checksum} {b.model.checksum}",
                labels=self._pairing.labels,
                class_term="probability"
                if a.model.is_classifier and b.model.is_classifier
                else "cosine",
            ),
            annotations=b.annotations or a.annotations,
            # The records keep B's image paths, so they are resolved from B's working folder.
            given=Invocation(
                folder=working_folder(settings.out, Path(runs[1].located("."))),
                command=None if settings.models else COMPARE.command,
                settings=command_flags(settings),
            ),
            settings={"threshold": b.threshold, "threshold_a": a.threshold}
            | {"levels": b.settings.get("levels"), "levels_a": a.settings.get("levels")},
            details={
                "notes": self._pairing.notes,
                "names": names,
                "differences": self._pairing.differences(),
                "runs": [working_folder(settings.out, run.path) for run in runs],
                "flags": [None if m.model.is_predictions else m.given.flags for m in (a, b)],
            },
        )
        self._folder.joined(self._manifest, other_kind)
        given = settings.models or (None, None)
        self._models = [
            r.open_model(model) for r, model in zip(runs, given, strict=True) if settings.explain
        ]

    def describe(self) -> str:
        return (
            f"Images to compare: {len(self._pairing.images):,}. Regressions to map with both "
            f"models: up to {self._settings.explain}."
        )

    def run(self, progress: bool) -> Comparison:
        """Store every shared image's changes, and map the worst regressions if asked to."""
        folder = self._folder
        regressions = []
        folder.join(self._manifest)
        if progress:
            print(self.describe(), file=sys.stderr)
        shared = {image for _, image in self._pairing.images}
        with folder.locked():
            for stale in [
                record.image for record in folder.records() if record.image not in shared
            ]:
                folder.remove(stale)
        with progress_bar("compare", len(shared), "images", progress) as advance:
            for record in self._pairing.records():
                with folder.locked():
                    folder.replace(self._with_valid_maps(record))
                regressions += [
                    (record.image, c) for c in record.payload.changes if c.kind == "lost"
                ]
                advance(1)
        regressions.sort(key=lambda pair: pair[1].confidences[1] - pair[1].confidences[0])
        for image, change in regressions[: self._settings.explain]:
            stored = folder.read(image, maps=True)
            if stored and change.key not in stored.maps:
                self._map(stored, change, progress)
        return Comparison(folder.path)

    def _with_valid_maps(self, record: Record[ComparePayload]) -> Record[ComparePayload]:
        """Return the record with any stored maps whose lost box and pixels are unchanged."""
        stored = self._folder.read(record.image, maps=True)
        if stored is None or stored.sha256 != record.sha256:
            return record
        lost = {c.key: (c.xyxy, c.label) for c in record.payload.changes if c.kind == "lost"}
        valid = {
            key: maps
            for key, maps in stored.maps.items()
            if lost.get(key) == (maps[1].target.xyxy, maps[1].target.label)
        }
        return replace(record, maps=valid, passes=stored.passes if valid else 0)

    def _map(self, record: Record[ComparePayload], change: BoxChange, progress: bool) -> None:
        """Map a lost object with both models, each at its own run's threshold."""
        maps = []
        path = self._runs[1].located(record.path)
        with counting_passes() as tally:
            for run, model in zip(self._runs, self._models, strict=True):
                # Each model gets the pixels that its run gave it.
                if (pixels := run.open_image(replace(record, path=path))) is None:
                    notify(f"{record.path} is gone or has changed, so its regression has no maps.")
                    return
                maps += explain(
                    model,
                    pixels,
                    box=as_typed(change.xyxy),
                    label=change.label,
                    threshold=run.manifest.threshold,
                    progress=progress and None,
                )
        self._folder.add(replace(record, maps={change.key: maps}, passes=tally.passes))
