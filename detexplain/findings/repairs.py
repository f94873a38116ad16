"""The repairs that a finding can carry. `detexplain repair` makes them in a copy of the dataset.

Their fields are JSON keys of a summary.
"""

from dataclasses import dataclass
from typing import Literal

from detexplain.core.boxes import Corners


@dataclass(frozen=True, kw_only=True)
class SplitAgain:
    """Split the images again, so that near-duplicates stay together."""

    kind: Literal["split"] = "split"


@dataclass(frozen=True)
class CueCrop:
    """Where one photo shows a cue, in fractions of that photo."""

    file: str
    xyxy: Corners


@dataclass(frozen=True, kw_only=True)
class SpreadCue:
    """Give a cue to the training photos of every class alike."""

    kind: Literal["cue"] = "cue"
    label: str
    place: Literal["fixed", "border", "anywhere"]
    crops: list[CueCrop]


@dataclass(frozen=True, kw_only=True)
class LevelLook:
    """Draw some properties of each training photo from one range for all classes."""

    kind: Literal["appearance"] = "appearance"
    label: str
    properties: list[str]


@dataclass(frozen=True, kw_only=True)
class AddBackgrounds:
    """Train on the run's empty scenes that drew a false alarm."""

    kind: Literal["backgrounds"] = "backgrounds"


@dataclass(frozen=True, kw_only=True)
class LabelFrames:
    """Pick the run's frames that are most worth labelling."""

    kind: Literal["frames"] = "frames"


@dataclass(frozen=True, kw_only=True)
class Augment:
    """Train with augmentation that reaches these strengths.

    A key is one of the audit's conditions, such as "dark", and its strength is in that condition's
    unit. Differences from the field add "bright", "vivid", "large", "contrast", "resolution" and
    "colour cast", each in percent of the training photos' own.
    """

    kind: Literal["augmentation"] = "augmentation"
    strengths: dict[str, float]


RepairStep = SplitAgain | SpreadCue | LevelLook | AddBackgrounds | LabelFrames | Augment
