"""`detexplain sweep`, `diagnose` and `report`. Each flag is the setting of its name."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import detexplain as dx
from detexplain.cli import flags
from detexplain.cli.flags import flag
from detexplain.cli.output import say, show, show_json, show_table
from detexplain.core.errors import InputError

Config = Annotated[
    Path | None,
    typer.Argument(help="A TOML file of these settings. Flags override it.", show_default=False),
]
Model = Annotated[str | None, flags.MODEL]
Images = Annotated[Path | None, flag("The folder of images, or one image.", "DIR")]
Annotations = Annotated[
    Path | None, flag("A COCO file, YOLO labels or data.yaml, or a labels CSV.", "FILE")
]
Out = Annotated[Path | None, flag("The run folder: new, or one to resume.", "RUN")]
Limit = Annotated[int | None, flag("Use this many images, drawn by the seed.", "N")]
Ids = Annotated[str | None, flag("Draw from all (default), odd or even image ids.", "WHICH")]
Classes = Annotated[str | None, flag("Explain only boxes of these classes.", "A,B")]
ClassMap = Annotated[
    list[str] | None, flag("Pair a dataset's class with a model's. Repeatable.", "A=B")
]
Workers = Annotated[int | None, flag("Local processes. Default: one a core.", "N")]
Ray = Annotated[str | None, flag("Run on the Ray cluster there, or auto.", "ADDRESS")]
Shard = Annotated[str | None, flag("Do part I of N of the images, from 0 to N-1.", "I/N")]
_METHODS = (
    "Default: hsic,drise,kernelshap,random; box-prior is always added. Each may have its own "
    "settings, like hsic:budget=1536."
)
_METRICS = (
    "Default: deletion,insertion,mu_fidelity,pointing,energy. The first three also come with "
    "_blur or _grey."
)
_TYPES = "Explain only: class, localization, both, duplicate, background or missed."


def sweep(
    config: Config = None,
    model: Model = None,
    images: Images = None,
    annotations: Annotations = None,
    out: Out = None,
    methods: Annotated[str | None, flag(_METHODS, "A,B")] = None,
    metrics: Annotated[str | None, flag(_METRICS, "A,B")] = None,
    steps: Annotated[
        int | None, flag("Even steps for the curves. Default: dense early.", "N")
    ] = None,
    top: flags.Top = None,
    limit: Limit = None,
    ids: Ids = None,
    seed: flags.Seed = None,
    threshold: flags.Threshold = None,
    classes: Classes = None,
    class_map: ClassMap = None,
    budget: flags.Budget = None,
    cap: flags.Cap = None,
    grid: flags.Grid = None,
    fill: flags.Fill = None,
    workers: Workers = None,
    ray: Ray = None,
    shard: Shard = None,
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
    settings = _settings(locals())
    if dry_run:
        from detexplain.runs.settings import SweepSettings, load_settings
        from detexplain.runs.sweep import Sweep

        show(Sweep(load_settings(SweepSettings, settings)).describe())
    else:
        _run(dx.sweep, settings, as_json)


def diagnose(
    config: Config = None,
    model: Model = None,
    images: Images = None,
    annotations: Annotations = None,
    truth: Annotated[
        list[str] | None, flag("One image's true box. Repeatable.", "X0,Y0,X1,Y1=NAME")
    ] = None,
    out: Out = None,
    explain: Annotated[
        int | None, flag("Errors to explain. Default: 20. With 0, only count.", "N")
    ] = None,
    types: Annotated[str | None, flag(_TYPES, "A,B")] = None,
    limit: Limit = None,
    ids: Ids = None,
    seed: flags.Seed = None,
    threshold: flags.Threshold = None,
    classes: Classes = None,
    class_map: ClassMap = None,
    budget: flags.Budget = None,
    cap: flags.Cap = None,
    grid: flags.Grid = None,
    fill: flags.Fill = None,
    workers: Workers = None,
    ray: Ray = None,
    shard: Shard = None,
    cfg: flags.Cfg = None,
    names: flags.Names = None,
    layout: flags.Layout = None,
    size: flags.Size = None,
    batch_size: flags.BatchSize = None,
    engine: flags.Engine = None,
    as_json: flags.AsJson = False,
) -> None:
    """Find and type a model's errors, explain those that matter most, and check each."""
    settings = _settings(locals())
    if truth:
        pairs = _pairs(truth, "--truth takes X0,Y0,X1,Y1=NAME")
        settings["truth"] = [(box.split(","), label) for box, label in pairs]
    _run(dx.diagnose, settings, as_json)


def report(
    run: Annotated[Path, typer.Argument(help="The --out folder of explain, sweep or diagnose.")],
) -> None:
    """Write RUN/report.html again, with all that the folder now holds."""
    from detexplain.jobs import finish
    from detexplain.report.explanations import write_explanations_report

    if (run / "run.json").exists():
        finish(dx.load_run(run))
    else:
        write_explanations_report(run)
    show(str(run / "report.html"))


def _settings(arguments: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in arguments.items() if key not in ("dry_run", "as_json")}
    pairs = _pairs(settings["class_map"] or [], "--class-map takes DATASET_NAME=MODEL_NAME")
    return settings | {"class_map": dict(pairs) or None}


def _pairs(items: list[str], form: str) -> list[tuple[str, str]]:
    for item in items:
        if "=" not in item:
            raise InputError(f"{form}, not {item!r}.")
    return [item.partition("=")[::2] for item in items]


def _run(job: Callable[..., Any], settings: dict[str, Any], as_json: bool) -> None:
    try:
        run = job(**settings)
    except KeyboardInterrupt:
        say("Stopped. Finished images are in the run folder, and the same command resumes.")
        raise typer.Exit(130) from None
    if as_json:
        show_json(run.summary)
    else:
        for section in run.sections():
            show(f"\n{section.title}\n{section.text}")
            if section.rows:
                show_table(section.header, section.rows)
    say(f"The report is {run.path / 'report.html'}, with the tables and maps beside it.")
    if run.failures:
        say(f"Failed images: {len(run.failures)}. The same command tries them again.")
        raise typer.Exit(1)
