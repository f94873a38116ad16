"""The `detexplain explain` command, which makes saliency maps for the boxes of some images."""

from pathlib import Path
from typing import Annotated, Any

import typer

import detexplain as dx
from detexplain.cli import flags
from detexplain.cli.flags import flag, given
from detexplain.cli.output import say, show_json
from detexplain.core.errors import InputError
from detexplain.methods.table import METHODS
from detexplain.options import FRAME, THRESHOLD, TOP, MapOptions, ModelOptions

_METHODS = f"One of: {', '.join(METHODS)}. Default: the first."
_FLAGS = {"top": TOP, "threshold": THRESHOLD} | MapOptions.flags()


@flags.with_flags({"frame": FRAME} | _FLAGS | ModelOptions.flags())
def explain(
    images: Annotated[
        list[Path], typer.Argument(help="Image files, or a video with --frame.", metavar="IMAGE...")
    ],
    model: flags.Model,
    label: Annotated[str | None, flag("Only this class; or the class of --box.", "NAME")] = None,
    box: Annotated[
        list[str] | None, flag("Explain this box, found or not. Repeat it for more.", "X0,Y0,X1,Y1")
    ] = None,
    versus: Annotated[str | None, flag("Why its class, and not this one?", "NAME")] = None,
    signed: Annotated[
        bool,
        typer.Option("--signed", help="Also map what works against the box, as diagnose does."),
    ] = False,
    method: Annotated[str | None, flag(_METHODS, "NAME")] = None,
    cells: Annotated[
        str | None, flag("grid or superpixels, where the method offers both.", "KIND")
    ] = None,
    interactions: Annotated[
        bool, typer.Option("--interactions", help="Also list the strongest pairs of cells.")
    ] = False,
    out: flags.Out = flags.DEFAULT_OUT,
    as_json: flags.AsJson = False,
    **values: Any,
) -> None:
    """Explain detections, or any box, and save a figure and an explanation for each."""
    from detexplain.cli.results import check_writable, finish_report, show_results, write_results
    from detexplain.io.levels import parse_levels
    from detexplain.io.video import read_photo_or_frame
    from detexplain.methods.explain import method_for
    from detexplain.methods.resolve import find_method, resolve_options
    from detexplain.report.commands import explain_command
    from detexplain.report.explanations import ResultOrigin
    from detexplain.runs.setup import working_folder

    options = {name: value for name, value in values.items() if name in _FLAGS} | given(cells=cells)
    sampling = {name: options[name] for name in options.keys() - {"top", "threshold"}}
    method = method_for(method, signed, versus is not None)
    method = resolve_options(method, signed=versus is not None, **sampling).method
    if box and label is None:
        raise InputError("A typed box needs its class in --label.")
    if interactions and not find_method(method).interactions:
        raise InputError(f"--interactions needs an HSIC method, not {method}.")
    options |= given(method=method, label=label, versus=versus, signed=signed or None)
    levels = parse_levels(values.get("levels"))
    frame = values.get("frame")
    check_writable(out)
    detector = None
    results = []
    failed = 0
    for path in images:
        try:
            pixels = read_photo_or_frame(path, frame, levels)
        except InputError as error:
            say(f"Error: {error}")
            failed += 1
            continue
        if detector is None:
            detector = flags.open_model(model, values)
        try:
            maps = dx.explain(detector, pixels, progress=True, **options | _typed(box, label))
        except InputError as error:
            say(f"Error: {path}: {error}")
            failed += 1
            continue
        if not maps:
            say(f"No detection in {path}. Try a lower --threshold, or give --box and --label.")
        command = explain_command(str(path), detector.source.flags, frame=frame, box=box, **options)
        origin = ResultOrigin(
            model=detector.source.model,
            options=detector.source.options,
            threshold=options.get("threshold"),
            frame=frame,
            folder=working_folder(out),
        )
        written = write_results(maps, str(path), out, command, origin, interactions)
        results += written
        if written and not as_json:
            show_results(written)
    if results:
        finish_report(out)
    if as_json and failed < len(images):
        show_json(results)
    if failed:
        raise typer.Exit(2 if failed == len(images) else 1)


def _typed(boxes: list[str] | None, label: str | None) -> dict[str, Any]:
    """Return the keywords of `dx.explain` for the values of --box."""
    corners: list[Any] = [box.split(",") for box in boxes or ()]
    if len(corners) > 1 and label is not None:
        return {"targets": [dx.Target(box, label) for box in corners], "label": None}
    return {"box": corners[0]} if corners else {}
