"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

import detexplain as dx
from detexplain.cli.output import say


def flag(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


MODEL = typer.Option(
    "--model",
    help="A name from `detexplain models`, a model's file or folder, or hf:owner/name.",
    metavar="M",
    show_default=False,
)
Model = Annotated[str, MODEL]
Cfg = Annotated[Path | None, flag("A Darknet cfg. Default: the one beside the weights.", "FILE")]
Names = Annotated[Path | None, flag("Class names, one a line. Default: the model's own.", "FILE")]
Layout = Annotated[
    str | None, flag("How to feed and read the model, like yolov8. Default: inferred.", "NAME")
]
BatchSize = Annotated[int | None, flag("Images in one call of the model.", "N")]
Size = Annotated[str | None, flag("The model's input size, like 416 or 640x384.", "N")]
Engine = Annotated[
    str | None, flag("auto (default), onnxruntime, or tensorflow (also called keras).", "NAME")
]

Budget = Annotated[
    str | None,
    flag("The most masked passes behind one map; efficient (764); accurate (1536); or auto.", "N"),
]
Cap = Annotated[int | None, flag("The most passes for --budget auto.", "N")]
Grid = Annotated[int | None, flag("Cells along a side. Default: the method's own.", "N")]
Fill = Annotated[str | None, flag("What hides pixels: black (default), grey or blur.", "NAME")]
Seed = Annotated[int | None, flag("The same seed gives the same result. Default: 0.", "N")]
Threshold = Annotated[float | None, flag("The least confidence of a box. Default: 0.3.", "T")]
Top = Annotated[int | None, flag("Explain this many of an image's best boxes. Default: 5.", "K")]
Out = Annotated[Path, typer.Option(help="The folder for figures and explanations.", metavar="DIR")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DEFAULT_OUT = Path("detexplain-out")


def open_model(model: str, *, few_passes: bool = False, **options: Any) -> Any:
    """Load a model, and print how it will be run, so that a wrong inference is seen."""
    detector = dx.load_model(model, **given(**options))
    detector.few_passes = few_passes
    say(str(detector))
    return detector


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}
