"""`detexplain explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import detexplain as dx
from detexplain.cli import flags
from detexplain.cli.flags import flag, given
from detexplain.cli.output import say, show_json
from detexplain.core.errors import InputError

_METHODS = "hsic-search (default), hsic-focus, hsic, drise, kernelshap, sobol, box-prior or random."


def explain(
    images: Annotated[list[Path], typer.Argument(help="Image files.", metavar="IMAGE...")],
    model: flags.Model,
    top: flags.Top = None,
    threshold: flags.Threshold = None,
    label: Annotated[str | None, flag("Only this class; or the class of --box.", "NAME")] = None,
    box: Annotated[str | None, flag("Explain this box, found or not.", "X0,Y0,X1,Y1")] = None,
    versus: Annotated[str | None, flag("Why its class, and not this one?", "NAME")] = None,
    method: Annotated[str | None, flag(_METHODS, "NAME")] = None,
    budget: flags.Budget = None,
    cap: flags.Cap = None,
    grid: flags.Grid = None,
    cells: Annotated[
        str | None, flag("grid or superpixels, where the method offers both.", "KIND")
    ] = None,
    fill: flags.Fill = None,
    seed: flags.Seed = None,
    interactions: Annotated[
        bool, typer.Option("--interactions", help="Also list the strongest pairs of cells.")
    ] = False,
    cfg: flags.Cfg = None,
    names: flags.Names = None,
    layout: flags.Layout = None,
    size: flags.Size = None,
    batch_size: flags.BatchSize = None,
    engine: flags.Engine = None,
    out: flags.Out = flags.DEFAULT_OUT,
    as_json: flags.AsJson = False,
) -> None:
    """Explain detections, or any box, with a figure and a saved explanation for each."""
    from detexplain.cli.results import check_writable, finish_report, show_results, write_results
    from detexplain.io.images import read_image
    from detexplain.methods.resolve import find_method, resolve_options

    how = given(budget=budget, cap=cap, grid=grid, cells=cells, seed=seed)
    method = resolve_options(method, signed=versus is not None, **how).method
    if interactions and not find_method(method).interactions:
        raise InputError(f"--interactions needs an HSIC method, not {method}.")
    how |= given(method=method, fill=fill, top=top, threshold=threshold, label=label, versus=versus)
    check_writable(out)
    detector, results, failed = None, [], 0
    for path in images:
        try:
            pixels = read_image(path)
        except InputError as error:
            say(f"Error: {error}")
            failed += 1
            continue
        if detector is None:
            detector = flags.open_model(
                model,
                cfg=cfg,
                names=names,
                layout=layout,
                size=size,
                batch_size=batch_size,
                engine=engine,
            )
        corners: Any = None if box is None else box.split(",")
        try:
            maps = dx.explain(detector, pixels, box=corners, progress=True, **how)
        except InputError as error:
            say(f"Error: {path}: {error}")
            failed += 1
            continue
        if not maps:
            say(f"No detection in {path}. Try a lower --threshold, or give --box and --label.")
        again = [
            str(path),
            *detector.flags,
            *(f"--{k}={v}" for k, v in given(box=box, **how).items()),
        ]
        written = write_results(maps, str(path), out, ["explain", *again], interactions)
        results += written
        if written and not as_json:
            show_results(written)
    if results:
        finish_report(out)
    if as_json and failed < len(images):
        show_json(results)
    if failed:
        raise typer.Exit(2 if failed == len(images) else 1)
