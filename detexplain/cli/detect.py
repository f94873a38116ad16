"""The `detexplain detect` command, which lists a model's detections in one image."""

from pathlib import Path
from typing import Annotated, Any

import typer

from detexplain.cli import flags
from detexplain.cli.output import box_text, say, show_json, show_table
from detexplain.options import FRAME, THRESHOLD, ModelOptions


@flags.with_flags({"frame": FRAME, "threshold": THRESHOLD} | ModelOptions.flags())
def detect(
    image: Annotated[
        Path, typer.Argument(help="An image file, or a video with --frame.", show_default=False)
    ],
    model: flags.Model,
    as_json: flags.AsJson = False,
    **values: Any,
) -> None:
    """List a model's detections in an image, the most confident first."""
    from detexplain.io.levels import parse_levels
    from detexplain.io.video import read_photo_or_frame

    # The image is read first, so that a bad one fails before the model is downloaded.
    pixels = read_photo_or_frame(image, values.get("frame"), parse_levels(values.get("levels")))
    detector = flags.open_model(model, values, few_passes=True)
    detections = detector.detect(pixels, threshold=values.get("threshold"))
    if not detections:
        say(f"No detection in {image}. Try a lower --threshold.")
    if as_json:
        show_json(
            [{"label": t.label, "confidence": t.confidence, "xyxy": t.xyxy} for t in detections]
        )
    elif detections:
        rows = [(t.label, f"{t.confidence:.2f}", box_text(t.xyxy)) for t in detections]
        show_table(("label", "confidence", "box"), rows)
