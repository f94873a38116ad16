"""The manifest, run.json: a run's model, data and settings, and the rules for extending a run."""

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
_LABEL_SETTINGS = ("class_map",)  # these may change within a run, as the labels may


class ModelInfo(BaseModel):
    """The identity of a run's model."""

    name: str
    checksum: str
    labels: list[str]
    class_term: str = "cosine"

    @property
    def is_classifier(self) -> bool:
        return self.class_term == "probability"

    @property
    def is_predictions(self) -> bool:
        """Return whether the run used stored predictions in place of a model."""
        return self.checksum == PREDICTIONS_CHECKSUM


class Invocation(BaseModel):
    """The model and paths of the last command, as the user typed them.

    A run folder may move, so these values are not compared when a run resumes.
    """

    model: str | None = None  # None for a Python object
    options: Json = {}  # the model's loading options
    annotations: str | None = None
    images: str | None = None
    split: str | None = None
    out: str | None = None
    folder: str | None = None  # the working directory, relative to the run folder
    command: str | None = None  # None if the model or the labels were Python objects
    settings: dict[str, list[str]] = {}  # the command-line words of each chosen setting

    @property
    def flags(self) -> list[str]:
        """Return the command-line words that load the model with its options."""
        return Source(self.model, self.options).flags


class Manifest(BaseModel):
    """The content of run.json, which describes the run as a whole."""

    model_config = ConfigDict(frozen=True)

    format: str = "detexplain run"
    version: int = FORMAT_VERSION
    releases: list[str] = []  # the detexplain releases that wrote to the run
    kind: str
    model: ModelInfo
    annotations: str | None  # a digest of the labels
    settings: dict[str, Any]  # the settings that can't change within the run
    methods: dict[str, Json] = {}  # each method's options and revision
    metrics: list[str] = []
    trials: dict[str, Json] = {}  # keyed by the name of each trial's table in the records
    requests: list[Json] = []  # what each command asked for; the run holds the union
    given: Invocation = Invocation()
    details: Json = {}  # facts that a study learns while planning, which no record holds
    # The value assumed for each setting that a stored run lacks. A missing setting with no default
    # here is not yet fixed, so any value is accepted.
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
        """Return the advice for a model that no longer matches a run from an earlier release.

        Returns None if this release has already written to the run, or no release is recorded.
        """
        if not self.releases or detexplain.__version__ in self.releases:
            return None
        return (
            f"Release {self.releases[0]} began this run. If this is the same model, that release "
            "fed or read it wrongly, so the run still opens but can't be extended. Use another "
            "--out."
        )


# A study's own check: it takes the wanted and the stored manifest, and describes each conflict.
Conflicts = Callable[[Manifest, Manifest], list[str]]


def read_manifest(folder: Path) -> Manifest:
    """Read a folder's run.json, upgrading an earlier format in memory."""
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
    """Return the `stored` manifest extended by `wanted`, or raise InputError if they conflict."""
    if stored is None:
        return wanted.model_copy(update={"releases": [detexplain.__version__]})
    if stored.kind != wanted.kind:
        raise InputError(f"{folder} holds a {stored.kind}. Give this {wanted.kind} another --out.")
    conflicts = _conflicts(wanted, stored)
    # General conflicts come first, or a changed seed would be listed again for every method.
    if study_conflicts and not conflicts:
        conflicts = study_conflicts(wanted, stored)
    if conflicts:
        is_about_model = any(text.startswith(("the model", "nms_iou")) for text in conflicts)
        advice = stored.upgrade_advice if is_about_model else None
        raise InputError(
            f"These settings conflict with the run in {folder}: {'; '.join(conflicts)}. "
            + (advice or "Use the run's settings, or another --out.")
        )
    earlier = [request for request in stored.requests if request not in wanted.requests]
    if wanted.forgets_earlier_requests:  # keep only the other shards of this same command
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
    """Describe each difference in settings, model or data that forbids extending the run."""
    stored_settings = wanted.defaults | stored.settings
    conflicts = [
        f"{key} is {value!r} here and {stored_settings[key]!r} in the run"
        for key, value in sorted(wanted.settings.items())
        if stored_settings.get(key, value) != value and key not in _LABEL_SETTINGS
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
