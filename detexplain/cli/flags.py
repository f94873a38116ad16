"""Builds Typer flags from the options' declarations, which TOML files and keywords share."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import detexplain as dx
from detexplain import options
from detexplain.cli.output import results_alone_on_stdout, say
from detexplain.options import Flag, ModelOptions

Command = Callable[..., None]


def flag(text: str, metavar: str | None = None) -> Any:
    """Return a Typer option whose help shows no default."""
    return typer.Option(help=text, metavar=metavar, show_default=False)


Model = Annotated[
    str, typer.Option("--model", help=options.MODEL.help, metavar="M", show_default=False)
]
Out = Annotated[Path, typer.Option(help="The folder for figures and explanations.", metavar="DIR")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
DEFAULT_OUT = Path("detexplain-out")


def with_flags(flags: Mapping[str, Flag]) -> Callable[[Command], Command]:
    """Return a decorator that adds these flags to a command.

    The flags that the user set arrive in the command's `**` argument. While the command runs, only
    its results go to standard output.
    """

    def decorate(command: Command) -> Command:
        def run(**values: Any) -> None:
            for name, declared in flags.items():
                if values[name] in (None, []):
                    del values[name]
                elif declared.parse:
                    values[name] = declared.parse(values[name])
            with results_alone_on_stdout():
                command(**values)

        declared_parameters = inspect.signature(command).parameters.values()
        parameters = [
            p.replace(kind=p.KEYWORD_ONLY) for p in declared_parameters if p.kind != p.VAR_KEYWORD
        ]
        parameters += [_parameter(name, declared) for name, declared in flags.items()]
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate


def _parameter(name: str, declared: Flag) -> inspect.Parameter:
    """Return the function parameter from which Typer builds one flag or positional argument."""
    shown: dict[str, Any] = {
        "help": declared.help,
        "metavar": declared.metavar,
        "show_default": False,
    }
    kind = inspect.Parameter.KEYWORD_ONLY
    if declared.positional:
        return inspect.Parameter(
            name, kind, annotation=Annotated[declared.kind, typer.Argument(**shown)]
        )
    option = typer.Option("--" + name.replace("_", "-"), **shown)
    return inspect.Parameter(
        name, kind, default=None, annotation=Annotated[declared.kind | None, option]
    )


def open_model(model: str, values: Mapping[str, Any], *, few_passes: bool = False) -> Any:
    """Load a model with its options among `values`, and print what was inferred."""
    detector = dx.load_model(
        model, **{k: v for k, v in values.items() if k in ModelOptions.flags()}
    )
    detector.few_passes = few_passes
    say(str(detector))
    return detector


def given(**options: Any) -> dict[str, Any]:
    """Return only the options that the user set, so that the library's defaults apply otherwise."""
    return {name: value for name, value in options.items() if value is not None}
