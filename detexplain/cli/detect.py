"""`detexplain detect`."""

from pathlib import Path
from typing import Annotated

import typer

from detexplain.cli import flags
from detexplain.cli.flags import given
from detexplain.cli.output import box_text, say, show_json, show_table


def detect(
    image: Annotated[Path, typer.Argument(help="An image file.", show_default=False)],
    model: flags.Model,
    threshold: flags.Threshold = None,
    cfg: flags.Cfg = None,
    names: flags.Names = None,
    layout: flags.Layout = None,
    size: flags.Size = None,
    batch_size: flags.BatchSize = None,
    engine: flags.Engine = None,
    as_json: flags.AsJson = False,
) -> None:
    """List what a model finds in an image, best first."""
    from detexplain.io.images import read_image

    pixels = read_image(image)  # before the model, which may take a download
    detector = flags.open_model(
        model,
        few_passes=True,
        cfg=cfg,
        names=names,
        layout=layout,
        size=size,
        batch_size=batch_size,
        engine=engine,
    )
    found = detector.detect(pixels, **given(threshold=threshold))
    if not found:
        say(f"No detection in {image}. Try a lower --threshold.")
    if as_json:
        show_json([{"label": t.label, "confidence": t.confidence, "xyxy": t.xyxy} for t in found])
    elif found:
        rows = [(t.label, f"{t.confidence:.2f}", box_text(t.xyxy)) for t in found]
        show_table(("label", "confidence", "box"), rows)
