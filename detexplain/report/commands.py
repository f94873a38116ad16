"""Builds the shell commands that a reader can copy from a report."""

import os
import shlex
import subprocess
from collections.abc import Sequence

from detexplain.core.boxes import as_typed


def shell_line(words: Sequence[str]) -> str:
    """Join a command's words, quoted for this system's shell."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(words)


def command_line(words: Sequence[str]) -> str:
    """Return a `detexplain` command with these arguments."""
    return shell_line(["detexplain", *words])


def explain_command(image: str, model: Sequence[str], **flags: object) -> str:
    """Return the `detexplain explain` command for an image.

    `model` is the list of words that load the model. A flag whose value is None or False is left
    out, and one whose value is a list is repeated.
    """
    # A name that starts with a dash would be read as a flag.
    path = f"{os.curdir}{os.sep}{image}" if image.startswith("-") else image
    words = ["explain", path, *model]
    for name, given in flags.items():
        flag = f"--{name.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                words.append(flag if value is True else f"{flag}={value}")
    return command_line(words)


def box_flag(xyxy: Sequence[float]) -> str:
    """Format a box as the value of --box, to two decimals."""
    return ",".join(f"{value:.10g}" for value in as_typed(xyxy))
