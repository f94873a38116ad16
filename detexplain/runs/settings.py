"""The settings that all studies share, and how they are read from keywords and a TOML file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator

from detexplain.core.errors import InputError, suggest
from detexplain.io.validation import read_toml, validate
from detexplain.options import (
    MODEL,
    THRESHOLD,
    Count,
    Flag,
    Fraction,
    ModelOptions,
    OptionGroup,
    Seeded,
    Words,
    split_pairs,
)


def _class_pairs(items: list[str]) -> dict[str, str]:
    return dict(split_pairs(items, "--class-map takes DATASET_NAME=MODEL_NAME"))


def as_path(value: Any) -> Any:
    return Path(value) if isinstance(value, str | os.PathLike) else value


class StudySettings(OptionGroup):
    """The settings that every study has."""

    version: Literal[1] = 1
    out: Annotated[Path, Flag("The run folder: new, or one to resume.", "RUN", Path)]

    def stored(self) -> dict[str, Any]:
        """Return the options that can't change within a run, as JSON values."""
        names = {name for name, flag in self.flags().items() if flag.stored}
        return self.model_dump(mode="json", include=names)


class _DatasetOptions(OptionGroup):
    """The options that choose the model, the images and their labels."""

    model: Annotated[Any, MODEL] = None
    images: Annotated[
        Path | None,
        Flag("The folder of images, or one image. Default: where the labels say.", "DIR", Path),
    ] = None
    annotations: Annotated[
        Any,
        BeforeValidator(as_path),
        Flag("Labels as a tool exported them: a file, or the export's folder.", "PATH", Path),
    ] = None
    split: Annotated[str | None, Flag("Which split of the dataset. Default: val.", "NAME")] = None
    class_map: Annotated[
        dict[str, str],
        Flag(
            "Pair a dataset's class with a model's. Repeatable.",
            "A=B",
            list[str],
            parse=_class_pairs,
            spell=lambda pairs: [f"{ours}={theirs}" for ours, theirs in pairs.items()],
            stored=True,
        ),
    ] = {}
    ids: Annotated[
        Literal["all", "odd", "even"],
        Flag("Draw from all (default), odd or even image ids.", "WHICH"),
    ] = "all"
    limit: Annotated[Count | None, Flag("Use this many images, drawn by the seed.", "N", int)] = (
        None
    )
    threshold: Annotated[Fraction | None, THRESHOLD] = None
    classes: Annotated[Words, Flag("Look closely only at boxes of these classes.", "A,B")] = ()


# pydantic lists the last base's fields first, and so does --help.
class RunSettings(ModelOptions, Seeded, StudySettings, _DatasetOptions):
    """The settings of a study that runs a model over a dataset."""

    workers: Annotated[
        Count | None, Flag("Local processes. Default: one per core, or one with a GPU.", "N", int)
    ] = None
    ray: Annotated[str | None, Flag("Run on the Ray cluster there, or auto.", "ADDRESS")] = None
    shard: Annotated[str | None, Flag("Do part I of N of the images, from 0 to N-1.", "I/N")] = None

    def rough_passes(self, images: int) -> int:
        """Estimate the forward passes, well enough to tell if a faster engine repays its start."""
        return 250 * images

    def model_options(self) -> dict[str, Any]:
        """Return the options for `load_model` that are set."""
        values = {name: getattr(self, name) for name in ModelOptions.model_fields}
        return {name: value for name, value in values.items() if value is not None}


def shard_slice(shard: str | None) -> slice:
    """Turn "I/N" into the slice that takes every Nth image, starting at index I."""
    if shard is None:
        return slice(None)
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", shard.strip())
    if not match or not 0 <= int(match[1]) < int(match[2]):
        raise InputError(f"shard is I/N, with I from 0 to N-1, such as 0/4 to 3/4; not {shard!r}.")
    return slice(int(match[1]), None, int(match[2]))


Settings = TypeVar("Settings", bound=StudySettings)


def load_settings(schema: type[Settings], arguments: Mapping[str, Any]) -> Settings:
    """Build a study's settings from a call's `arguments` and the TOML file under "config".

    Arguments that are not None override the file.
    """
    given = {k: v for k, v in arguments.items() if v is not None and k in schema.model_fields}
    config = arguments.get("config")
    stored = {} if config is None else _read_config(schema, Path(config))
    if "workers" in given or "ray" in given:
        stored = {key: value for key, value in stored.items() if key not in ("workers", "ray")}
    for key, field in schema.model_fields.items():
        if field.is_required() and key not in stored | given:
            raise InputError(f"Give --{key}, or {key} = ... in a TOML file.")
    return validate(schema, stored | given, config or "The settings")


def _read_config(schema: type[StudySettings], path: Path) -> dict[str, Any]:
    """Read a TOML file of settings, resolving relative paths from the file's own folder."""
    values = read_toml(path, "config")
    # A mistyped key is reported before the required key that it leaves missing.
    if unknown := [key for key in values if key not in schema.model_fields]:
        raise InputError(
            f"{path}: unknown key {unknown[0]!r}. {suggest(unknown[0], schema.model_fields)}"
        )
    for key, flag in schema.flags().items():
        if flag.kind is Path and isinstance(values.get(key), str):
            values[key] = path.parent / Path(values[key]).expanduser()
    if isinstance(values.get("model"), str) and (path.parent / values["model"]).exists():
        values["model"] = path.parent / values["model"]
    return values
