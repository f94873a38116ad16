"""A field study's settings, and its entry for the table of studies."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from detexplain.options import Count, Flag, Words
from detexplain.runs.settings import RunSettings, as_path
from detexplain.runs.study import Study

MOST_PASSES = 3000
NONE = "none"  # the value of --expect for scenes that hold no object


class FieldSettings(RunSettings):
    """The settings of `detexplain field`."""

    images: Annotated[
        Path, Flag("A video, or a folder of photos or videos.", "VIDEO_OR_FOLDER", Path)
    ]
    annotations: Annotated[
        Any,
        BeforeValidator(as_path),
        Flag("The labelled data that the model was trained on, to compare with.", "PATH", Path),
    ] = None
    limit: Annotated[
        Count | None,
        Flag("Read at most this many frames and photos. Default: 3,000 passes' worth.", "N", int),
    ] = None
    expect: Annotated[Words, Flag("The classes that can be there, or none.", "A,B")] = ()
    trials: Annotated[
        Words,
        Flag(
            "all (default), none, or some of size, tiles, resize, channels, turn and light.", "A,B"
        ),
    ] = ("all",)
    fail_on: Annotated[
        Literal["stop", "warn"] | None,
        Flag("Exit with code 3 on a finding this grave: stop or warn.", "LEVEL"),
    ] = None
    # Frames have no ids, and --expect names the classes, so these two have no flag here.
    ids: Literal["all"] = "all"
    classes: tuple[()] = ()

    def rough_passes(self, images: int) -> int:
        return 60 * images


FIELD = Study(
    kind="field",
    command="field",
    help="Say how a model does on your own video or photos. It needs no labels.",
    settings=FieldSettings,
    plan="detexplain.studies.field.plan:FieldPlan",
    results="detexplain.studies.field.results:FieldRun",
    recheck="detexplain.studies.field.recheck:recheck_field",
)
