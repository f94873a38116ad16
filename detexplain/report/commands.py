"""Commands that a reader can copy."""

import os
import shlex
import subprocess
from collections.abc import Sequence


def command_line(words: Sequence[str]) -> str:
    """Quoted for this system's shell."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["detexplain", *words])


def explain_command(image: str, model: Sequence[str], **flags: object) -> str:
    """`model` is the flags that load it. Any other whose value is None is left out."""
    # Otherwise the name would be read as a flag.
    path = f"{os.curdir}{os.sep}{image}" if image.startswith("-") else image
    given = (
        f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items() if value is not None
    )
    return command_line(["explain", path, *model, *given])


def box_flag(xyxy: Sequence[float]) -> str:
    return ",".join(f"{round(value, 2):.10g}" for value in xyxy)
