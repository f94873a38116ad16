"""Reads the syntax of a .cfg file: sections of options, with line numbers for error messages."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from detexplain.core.errors import InputError
from detexplain.io.files import read_text


@dataclass(frozen=True)
class CfgSection:
    """One [section] of a cfg, with methods that read and validate its options."""

    path: Path
    kind: str
    line: int
    options: dict[str, tuple[str, int]] = field(default_factory=dict)  # value and line, by key

    def error(self, message: str, key: str = "") -> InputError:
        """Return an error that cites the line of `key`, or else the section's first line."""
        line = self.options[key][1] if key in self.options else self.line
        return InputError(f"{self.path}, line {line}: {message}")

    def text(self, key: str, default: str | None = None) -> str:
        """Return an option as text. Without a default, the option is required."""
        if key in self.options:
            return self.options[key][0]
        if default is None:
            raise self.error(f"[{self.kind}] needs a line {key}=...")
        return default

    def numbers(self, key: str) -> list[float]:
        """Return a required option as a list of comma-separated numbers."""
        text = self.text(key)
        try:
            values = [float(part) for part in text.rstrip(",").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(abs(value) < 1e9 for value in values):
            raise self.error(f"{key}={text} should be numbers, separated by commas.", key)
        return values

    def integers(self, key: str) -> list[int]:
        values = self.numbers(key)
        if not all(value.is_integer() for value in values):
            raise self.error(f"{key}={self.text(key)} should be whole numbers.", key)
        return [int(value) for value in values]

    def number(self, key: str, default: float) -> float:
        values = self.numbers(key) if key in self.options else [default]
        if len(values) != 1:
            raise self.error(f"{key}={self.text(key)} should be one number, like 1.05.", key)
        return values[0]

    def integer(self, key: str, default: int | None, least: int = 1, most: int = 1 << 16) -> int:
        """Return an integer option from `least` to `most`. Without a default, it is required."""
        if key not in self.options and default is not None:
            return default
        values = self.integers(key)
        if len(values) != 1 or not least <= values[0] <= most:
            raise self.error(f"{key}={self.text(key)} should be from {least} to {most}.", key)
        return values[0]

    def flag(self, key: str) -> bool:
        """Return whether an option is present and not 0."""
        return self.integer(key, 0, least=0) != 0


def read_sections(path: Path) -> list[CfgSection]:
    """Read a cfg's sections in order, and check that the first one is [net]."""
    sections: list[CfgSection] = []
    for number, raw in enumerate(read_text(path, "cfg").split("\n"), 1):
        line = "".join(raw.split("#")[0].split(";")[0].split()).lower()
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            sections.append(CfgSection(path, line[1:-1], number))
        elif equals and sections:
            # Darknet takes the first of a repeated key.
            sections[-1].options.setdefault(key, (value, number))
        elif line:
            raise InputError(
                f"{path}, line {number}: expected [section], or key=value inside one, found "
                f"{raw.strip()[:40]!r}. Check that this is the model's Darknet cfg."
            )
    if not sections or sections[0].kind not in ("net", "network"):
        raise InputError(f"{path} doesn't start with [net]. Check that it is a Darknet cfg.")
    return sections
