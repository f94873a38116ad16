"""A diagnosis's settings, and its entry for the table of studies."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from detexplain.core.errors import InputError
from detexplain.options import Flag, MapOptions, Whole, Words, split_pairs
from detexplain.runs.settings import RunSettings
from detexplain.runs.study import Study


def _true_boxes(items: list[str]) -> list[tuple[list[str], str]]:
    """Split each `--truth` value, X0,Y0,X1,Y1=NAME, into its corners and its class name."""
    pairs = split_pairs(items, "--truth takes X0,Y0,X1,Y1=NAME")
    return [(box.split(","), label) for box, label in pairs]


class DiagnosisSettings(MapOptions, RunSettings):
    """The settings of `detexplain diagnose`."""

    predictions: Annotated[
        Path | None,
        Flag("In place of --model: COCO results JSON, or a folder of YOLO text.", "PATH", Path),
    ] = None
    truth: Annotated[
        Any,
        Flag(
            "One image's true box. Repeatable.",
            "X0,Y0,X1,Y1=NAME",
            list[str],
            parse=_true_boxes,
            spell=lambda boxes: [f"{','.join(map(str, box.xyxy))}={box.label}" for box in boxes],
        ),
    ] = None
    explain: Annotated[
        Whole,
        Field(ge=0),
        Flag("Errors to find the cause of. Default: 3. With 0, only count.", "N", int),
    ] = 3
    types: Annotated[
        Words,
        Flag("Explain only: class, localization, both, duplicate, background or missed.", "A,B"),
    ] = ()
    trials: Annotated[
        Words | None,
        Flag(
            "Changes to try: all, none, or some of size, tiles, resize, channels, layout, nms "
            "and threshold. Default: all, or none with --explain 0.",
            "A,B",
        ),
    ] = None

    def rough_passes(self, images: int) -> int:
        """Estimate the forward passes, which are few if errors are only counted."""
        return super().rough_passes(images) if self.explain or self.trials else 2 * images

    def check_source(self) -> None:
        """Require a model or stored predictions, and refuse model options with predictions."""
        if self.model is None and self.predictions is None:
            raise InputError("Give --model, or its stored --predictions.")
        if self.predictions is None:
            return
        given = self.model_options() | ({} if self.model is None else {"model": self.model})
        if unusable := sorted(given.keys() - {"names", "levels"}):
            flag = unusable[0].replace("_", "-")
            raise InputError(f"--{flag} has no use beside stored --predictions. Leave one out.")


DIAGNOSE = Study(
    kind="diagnosis",
    command="diagnose",
    help="Say why a model fails and what to change. Causes are confirmed by edits.",
    settings=DiagnosisSettings,
    plan="detexplain.studies.diagnose.plan:DiagnosisPlan",
    results="detexplain.studies.diagnose.results:Diagnosis",
)
