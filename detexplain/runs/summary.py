"""A run's summary as typed values, and its conversion to JSON."""

import json
from dataclasses import asdict, dataclass, is_dataclass
from typing import Any

from pydantic import BaseModel

from detexplain.data.account import Account
from detexplain.data.dataset import ImageId
from detexplain.findings.finding import Checked, Finding
from detexplain.io.archive import Json

SUMMARY_VERSION = 1


def as_json(value: Any) -> Any:
    """Turn dataclasses and pydantic models, at any depth, into the values that JSON holds."""

    def plain(other: Any) -> Any:
        if isinstance(other, BaseModel):
            return other.model_dump(mode="json")
        if is_dataclass(other) and not isinstance(other, type):
            return asdict(other)
        raise TypeError(f"A summary can't hold a {type(other).__name__}.")

    return json.loads(json.dumps(value, default=plain))


@dataclass(frozen=True)
class FailedImage:
    """An image that could not be processed, and the reason."""

    image: ImageId
    file: str
    error: str
    traceback: str | None


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    """The part of the summary that every kind of run has."""

    kind: str
    model: str
    settings: Json
    images: int
    failed: list[FailedImage]
    notes: list[str]
    dataset: Account | None
    # The model's lowest confidence, if that suggests a built-in threshold.
    confidence_floor: float | None

    def as_json(self) -> Json:
        return {key: value for key, value in as_json(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class StudySummary:
    """A study's own part of the summary. Its fields are the JSON's keys."""

    passes: int

    def as_json(self) -> Json:
        return dict(as_json(self))


@dataclass(frozen=True, kw_only=True)
class VerdictSummary(StudySummary):
    """The summary of a study that has findings."""

    findings: list[Finding]  # the most severe first
    checked: list[Checked]
