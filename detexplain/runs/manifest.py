"""run.json: what a run is of, and which additions would mix unlike results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

import detexplain
from detexplain.adapters.predicted import PREDICTIONS_CHECKSUM
from detexplain.adapters.source import Source
from detexplain.core.errors import InputError
from detexplain.io.archive import Json, read_json
from detexplain.legacy.manifests import upgraded_manifest

FORMAT_VERSION = 4
NAME = "run.json"
_OF_THE_LABELS = ("class_map",)  # settings that may change, as labels may


class ModelInfo(BaseModel):
    name: str
    checksum: str
    labels: list[str]
    class_term: str = "cosine"

    @property
    def is_classifier(self) -> bool:
        return self.class_term == "probability"

    @property
    def is_predictions(self) -> bool:
        return self.checksum == PREDICTIONS_CHECKSUM


class Invocation(BaseModel):
    """The last command's model and paths, as typed. A run may move, so none is compared."""

    model: str | None = None  # None for a Python object
    options: Json = {}  # of the model
    annotations: str | None = None
    images: str | None = None
    split: str | None = None
    out: str | None = None
    folder: str | None = None  # where it was typed, as seen from the run folder
    command: str | None = None  # None if the model or the labels were Python objects
    settings: dict[str, list[str]] = {}  # the words of each one that the user chose

    @property
    def flags(self) -> list[str]:
        return Source(self.model, self.options).flags


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: str = "detexplain run"
    version: int = FORMAT_VERSION
    releases: list[str] = []  # of detexplain, that added to it
    kind: str
    model: ModelInfo
    annotations: str | None  # a digest
    settings: dict[str, Any]  # those that can't change within the run
    methods: dict[str, Json] = {}  # each one's options and revision
    metrics: list[str] = []
    trials: dict[str, Json] = {}  # by the name of their tables in the records
    requests: list[Json] = []  # what each command asked for. The run holds all of it
    given: Invocation = Invocation()
    details: Json = {}  # what a study learns as it plans, and can't tell from the records
    # What a setting was in a run that doesn't store it. One without a default is not yet fixed.
    defaults: dict[str, Any] = Field(default={}, exclude=True)
    # Whether the run holds only what its last command asks for, as an audit's verdict must.
    forgets_earlier_requests: bool = Field(default=False, exclude=True)

    @field_validator("settings")
    @classmethod
    def _has_threshold(cls, settings: Json) -> Json:
        if not isinstance(settings.get("threshold"), int | float):
            raise ValueError("it has no threshold")
        return settings

    @property
    def threshold(self) -> float:
        return self.settings["threshold"]

    @property
    def upgrade_advice(self) -> str | None:
        """What to say of a model that no longer fits a run which an earlier release began."""
        if not self.releases or detexplain.__version__ in self.releases:
            return None
        return (
            f"Release {self.releases[0]} began this run. If this is the same model, that release "
            "fed or read it wrongly, so the run still opens but can't be extended. Use another "
            "--out."
        )


Conflicts = Callable[[Manifest, Manifest], list[str]]  # from the wanted one and the stored one


def read_manifest(folder: Path) -> Manifest:
    path = folder / NAME
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {NAME}.")
    content = read_json(path, "run", FORMAT_VERSION, limit=1 << 30)
    try:
        content = upgraded_manifest(content, folder)
        return Manifest.model_validate(content)
    except (ValueError, TypeError, AttributeError) as error:
        fault = ""
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            fault = f" at {'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(
            f"{path} is damaged{fault}. Restore it from a copy, or run again with another --out."
        ) from error


def joined(
    wanted: Manifest, stored: Manifest | None, folder: Path, study_conflicts: Conflicts | None
) -> Manifest:
    """The manifest once `wanted` is added to what `folder` holds."""
    if stored is None:
        return wanted.model_copy(update={"releases": [detexplain.__version__]})
    if stored.kind != wanted.kind:
        raise InputError(f"{folder} holds a {stored.kind}. Give this {wanted.kind} another --out.")
    conflicts = _conflicts(wanted, stored)
    if study_conflicts and not conflicts:  # a new seed would be listed again for every method
        conflicts = study_conflicts(wanted, stored)
    if conflicts:
        of_the_model = any(text.startswith(("the model", "nms_iou")) for text in conflicts)
        advice = stored.upgrade_advice if of_the_model else None
        raise InputError(
            f"These settings conflict with the run in {folder}: {'; '.join(conflicts)}. "
            + (advice or "Use the run's settings, or another --out.")
        )
    earlier = [request for request in stored.requests if request not in wanted.requests]
    if wanted.forgets_earlier_requests:  # the other shards of this very command stay
        whole = [request | {"shard": None} for request in wanted.requests]
        earlier = [request for request in earlier if request | {"shard": None} in whole]
    grown = {
        "version": FORMAT_VERSION,
        "releases": list(dict.fromkeys([*stored.releases, detexplain.__version__])),
        "model": wanted.model,
        "annotations": wanted.annotations,
        "methods": stored.methods | wanted.methods,
        "metrics": list(dict.fromkeys(stored.metrics + wanted.metrics)),
        "trials": stored.trials | wanted.trials,
        "requests": earlier + wanted.requests,
        "settings": stored.settings | wanted.settings,
        "given": wanted.given,
        "details": stored.details | wanted.details,
    }
    return stored.model_copy(update=grown)


def _conflicts(wanted: Manifest, stored: Manifest) -> list[str]:
    theirs = wanted.defaults | stored.settings
    conflicts = [
        f"{key} is {value!r} here and {theirs[key]!r} in the run"
        for key, value in sorted(wanted.settings.items())
        if theirs.get(key, value) != value and key not in _OF_THE_LABELS
    ]
    if wanted.model.checksum != stored.model.checksum:
        ours, others = wanted.given.options, stored.given.options
        changed = [name for name in sorted(ours | others) if ours.get(name) != others.get(name)]
        options = "".join(
            f", and --{name.replace('_', '-')} is {ours.get(name, 'not given')} here and "
            f"{others.get(name, 'not given')} in the run"
            for name in changed
        )
        conflicts.append(f"the model or its size is not the run's {stored.model.name}{options}")
    elif wanted.model.labels != stored.model.labels and not wanted.model.is_predictions:
        conflicts.append("the model's class names are not the run's")
    if stored.annotations and not wanted.annotations:
        conflicts.append("the annotations are not the run's")
    ours, others = (manifest.details.get("dataset", {}) for manifest in (wanted, stored))
    if ours.get("split") and others.get("split") not in (None, ours["split"]):
        conflicts.append(f"the split is {ours['split']} here and {others['split']} in the run")
    return conflicts
