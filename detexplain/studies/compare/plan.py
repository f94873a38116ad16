"""A comparison, from two run folders to a third."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from detexplain.adapters.detector import Detector
from detexplain.adapters.load import load_model
from detexplain.core.errors import InputError, notify
from detexplain.io.validation import validate
from detexplain.methods.explain import explain
from detexplain.options import ModelOptions
from detexplain.runs.folder import RunFolder
from detexplain.runs.manifest import Given, Manifest, ModelInfo, read_manifest
from detexplain.runs.pictures import original_pixels
from detexplain.studies.compare.pairing import Pairing
from detexplain.studies.compare.payload import ComparePayload
from detexplain.studies.compare.results import Comparison
from detexplain.studies.compare.settings import COMPARE, CompareSettings
from detexplain.studies.diagnose.results import Diagnosis
from detexplain.studies.diagnose.settings import DIAGNOSE
from detexplain.system.progress import progress_bar


class ComparePlan:
    def __init__(self, settings: CompareSettings) -> None:
        self._settings, self._folder = settings, RunFolder(settings.out, ComparePayload)
        runs = [_diagnosis(path) for path in (settings.a, settings.b)]
        self._pairing = Pairing(*runs)
        a, b = (run.manifest for run in runs)
        names = [one.model.name for one in (a, b)]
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
            ),
            annotations=b.annotations,
            settings={"threshold": b.threshold, "threshold_a": a.threshold},
            details={
                "notes": self._pairing.notes,
                "names": names,
                "flags": [a.given.model, b.given.model],
            },
        )
        self._folder.joined(self._manifest)
        given = settings.models or (None, None)
        self._models = [_model(*pair) for pair in zip(runs, given, strict=True) if settings.explain]

    def describe(self) -> str:
        return (
            f"Images to compare: {len(self._pairing.images):,}. Regressions to map with both "
            f"models: up to {self._settings.explain}."
        )

    def run(self, progress: bool) -> Comparison:
        folder, regressions = self._folder, []
        folder.join(self._manifest)
        if progress:
            print(self.describe(), file=sys.stderr)
        shared = {image for _, image in self._pairing.images}
        for stale in [record.image for record in folder.records() if record.image not in shared]:
            folder.record_path(stale).unlink()
        with progress_bar("compare", len(shared), "images", progress) as advance:
            for record in self._pairing.records():
                folder.add(record)
                regressions += [
                    (record.image, one) for one in record.payload.changes if one.kind == "lost"
                ]
                advance(1)
        regressions.sort(key=lambda pair: pair[1].confidences[1] - pair[1].confidences[0])
        for image, change in regressions[: self._settings.explain]:
            stored = folder.read(image, maps=True)
            if stored is None or change.key in stored.maps:
                continue
            if (pixels := original_pixels(stored, stored.payload.image_size)) is None:
                notify(f"{stored.path} is gone or has changed, so its regression has no maps.")
                continue
            maps = [
                explain(
                    model, pixels, box=change.xyxy, label=change.label, progress=progress and None
                )[0]
                for model in self._models
            ]
            folder.add(replace(stored, maps={change.key: maps}))
        return Comparison(folder.path)


def _diagnosis(path: Path) -> Diagnosis:
    if (kind := read_manifest(path).kind) != DIAGNOSE.kind:
        raise InputError(
            f"{path} holds a {kind}, and compare takes two diagnoses. Run diagnose first."
        )
    return Diagnosis(path)


def _model(run: Diagnosis, given: Any) -> Detector:
    """The run's model: as the caller gives it, or from the flags that the run was made with."""
    flags, manifest = run.manifest.given.model, run.manifest
    values = dict(
        zip((flag[2:].replace("-", "_") for flag in flags[::2]), flags[1::2], strict=False)
    )
    source = values.pop("model", "MODEL")
    if given is None and source == Given().model[1]:
        raise InputError(
            f"The model of {run.path} was a Python object. To explain its regressions, pass both "
            "to dx.compare as models=(a, b)."
        )
    options = validate(ModelOptions, values, run.path).model_dump(exclude_none=True)
    model = (
        load_model(given)
        if isinstance(given, Detector)
        else load_model(source if given is None else given, **options)
    )
    if model.checksum != manifest.model.checksum:
        raise InputError(
            f"{model.name} is not the model that {run.path} was made with. Restore that one, "
            "or leave out --explain."
        )
    return model
