"""A run's settings, from keywords and a TOML file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from detexplain.core.errors import InputError, check_choice, suggest
from detexplain.io.validation import read_toml, validate
from detexplain.methods.options import Options
from detexplain.methods.resolve import resolve_options
from detexplain.metrics.evaluate import METRICS
from detexplain.perturb.fills import FILLS

CONTROL = "box-prior"
# A column is a metric on one fill: "deletion" is on black, "deletion_blur" on blur.
COLUMNS = {name: (name, "black") for name in METRICS} | {
    f"{name}_{fill}": (name, fill) for fill in FILLS if fill != "black" for name in METRICS[:3]
}
MODEL_OPTIONS = ("cfg", "names", "layout", "size", "batch_size", "engine")
_PATHS = ("images", "annotations", "out", "cfg", "names")
_METHOD_KEYS = ("budget", "cap", "cells", "grid", "seed")


def _split(value: Any) -> Any:
    return (
        [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(value, str)
        else value
    )


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Words = Annotated[tuple[str, ...], BeforeValidator(_split)]
Whole = Annotated[int, BeforeValidator(_no_flag)]


class RunSettings(BaseModel):
    """Each is a key of the TOML file, a keyword of the function and a flag of the command."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)

    version: Literal[1] = 1
    model: Any
    cfg: Path | None = None
    names: Path | tuple[str, ...] | dict[int, str] | None = None
    layout: str | None = None
    size: Whole | str | tuple[int, int] | None = None
    batch_size: Whole | None = Field(default=None, ge=1)
    engine: str | None = None

    images: Path
    annotations: Path | None = None
    class_map: dict[str, str] = {}
    out: Path
    ids: Literal["all", "odd", "even"] = "all"
    limit: Whole | None = Field(default=None, ge=1)
    seed: Whole = Field(default=0, ge=0)
    threshold: float | None = Field(default=None, ge=0, le=1)
    classes: Words = ()

    budget: Whole | str | None = None
    cap: Whole | None = None
    grid: Whole | None = None
    fill: str = "black"

    workers: Whole | None = Field(default=None, ge=1)
    ray: str | None = None
    shard: str | None = None

    def checked(self) -> Self:
        """With the checks that look past one value's type."""
        check_choice("fill", self.fill, FILLS)
        if self.workers and self.ray:
            raise InputError("Give --workers or --ray, not both. On Ray, each CPU is a worker.")
        self.shard_slice()
        return self

    def shard_slice(self) -> slice:
        if self.shard is None:
            return slice(None)
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", self.shard.strip())
        if not match or not 0 <= int(match[1]) < int(match[2]):
            raise InputError(
                f"shard is I/N, with I from 0 to N-1, such as 0/4 to 3/4; not {self.shard!r}."
            )
        return slice(int(match[1]), None, int(match[2]))


class SweepSettings(RunSettings):
    top: Whole | None = Field(default=None, ge=1, le=100)
    methods: Words = ("hsic", "drise", "kernelshap", "random")
    metrics: Words = METRICS
    steps: Whole | None = Field(default=None, ge=1, le=10_000)

    def checked(self) -> Self:
        for column in set(self.metrics) - {"none"}:
            check_choice("metric", column, COLUMNS)
        self.method_options()
        metrics = tuple(column for column in COLUMNS if column in self.metrics)
        return super().checked().model_copy(update={"metrics": metrics})

    def method_options(self) -> dict[str, Options]:
        """By the name that each has in results. The control is always there, and comes last."""
        chosen = dict(self._parse_method(text) for text in self.methods if text != CONTROL)
        if self.cap is not None and not any(options.auto for options in chosen.values()):
            raise InputError("--cap limits --budget auto. Give both, or only a budget.")
        return chosen | {CONTROL: resolve_options(CONTROL)}

    def _parse_method(self, text: str) -> tuple[str, Options]:
        """A name, then any settings of its own: "hsic:budget=1536:grid=10"."""
        name, *parts = text.split(":")
        own: dict[str, Any] = {}
        for key, _, value in (part.partition("=") for part in parts):
            if key not in _METHOD_KEYS:
                raise InputError(
                    f"Unknown setting {key!r} in {text!r}. {suggest(key, _METHOD_KEYS)}"
                )
            own[key] = int(value) if value.isdecimal() else value
        shared: dict[str, Any] = {"budget": self.budget, "grid": self.grid, "seed": self.seed}
        if own.get("budget", self.budget) == "auto":
            shared["cap"] = self.cap
        suffix = (f":{key}={value}" for key, value in sorted(own.items()))
        return name + "".join(suffix), resolve_options(name, **shared | own)


Settings = TypeVar("Settings", bound=RunSettings)


def load_settings(schema: type[Settings], arguments: Mapping[str, Any]) -> Settings:
    """The settings among a call's `arguments` that aren't None, over those of its "config" file."""
    given = {k: v for k, v in arguments.items() if v is not None and k in schema.model_fields}
    config = arguments.get("config")
    stored = {} if config is None else _read_config(schema, Path(config))
    if "workers" in given or "ray" in given:
        stored = {key: value for key, value in stored.items() if key not in ("workers", "ray")}
    for key in ("model", "images", "out"):
        if key not in stored | given:
            raise InputError(f"Give --{key}, or {key} = ... in a TOML file.")
    return validate(schema, stored | given, config or "The settings").checked()


def _read_config(schema: type[RunSettings], path: Path) -> dict[str, Any]:
    values = read_toml(path, "config")
    # A mistyped key is reported before the required key that it leaves missing.
    if unknown := [key for key in values if key not in schema.model_fields]:
        raise InputError(
            f"{path}: unknown key {unknown[0]!r}. {suggest(unknown[0], schema.model_fields)}"
        )
    for key in _PATHS:
        if isinstance(values.get(key), str):
            values[key] = path.parent / Path(values[key]).expanduser()
    if isinstance(values.get("model"), str) and (path.parent / values["model"]).exists():
        values["model"] = path.parent / values["model"]
    return values
