"""run.json of versions 1 and 2, in today's form."""

import shlex
from collections.abc import Sequence

from detexplain.adapters.source import UNNAMED
from detexplain.io.archive import Json
from detexplain.legacy.models import FIRST_RELEASE

# They kept no list of the commands that filled them, so any image and any case may be there.
_ANY_REQUEST = {"ids": "all", "limit": None, "shard": None, "explain": None}
_NUMBERS = {"tiles": int, "max_detections": int, "nms_iou": float}


def upgraded_manifest(content: Json) -> Json:
    given, details = content.get("given", {}), dict(content.get("details", {}))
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
        {"releases": [FIRST_RELEASE]}
        | content
        | {
            "given": _source(given.get("model", ())) | {"annotations": given.get("annotations")},
            "details": details,
            "trials": trials,
            "requests": [_ANY_REQUEST],
        }
    )


def _source(flags: Sequence[str]) -> Json:
    names = (flag[2:].replace("-", "_") for flag in flags[::2])
    options = {n: _NUMBERS.get(n, str)(v) for n, v in zip(names, flags[1::2], strict=True)}
    model = options.pop("model", UNNAMED)
    return {"model": None if model == UNNAMED else model, "options": options}


def may_hold_any_case(requests: Sequence[Json]) -> bool:
    return _ANY_REQUEST in requests


def default_methods_as_begun(defaults: Sequence[str], begun: Sequence[str]) -> list[str]:
    """The first release's default lacked hsic-search, and resuming its sweep adds nothing."""
    searched = any(key.startswith("hsic-search") for key in begun)
    return [key for key in defaults if searched or not key.startswith("hsic-search")]
