"""Options that several commands share, each declared once.

Each field of these classes is a command-line flag, a key of a TOML file and a Python keyword. This
module is imported for `--help`, so it loads no inference runtime.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from detexplain.core.errors import InputError
from detexplain.core.name_lists import spell_names


@dataclass(frozen=True)
class Flag:
    """How an option appears on the command line, and how a run treats it."""

    help: str
    metavar: str
    # The type that the command line reads. A Path in a TOML file is relative to that file's folder.
    kind: Any = str
    # Converts what the command line read into the option's value.
    parse: Callable[[Any], Any] | None = None
    # Converts the value back into the flag's arguments, where its plain text would not do.
    spell: Callable[[Any], list[str]] | None = None
    positional: bool = False
    stored: bool = False  # a run stores the value, and refuses to resume with another value


def _split(value: Any) -> Any:
    """Split comma-separated text into a list, and leave any other value as it is."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _refuse_booleans(value: Any) -> Any:
    """Reject True and False, which pydantic would otherwise accept as 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def split_pairs(items: list[str], form: str) -> list[tuple[str, str]]:
    """Split each LEFT=RIGHT value of a flag. `form` describes that format in the error."""
    for item in items:
        if "=" not in item:
            raise InputError(f"{form}, not {item!r}.")
    return [item.partition("=")[::2] for item in items]


Words = Annotated[tuple[str, ...], BeforeValidator(_split)]
Whole = Annotated[int, BeforeValidator(_refuse_booleans)]
Count = Annotated[Whole, Field(ge=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class OptionGroup(BaseModel):
    """An immutable set of options. A field that is annotated with a `Flag` becomes a flag."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, defer_build=True
    )

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """Return the `Flag` of each field that has one, by field name."""
        return {
            name: note
            for name, field in cls.model_fields.items()
            for note in field.metadata
            if isinstance(note, Flag)
        }


class ModelOptions(OptionGroup):
    """The options for loading a model, which are the keywords of `load_model`."""

    cfg: Annotated[
        Path | None, Flag("A Darknet cfg. Default: the one beside the weights.", "FILE", Path)
    ] = None
    names: Annotated[
        Path | tuple[str, ...] | dict[int, str] | None,
        Flag(
            "Class names or prompts: a file with one on each line, or A,B. Default: the model's.",
            "FILE",
            Path,
            spell=lambda names: [spell_names(names)],
        ),
    ] = None
    layout: Annotated[
        str | None, Flag("How to feed and read the model, like yolov8. Default: inferred.", "NAME")
    ] = None
    size: Annotated[
        Whole | str | tuple[int, int] | None,
        Flag("The model's input size, like 416 or 640x384.", "N"),
    ] = None
    batch_size: Annotated[Count | None, Flag("Images in one call of the model.", "N", int)] = None
    engine: Annotated[
        str | None,
        Flag("auto (default), onnxruntime, pytorch, or keras (also called tensorflow).", "NAME"),
    ] = None
    resize: Annotated[
        str | None, Flag("stretch or letterbox. Default: the model's own way.", "HOW")
    ] = None
    channels: Annotated[
        str | None, Flag("rgb or bgr, as the model gets them. Default: its own.", "ORDER")
    ] = None
    tiles: Annotated[
        Count | None, Flag("Also run on NxN overlapping tiles, for small objects.", "N", int)
    ] = None
    nms_iou: Annotated[
        Fraction | None,
        Flag("The overlap at which NMS drops a box. Default: the model's own.", "X", float),
    ] = None
    max_detections: Annotated[
        Count | None, Flag("The most boxes of an image. Default: all that matter.", "N", int)
    ] = None
    levels: Annotated[
        str | tuple[float, float] | None,
        Flag("Stretch 16-bit images: auto, or the values for black and white.", "LOW,HIGH"),
    ] = None
    device: Annotated[
        str | None, Flag("cpu, cuda, cuda:N or mps. Default: the best there is.", "NAME")
    ] = None


class Seeded(OptionGroup):
    """The random seed, for any command that samples."""

    seed: Annotated[
        Whole,
        Field(ge=0),
        Flag("The same seed gives the same result. Default: 0.", "N", int, stored=True),
    ] = 0


class MapOptions(Seeded):
    """The options that control how saliency maps are made."""

    budget: Annotated[
        Whole | str | None,
        Flag(
            "The most masked passes behind one map; efficient (764); accurate (1536); or auto.", "N"
        ),
    ] = None
    cap: Annotated[Whole | None, Flag("The most passes for --budget auto.", "N", int)] = None
    grid: Annotated[
        Whole | None, Flag("Cells along a side. Default: the method's own.", "N", int)
    ] = None
    fill: Annotated[
        str | None,
        Flag("What hides pixels: black, grey or blur. Default: the method's own.", "NAME"),
    ] = None


MODEL = Flag("A name from `detexplain models`, a model's file or folder, or hf:owner/name.", "M")
THRESHOLD = Flag("The least confidence of a box. Default: 0.3.", "T", float, stored=True)
TOP = Flag("Explain this many of an image's best boxes. Default: 5.", "K", int, stored=True)


FRAME = Flag("Which frame of a video, counted from 0.", "N", int)
