"""Where a model came from, so that a run can load it again and a page can give its command."""

from dataclasses import dataclass, field
from typing import Any

from detexplain.core.name_lists import spell_names

UNNAMED = "MODEL"  # in a command, for a model that was a Python object
_OF_THIS_MACHINE = ("batch_size", "engine", "device")  # they change no result


@dataclass(frozen=True)
class Source:
    model: str | None = None  # a name or a path
    options: dict[str, Any] = field(default_factory=dict)  # of `load_model`, as JSON values

    @property
    def flags(self) -> list[str]:
        words = ["--model", self.model or UNNAMED]
        for name, value in self.options.items():
            if name == "levels" and not isinstance(value, str):
                value = "{:.10g},{:.10g}".format(*value)
            if name == "names":
                value = spell_names(value)
            if name not in _OF_THIS_MACHINE:
                words += [f"--{name.replace('_', '-')}", str(value)]
        return words
