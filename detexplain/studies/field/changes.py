"""The changes that are tried on the field's frames: other settings, and edits of a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from detexplain.adapters.detector import Detector
from detexplain.core.detections import DetectionTable
from detexplain.core.errors import check_choice
from detexplain.core.frame import size_of
from detexplain.perturb.edits import Brighten, Edit, Turn
from detexplain.probe.image import ModelImage
from detexplain.runs.setting_trials import plan_trials
from detexplain.runs.work import detection_cap

_SETTINGS = ("resize", "channels", "size", "tiles")
KINDS = (*_SETTINGS, "turn", "light")


@dataclass(frozen=True)
class FrameChange:
    """Another way to give the model a frame."""

    kind: str
    name: str  # its flags, or the edit in words
    model: Detector
    flags: Sequence[str] = ()
    edit: Edit | None = None
    pixels: float = 1.0  # the model's input, relative to the current one

    def detect(self, frame: np.ndarray, threshold: float) -> DetectionTable:
        """Return the boxes that the model then finds, in the pixels of the unchanged frame."""
        picture, model = self.edit.apply(frame) if self.edit else frame, self.model
        found = ModelImage(model, picture).detect(
            threshold=threshold, top=detection_cap(model, None)
        )
        table = found.table(model.labels)
        if not isinstance(self.edit, Turn):
            return table
        size = size_of(picture)
        back = Turn(-self.edit.quarters).move(table.xyxy / np.tile(size, 2), size)
        return replace(table, xyxy=back * np.tile(size_of(frame), 2))


def plan_changes(model: Detector, asked: Sequence[str]) -> tuple[list[FrameChange], dict[str, str]]:
    """Return the changes to try, and for each kind that can't be tried, the reason."""
    for name in asked:
        check_choice("trial", name, (*KINDS, "all", "none"))
    kinds = [kind for kind in KINDS if {kind, "all"} & set(asked)]
    trials, entries = plan_trials(model, [kind for kind in kinds if kind in _SETTINGS])
    changes = [FrameChange(t.kind, t.name, t.model, t.flags, pixels=t.pixels) for t in trials]
    for quarters in (1, 2, 3) if "turn" in kinds else ():
        name = f"turning each frame {90 * quarters}° clockwise"
        changes.append(FrameChange("turn", name, model, edit=Turn(quarters)))
    if "light" in kinds:
        changes.append(FrameChange("light", "brightening each frame", model, edit=Brighten()))
    return changes, {
        kind: entry["skipped"] for kind, entry in entries.items() if "skipped" in entry
    }
