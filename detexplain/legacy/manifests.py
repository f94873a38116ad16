"""Converting the run.json of an earlier format version to the current format.

In run.json, `given` is the last command as it was typed, `requests` lists which images and errors
each command asked for, and `settings` holds what can't change within a run.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from detexplain.adapters.source import UNNAMED, Source
from detexplain.io.archive import Json, read_json

# Runs before version 3 kept no list of their commands, so they may hold any image, and the
# explanation of any error. Version 4 has to ask for every error in so many words.
_ANY_REQUEST = {"ids": "all", "limit": None, "shard": None, "explain": None}
_EVERY_ERROR = {"explain": 1 << 30, "types": [], "classes": []}
_REQUESTED = ("ids", "limit", "checks", "explain", "types", "classes")
_NUMBERS = {"tiles": int, "max_detections": int, "nms_iou": float}


def upgraded_manifest(content: Json, folder: Path) -> Json:
    """Return the content of a run.json of any version in the current format."""
    if content["version"] < 3:
        content = _to_version_3(content)
    if content["version"] < 4:
        requests = [
            request | _EVERY_ERROR if request == _ANY_REQUEST else request
            for request in content["requests"]
        ]
        given = content["given"] | _last_command(content, folder)
        content = content | {"given": given, "requests": requests}
    return content


def _last_command(content: Json, folder: Path) -> Json:
    """Reconstruct the run's last command, which version 3 kept only in scattered parts.

    Returns nothing if the run lacks its model, data or output folder, as those of versions 1 and 2
    do. An audit's --backgrounds are read from the run.json in its `backgrounds` folder.
    """
    given = content["given"]
    request = (content.get("requests") or [{}])[-1]
    command = {"diagnosis": "diagnose"}.get(content["kind"], content["kind"])
    has_data = given.get("annotations") or (given.get("images") and command != "diagnose")
    if not (given.get("model") and given.get("out") and has_data):
        return {}
    stored = content["settings"]
    values = {name: given.get(name) for name in ("annotations", "images", "split", "out")}
    values |= {name: stored.get(name) for name in ("threshold", "seed", "top", "steps", "classes")}
    values |= {name: request[name] for name in _REQUESTED if name in request}
    values["fill"] = None if stored.get("fill") == "black" else stored.get("fill")
    if command == "diagnose":
        # The trial "together" combines the best settings, and no flag asks for it.
        kinds = {trial["kind"] for trial in content.get("trials", {}).values()} - {"together"}
        values |= {"trials": sorted(kinds) or ["none"], "grid": stored.get("grid")}
        values["budget"] = "auto" if stored.get("auto") else stored.get("budget")
        values["cap"] = stored.get("budget") if stored.get("auto") else None
    if command == "sweep":
        # A key such as "hsic-search@2" ends in the method's revision.
        values["methods"] = list(dict.fromkeys(key.partition("@")[0] for key in content["methods"]))
        values |= _shared_budget(content["methods"])
        values["metrics"] = content["metrics"] or ["none"]
    backgrounds = folder / "backgrounds" / "run.json"
    if backgrounds.is_file():
        values["backgrounds"] = read_json(backgrounds, "run", 4, 1 << 30)["given"]["images"]
    # A source's flags start with the two words "--model NAME", and go on with its options.
    settings = {"model": Source(given["model"], given.get("options", {})).flags[:2]}
    for name, value in given.get("options", {}).items():
        settings[name] = Source(None, {name: value}).flags[2:]
    for name, value in values.items():
        if value not in (None, []):
            settings[name] = [
                f"--{name}",
                ",".join(value) if isinstance(value, list) else str(value),
            ]
    pairs = stored.get("class_map", {}).items()
    settings["class_map"] = [word for a, b in pairs for word in ("--class-map", f"{a}={b}")]
    return {"command": command, "settings": settings}


def _shared_budget(methods: Json) -> Json:
    """Return a sweep's --budget: the one that all methods without a budget of their own have."""
    budgets = {
        (options["budget"], options.get("auto"))
        for key, options in methods.items()
        if options.get("budget") and ":budget=" not in key
    }
    if len(budgets) != 1:
        return {}
    [(budget, is_auto)] = budgets
    return {"budget": "auto", "cap": budget} if is_auto else {"budget": budget}


def _to_version_3(content: Json) -> Json:
    """Convert a manifest of version 1 or 2, which kept its trials among its details."""
    given = content.get("given", {})
    details = dict(content.get("details", {}))
    trials = {}
    for key in list(details):
        prefix, _, rest = key.partition(" ")
        if prefix == "trial":
            trials[rest] = details.pop(key) | {"flags": shlex.split(rest)}
        elif prefix == "skipped":
            trials[rest] = {"kind": rest, "skipped": details.pop(key)}
    if details.pop("threshold trial", False):
        trials["threshold"] = {"kind": "threshold"}
    return (
        {"releases": ["0.1.0"]}
        | content
        | {
            "given": _model_and_options(given.get("model", ()))
            | {"annotations": given.get("annotations")},
            "details": details,
            "trials": trials,
            "requests": [_ANY_REQUEST],
        }
    )


def _model_and_options(flags: Sequence[str]) -> Json:
    """Parse stored command-line flags into the model's path and its options."""
    names = (flag[2:].replace("-", "_") for flag in flags[::2])
    options = {n: _NUMBERS.get(n, str)(v) for n, v in zip(names, flags[1::2], strict=True)}
    model = options.pop("model", UNNAMED)
    return {"model": None if model == UNNAMED else model, "options": options}
