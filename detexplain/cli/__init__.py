"""The command line. Commands import what they need as they run, so that `--help` is quick."""

import sys
import warnings
from typing import Annotated, Any

import typer

import detexplain
from detexplain.cli.demo import demo
from detexplain.cli.detect import detect
from detexplain.cli.explain import explain
from detexplain.cli.flags import Command
from detexplain.cli.models import models
from detexplain.cli.output import say
from detexplain.cli.runs import repair, report, study_command, view
from detexplain.core.errors import InputError, Notice
from detexplain.studies.table import STUDIES


def build_app() -> typer.Typer:
    """Build the Typer application with every command."""
    app = typer.Typer(
        help=detexplain.__doc__,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    commands: list[Command] = [demo, models, detect, explain]
    commands += [*map(study_command, STUDIES.values()), repair, report, view]
    for command in commands:
        # The first sentence is passed whole, since the list of commands would otherwise cut it.
        app.command(short_help=str(command.__doc__).partition(". ")[0].rstrip(".") + ".")(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(detexplain.__version__)
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Notices print as plain lines, and bad input exits with status 2."""
    with warnings.catch_warnings():
        show_other = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *rest: Any) -> None:
            if category is Notice:
                say(f"Note: {message}")
            else:
                show_other(message, category, *rest)

        warnings.showwarning = show  # type: ignore[assignment]
        warnings.simplefilter("default", Notice)
        try:
            build_app()(arguments, prog_name="detexplain")
        except InputError as error:
            say(f"Error: {error}")
            sys.exit(2)
