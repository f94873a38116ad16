"""Records where a model came from, so that a run can reload it and a page can show its command."""

from dataclasses import dataclass, field
from typing import Any

from detexplain.core.name_lists import spell_names

UNNAMED = "MODEL"  # the placeholder in a command for a model that was a Python object
_MACHINE_OPTIONS = ("batch_size", "engine", "device")  # options that change no result


@dataclass(frozen=True)
class Source:
    """The name or path of a model, and the options with which it was loaded."""

    model: str | None = None  # a name or a path
    options: dict[str, Any] = field(default_factory=dict)  # `load_model`'s options, as JSON values

    @property
    def flags(self) -> list[str]:
        """Return the command-line arguments that load this model, without machine-specific ones."""
        words = ["--model", self.model or UNNAMED]
        for name, value in self.options.items():
            if name == "levels" and not isinstance(value, str):
                value = "{:.10g},{:.10g}".format(*value)
            if name == "names":
                value = spell_names(value)
            if name not in _MACHINE_OPTIONS:
                words += [f"--{name.replace('_', '-')}", str(value)]
        return words
