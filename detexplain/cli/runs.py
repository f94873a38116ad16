"""The commands that work on run folders: one for each study, `repair`, `report` and `view`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import detexplain as dx
from detexplain.cli import flags
from detexplain.cli.output import results_alone_on_stdout, say, show, show_json, show_table
from detexplain.runs.settings import load_settings
from detexplain.runs.study import Study

Config = Annotated[
    Path | None,
    typer.Argument(help="A TOML file of these settings. Flags override it.", show_default=False),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan and stop.")]


def study_command(study: Study) -> flags.Command:
    """Build a study's command, with a flag for each of its settings.

    The command also takes a TOML file, unless the study has positional arguments of its own.
    """

    def command(dry_run: DryRun = False, as_json: flags.AsJson = False, **values: Any) -> None:
        try:
            plan = study.prepare(load_settings(study.settings, values))
            if dry_run:
                show(plan.describe())
            else:
                _show_run(plan.run(progress=True).write(), as_json)
        except KeyboardInterrupt:
            say("Stopped. Finished images are in the run folder, and the same command resumes.")
            raise typer.Exit(130) from None

    def with_config(
        config: Config = None, dry_run: DryRun = False, as_json: flags.AsJson = False, **values: Any
    ) -> None:
        command(dry_run, as_json, config=config, **values)

    declared = study.settings.flags()
    chosen: flags.Command = (
        command if any(option.positional for option in declared.values()) else with_config
    )
    chosen.__name__, chosen.__doc__ = study.command, study.help
    return flags.with_flags(declared)(chosen)


def repair(
    runs: Annotated[
        list[Path],
        typer.Argument(
            help="Audits, diagnoses or field runs of one dataset, and any CSV of ticked labels.",
            metavar="RUN...",
            show_default=False,
        ),
    ],
    out: Annotated[Path, flags.flag("A new folder for the dataset.", "DIR")],
    seed: Annotated[int, flags.flag("The same seed gives the same files. Default: 0.", "N")] = 0,
    dry_run: DryRun = False,
    as_json: flags.AsJson = False,
) -> None:
    """Write a copy of your dataset in which the findings are repaired, ready to train on."""
    with results_alone_on_stdout():
        try:
            result = dx.repair(*runs, out=out, seed=seed, dry_run=dry_run)
        except KeyboardInterrupt:
            say("Stopped. Nothing was written, so the same command starts again.")
            raise typer.Exit(130) from None
        if as_json:
            show_json(result.summary)
        else:
            show(str(result))
    if result.is_written:
        say(f"Examples from before and after are in {out / 'report.html'}.")


def report(
    run: Annotated[Path, typer.Argument(help="The --out folder of any other command.")],
) -> None:
    """Write RUN/report.html again from everything that the folder now holds."""
    from detexplain.report.requested import write_explanations_report

    if (run / "run.json").exists():
        dx.load_run(run).write()
    else:
        write_explanations_report(run)
    show(str(run / "report.html"))


def view(
    run: Annotated[Path, typer.Argument(help="The --out folder of a run, or of explain.")],
    port: Annotated[int | None, flags.flag("Default: a free one.", "N")] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Serve a run's page with its model, to explain any box and try edits. Ctrl-C stops it."""
    say("Loading the run and its model...")
    dx.view(run, port=port, browser=not no_browser)


def _show_run(run: Any, as_json: bool) -> None:
    """Print a run's summary. Exit with 3 if `fail_on` rejects it, or with 1 if images failed."""
    if as_json:
        show_json(run.summary)
    else:
        for section in run.brief_sections():
            show(f"\n{section.title}\n{section.text}".rstrip())
            for line in section.lines:
                show(f"- {line}")
            if section.rows:
                show_table(section.header, section.rows)
    say(f"The report is {run.path / 'report.html'}, with the tables and maps beside it.")
    if run.failures:
        say(f"Failed images: {len(run.failures)}. The same command tries them again.")
    if run.rejected:
        raise typer.Exit(3)
    if run.failures:
        raise typer.Exit(1)
