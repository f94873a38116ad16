"""Builds the shell commands that a reader can copy from a report."""

import os
import shlex
import subprocess
from collections.abc import Sequence


def shell_line(words: Sequence[str]) -> str:
    """Join a command's words, quoted for this system's shell."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(words)


def command_line(words: Sequence[str]) -> str:
    """Return a `detexplain` command with these arguments."""
    return shell_line(["detexplain", *words])


def explain_command(image: str, model: Sequence[str], **flags: object) -> str:
    """Return the `detexplain explain` command for an image.

    `model` is the list of words that load the model. Flags whose value is None are left out.
    """
    # A name that starts with a dash would be read as a flag.
    path = f"{os.curdir}{os.sep}{image}" if image.startswith("-") else image
    given = (
        f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items() if value is not None
    )
    return command_line(["explain", path, *model, *given])


def box_flag(xyxy: Sequence[float]) -> str:
    """Format a box as the value of --box, to two decimals."""
    return ",".join(f"{round(value, 2):.10g}" for value in xyxy)
