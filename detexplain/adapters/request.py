"""Holds and parses what the user has said about a model, in options or in a card."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from detexplain.adapters.detector import InputSettings
from detexplain.adapters.engines import ENGINES
from detexplain.adapters.tensors.layouts import ALIASES, LAYOUTS, Layout
from detexplain.core.errors import InputError, check_choice, check_count
from detexplain.core.frame import Size
from detexplain.io.names import Names

SizeLike = int | str | tuple[int, int]


@dataclass(frozen=True)
class Request:
    """The validated options with which a model is to be loaded. `load_model` describes them."""

    cfg: Path | None = None
    names: Names | None = None
    layout: Layout | None = None
    size: Size | None = None
    batch_size: int | None = None
    engine: str = "auto"
    resize: str | None = None
    channels: str | None = None
    device: str | None = None  # None picks the best device available
    decode: Callable[..., Any] | None = None
    input: dict[str, Any] = field(default_factory=dict)  # a card's keys, overriding the layout's
    output: dict[str, Any] = field(default_factory=dict)

    def with_input(self, changes: InputSettings) -> "Request":
        """Return a copy in which the input settings that `changes` gives replace the old ones."""
        given = {key: value for key, value in vars(changes).items() if value}
        layout = parse_layout(given.pop("layout", None)) or self.layout
        return replace(self, **given, layout=layout)

    def refuse(self, what: str, *options: str, engine: str = "auto") -> None:
        """Raise an error if one of `options` is set, or if the requested engine doesn't fit.

        An option that has no meaning for a kind of model is never silently ignored. `what` names
        the kind of model in the message, and `engine` is the one that it runs on. A PyTorch model
        may also run on ONNX Runtime, through its export.
        """
        for option in options:
            if getattr(self, option):
                raise InputError(f"{what} has no use for {option}. Leave it out.")
        exported = "onnxruntime" if engine == "pytorch" else None
        if ENGINES[self.engine] not in ("auto", ENGINES.get(engine), exported):
            raise InputError(f"{what} can't run on {self.engine}. Leave out --engine.")


def parse_layout(name: str | None) -> Layout | None:
    """Return the layout with this name or alias."""
    if name is None:
        return None
    return LAYOUTS[check_choice("layout", ALIASES.get(name, name), LAYOUTS)]


def parse_device(device: Any) -> str | None:
    """Return a validated device name, or None for "auto"."""
    if device in (None, "auto"):
        return None
    if not re.fullmatch(r"cpu|mps|cuda(:\d{1,3})?", str(device)):
        raise InputError(f"device is auto, cpu, cuda, cuda:N or mps, not {device!r}.")
    return str(device)


def parse_size(size: SizeLike | None) -> Size | None:
    """Return (width, height) from one side, a pair or "WIDTHxHEIGHT"."""
    if size is None:
        return None
    sides: list[Any] = list(size) if isinstance(size, tuple | list) else [size]
    if isinstance(size, str) and re.fullmatch(r"\d{1,9}([xX]\d{1,9})?", size):
        sides = [int(side) for side in size.lower().split("x")]
    if len(sides) not in (1, 2) or isinstance(sides[0], str):
        raise InputError(f"size is one side or WIDTHxHEIGHT, like 416 or 640x384; not {size!r}.")
    return check_count("size", sides[0], 16, 4096), check_count("size", sides[-1], 16, 4096)
