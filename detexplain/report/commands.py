"""Commands that a reader can copy."""

import shlex

from detexplain.io.archive import Json


def command_line(*words: object, **flags: object) -> str:
    pairs = (
        (f"--{flag.replace('_', '-')}", value) for flag, value in flags.items() if value is not None
    )
    return shlex.join(map(str, ["detexplain", *words, *(word for pair in pairs for word in pair)]))


def budget_flags(options: Json) -> Json:
    return (
        {"budget": "auto", "cap": options["budget"]}
        if options.get("auto")
        else {"budget": options["budget"]}
    )
