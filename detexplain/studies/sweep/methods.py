"""A sweep's methods: their names, their settings and their revisions.

Results are stored under a key, which is the name alone for a method's first revision and
"name@2" for its second. So two revisions never share a key. Users see the run's newest revision
under the plain name, and any older one as "name@1".
"""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from detexplain.core.errors import InputError, suggest
from detexplain.io.archive import Json
from detexplain.methods.options import Options
from detexplain.methods.resolve import resolve_options
from detexplain.runs.manifest import Manifest
from detexplain.studies.sweep.columns import CONTROL
from detexplain.studies.sweep.settings import SweepSettings

_METHOD_KEYS = ("budget", "cap", "cells", "grid", "seed")


def method_options(settings: SweepSettings) -> dict[str, Options]:
    """Return each chosen method's options by its key. The control is always added, last."""
    chosen = dict(_parse(text, settings) for text in settings.methods if text != CONTROL)
    if settings.cap is not None and not any(options.auto for options in chosen.values()):
        raise InputError("--cap limits --budget auto. Give both, or only a budget.")
    return chosen | {CONTROL: resolve_options(CONTROL)}


def _parse(text: str, settings: SweepSettings) -> tuple[str, Options]:
    """Return the key and options of a method that is written like "hsic:budget=1536:grid=10".

    Settings that follow the name override those of the whole sweep.
    """
    name, *parts = text.split(":")
    given: dict[str, Any] = {}
    for key, _, value in (part.partition("=") for part in parts):
        if key not in _METHOD_KEYS:
            raise InputError(f"Unknown setting {key!r} in {text!r}. {suggest(key, _METHOD_KEYS)}")
        given[key] = int(value) if value.isdecimal() else value
    shared: dict[str, Any] = {
        "budget": settings.budget,
        "grid": settings.grid,
        "seed": settings.seed,
        "fill": settings.fill,
    }
    if given.get("budget", settings.budget) == "auto":
        shared["cap"] = settings.cap
    options = resolve_options(name, **shared | given)
    name += "".join(f":{key}={value}" for key, value in sorted(given.items()))
    return name if options.revision == 1 else f"{name}@{options.revision}", options


def plain_name(key: str) -> str:
    """Return a method's key without its "@revision" suffix."""
    return key.partition("@")[0]


def revision_of(key: str) -> int:
    return int(key.partition("@")[2] or 1)


def shown_names(keys: Iterable[str]) -> dict[str, str]:
    """Return the name that users see for each of a run's keys."""
    keys = list(keys)
    newest = {plain_name(key): key for key in sorted(keys, key=revision_of)}
    return {
        key: plain_name(key) if key in newest.values() else f"{plain_name(key)}@{revision_of(key)}"
        for key in keys
    }


def stored_options(stored: Json) -> Options:
    """Read a method's options from a manifest. Any that an older release lacked get defaults."""
    try:
        return Options(**stored)
    except TypeError as error:
        raise InputError(f"The run's run.json has a damaged method: {stored}.") from error


def method_conflicts(wanted: Manifest, stored: Manifest) -> list[str]:
    """Return a message for each method whose wanted options differ from the stored ones."""
    conflicts = []
    for key in wanted.methods.keys() & stored.methods.keys():
        ours, theirs = (asdict(stored_options(m.methods[key])) for m in (wanted, stored))
        if not (changed := [name for name in ours if ours[name] != theirs[name]]):
            continue
        differing = {name: ours[name] for name in changed if name in _METHOD_KEYS}
        if ours["auto"] and {"budget", "auto"} & set(changed):
            differing |= {"budget": "auto", "cap": ours["budget"]}
        elif "auto" in changed:
            differing["budget"] = ours["budget"]
        variant = ours["method"] + "".join(f":{name}={value}" for name, value in differing.items())
        first = changed[0]
        conflicts.append(
            f"{plain_name(key)}'s {first} is {ours[first]!r} here and {theirs[first]!r} in the run "
            f"(to have both, add the method {variant})"
        )
    return sorted(conflicts)
