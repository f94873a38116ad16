"""run.json: what a run is of, and which additions would mix unlike results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

import detexplain
from detexplain.core.errors import InputError
from detexplain.io.archive import Json, read_json

FORMAT_VERSION = 2
NAME = "run.json"


class ModelInfo(BaseModel):
    name: str
    checksum: str
    labels: list[str]
    class_term: str = "cosine"


class Given(BaseModel):
    """Paths as they were typed, for the report's commands. A run may move, so none is compared."""

    model: list[str] = ["--model", "MODEL"]
    annotations: str | None = None


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: str = "detexplain run"
    version: int = FORMAT_VERSION
    releases: list[str] = ["0.1.0"]  # of detexplain, that added to it. The first stored none
    kind: str
    model: ModelInfo
    annotations: str | None  # a digest
    settings: dict[str, Any]  # those that can't change within the run
    methods: dict[str, Json] = {}  # each one's options and revision
    metrics: list[str] = []
    given: Given = Given()
    details: Json = {}  # what a study learns as it plans, and can't tell from the records
    # What a setting was in a run that doesn't store it. One without a default is not yet fixed.
    defaults: dict[str, Any] = Field(default={}, exclude=True)

    @field_validator("settings")
    @classmethod
    def _has_threshold(cls, settings: Json) -> Json:
        if not isinstance(settings.get("threshold"), int | float):
            raise ValueError("it has no threshold")
        return settings

    @property
    def threshold(self) -> float:
        return self.settings["threshold"]


Conflicts = Callable[[Manifest, Manifest], list[str]]  # from the wanted one and the stored one


def read_manifest(folder: Path) -> Manifest:
    path = folder / NAME
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {NAME}.")
    try:
        return Manifest.model_validate(read_json(path, "run", FORMAT_VERSION))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{path} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}. "
            "Restore it from a copy, or run again with another --out."
        ) from error


def joined(
    wanted: Manifest, stored: Manifest | None, folder: Path, own_conflicts: Conflicts | None
) -> Manifest:
    """The manifest once `wanted` is added to what `folder` holds."""
    if stored is None:
        return wanted.model_copy(update={"releases": [detexplain.__version__]})
    if stored.kind != wanted.kind:
        raise InputError(f"{folder} holds a {stored.kind}. Give this {wanted.kind} another --out.")
    conflicts = _conflicts(wanted, stored)
    if own_conflicts and not conflicts:  # a new seed would be listed again for every method
        conflicts = own_conflicts(wanted, stored)
    if conflicts:
        raise InputError(
            f"These settings conflict with the run in {folder}: {'; '.join(conflicts)}. "
            "Use the run's settings, or another --out."
        )
    grown = {
        "version": FORMAT_VERSION,
        "releases": list(dict.fromkeys([*stored.releases, detexplain.__version__])),
        "methods": stored.methods | wanted.methods,
        "metrics": list(dict.fromkeys(stored.metrics + wanted.metrics)),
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
        if theirs.get(key, value) != value
    ]
    if wanted.model.checksum != stored.model.checksum:
        conflicts.append(f"the model or its size is not the run's {stored.model.name}")
    elif wanted.model.labels != stored.model.labels:
        conflicts.append("the model's class names are not the run's")
    if wanted.annotations != stored.annotations:
        conflicts.append("the annotations are not the run's")
    return conflicts
