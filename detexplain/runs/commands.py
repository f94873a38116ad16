"""The shell commands that reports and findings print, built from the run's own settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from detexplain.adapters.source import Source
from detexplain.options import Flag
from detexplain.report.commands import command_line, explain_command
from detexplain.runs.manifest import Manifest
from detexplain.runs.record import Record
from detexplain.runs.settings import StudySettings

# These settings say where a run executes. They change no result, so printed commands omit them.
_MACHINE_SETTINGS = ("workers", "ray", "shard", "batch_size", "engine", "device")


def command_flags(settings: StudySettings, model: Source | None = None) -> dict[str, list[str]]:
    """Return the command-line words of every setting that the user chose, by setting name.

    `model` is the loaded model's source, which also knows the options that it was loaded with.
    """
    flags = {
        name: _flag_words(name, flag, getattr(settings, name))
        for name, flag in settings.flags().items()
        if name in settings.model_fields_set
        and name not in _MACHINE_SETTINGS
        and getattr(settings, name) is not None
    }
    if model is None:
        return flags
    model_flags = _by_setting(model.flags)
    return model_flags | {name: words for name, words in flags.items() if name not in model_flags}


def _flag_words(name: str, flag: Flag, value: Any) -> list[str]:
    """Return the command-line words that give one setting this value."""
    if flag.positional:
        return [f"./{value}" if str(value).startswith("-") else str(value)]
    values = flag.spell(value) if flag.spell else [_value_text(value)]
    return [word for text in values for word in (f"--{name.replace('_', '-')}", text)]


def _value_text(value: Any) -> str:
    """Format a value as text, joining a sequence with commas."""
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _by_setting(words: Sequence[str]) -> dict[str, list[str]]:
    """Group alternating flags and values into pairs, keyed by setting name."""
    pairs = zip(words[::2], words[1::2], strict=True)
    return {flag[2:].replace("-", "_"): [flag, value] for flag, value in pairs}


def run_command(manifest: Manifest, changes: Sequence[str] = ()) -> str | None:
    """Return the run's last command, with the flags and values in `changes` in place of its own.

    Returns None if the model or the labels were Python objects, which no command can name.
    """
    given = manifest.given
    if given.command is None:
        return None
    flags: Mapping[str, list[str]] = given.settings | _by_setting(changes)
    return command_line([given.command, *(word for words in flags.values() for word in words)])


def explain_box_command(manifest: Manifest, record: Record[Any], **flags: object) -> str:
    """Return a command that explains one of the run's images with its model and threshold."""
    shared = {"threshold": manifest.threshold, "seed": manifest.settings.get("seed") or None}
    return explain_command(record.path or record.file, manifest.given.flags, **shared | flags)
