"""Reading TOML and YAML files, and validating settings against a schema."""

import tomllib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from detexplain.core.errors import InputError, suggest
from detexplain.io.files import PathLike, read_text

Schema = TypeVar("Schema", bound=BaseModel)


def read_toml(path: PathLike, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, what))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"The {what} {path} is not valid TOML: {error}.") from error


def read_yaml(path: PathLike, what: str) -> dict[str, Any]:
    """Read a YAML mapping with every value as text, so that a class called "no" stays "no"."""
    import yaml

    try:
        content = yaml.load(read_text(path, what), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return content if isinstance(content, dict) else {}


def validate(schema: type[Schema], values: dict[str, Any], source: PathLike) -> Schema:
    """Validate settings against a schema, or raise InputError with one message for one fault."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # Report an unknown key first, because a mistyped key also explains a missing one.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = str(fault["loc"][0]) if fault["loc"] else "settings"
        if fault["type"] == "extra_forbidden":
            key = str(fault["loc"][-1])
            message = f"unknown key {key!r}. {suggest(key, schema.model_fields)}"
        elif fault["type"] == "missing":
            message = f"{'.'.join(map(str, fault['loc']))} is missing."
        else:
            message = f"{key} = {fault['input']!r:.60}: {fault['msg']}."
        raise InputError(f"{source}: {message}") from error
