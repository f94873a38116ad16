"""`detexplain sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from detexplain.cli import flags
from detexplain.cli.flags import flag
from detexplain.cli.output import say, show, show_json, show_table
from detexplain.core.errors import InputError


def sweep(
    config: Annotated[
        Path | None,
        typer.Argument(
            help="A TOML file of these settings. Flags override it.", show_default=False
        ),
    ] = None,
    model: Annotated[str | None, flags.MODEL] = None,
    images: Annotated[Path | None, flag("The folder of images.", "DIR")] = None,
    annotations: Annotated[
        Path | None, flag("A COCO file, YOLO labels or data.yaml, or a labels CSV.", "FILE")
    ] = None,
    out: Annotated[Path | None, flag("The run folder: new, or one to resume.", "RUN")] = None,
    limit: Annotated[int | None, flag("Use this many images, drawn by the seed.", "N")] = None,
    ids: Annotated[
        str | None, flag("Draw from all (default), odd or even image ids.", "WHICH")
    ] = None,
    seed: flags.Seed = None,
    threshold: flags.Threshold = None,
    classes: Annotated[str | None, flag("Explain only boxes of these classes.", "A,B")] = None,
    class_map: Annotated[
        list[str] | None, flag("Pair a dataset's class with a model's. Repeatable.", "A=B")
    ] = None,
    top: flags.Top = None,
    methods: Annotated[
        str | None,
        flag(
            "Default: hsic,drise,kernelshap,random; box-prior is always added. "
            "Each may have its own settings, like hsic:budget=1536.",
            "A,B",
        ),
    ] = None,
    budget: flags.Budget = None,
    grid: flags.Grid = None,
    fill: flags.Fill = None,
    metrics: Annotated[
        str | None,
        flag(
            "Default: deletion,insertion,mu_fidelity,pointing,energy. "
            "The first three also come with _blur or _grey.",
            "A,B",
        ),
    ] = None,
    steps: Annotated[
        int | None, flag("Even steps for the curves. Default: dense early.", "N")
    ] = None,
    workers: Annotated[int | None, flag("Local processes. Default: one a core.", "N")] = None,
    ray: Annotated[str | None, flag("Run on the Ray cluster there, or auto.", "ADDRESS")] = None,
    shard: Annotated[
        str | None, flag("Do part I of N of the images, from 0 to N-1.", "I/N")
    ] = None,
    cfg: flags.Cfg = None,
    names: flags.Names = None,
    layout: flags.Layout = None,
    size: flags.Size = None,
    batch_size: flags.BatchSize = None,
    engine: flags.Engine = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and stop.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Compare methods on a dataset. The same command resumes, and a larger one extends."""
    options = {k: v for k, v in locals().items() if k not in ("config", "dry_run", "as_json")}
    from detexplain.runs.settings import load_settings
    from detexplain.runs.sweep import Sweep
    from detexplain.runs.tables import sections

    settings = load_settings(config, options | {"class_map": _pairs(class_map)})
    planned = Sweep(settings)
    if dry_run:
        show(planned.describe())
        return
    try:
        run = planned.run(progress=True)
    except KeyboardInterrupt:
        say(f"Stopped. Finished images are in {settings.out}, and the same command resumes.")
        raise typer.Exit(130) from None
    if as_json:
        show_json(run.summary)
    else:
        for section in sections(run.summary):
            show(f"\n{section.title}\n{section.text}")
            if section.rows:
                show_table(section.header, section.rows)
    say(f"Tables, plots and maps are in {run.path}.")
    if run.failures:
        say(f"Failed images: {len(run.failures)}. The same command tries them again.")
        raise typer.Exit(1)


def _pairs(items: list[str] | None) -> dict[str, str] | None:
    if not items:
        return None
    for item in items:
        if "=" not in item:
            raise InputError(f"--class-map takes DATASET_NAME=MODEL_NAME, not {item!r}.")
    return dict(item.split("=", 1) for item in items)
