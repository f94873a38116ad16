"""The second phase: trying changes that need no training, on a sample of the images."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from detexplain.adapters.detector import Detector, InputSettings
from detexplain.adapters.tiles import Tiled
from detexplain.core.errors import InputError, Notice, check_choice, first_line
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage
from detexplain.studies.diagnose.errors import type_errors
from detexplain.studies.diagnose.matching import matches_of
from detexplain.studies.diagnose.payload import DiagnosisPayload

KINDS = ("size", "tiles", "resize", "channels", "nms", "threshold")
MAX_IMAGES = 200
_SCALES = (0.7, 1.4, 2)
_STRIDE = 32  # which most detectors' sides must be a multiple of
_TILES = 2
_NMS_IOUS = (0.3, 0.45, 0.6, 0.7)


@dataclass(frozen=True)
class Change:
    kind: str
    flags: str  # that apply it, and its key in the records
    model: Detector
    nms_iou: float | None = None
    pixels: float = 1.0  # that the model then takes for an image, against now


def chosen_kinds(asked: Sequence[str] | None, explain: int) -> tuple[str, ...]:
    if asked is None:
        return KINDS if explain else ()
    for name in asked:
        check_choice("trial", name, (*KINDS, "all", "none"))
    return tuple(kind for kind in KINDS if kind in asked or "all" in asked)


def plan_changes(model: Detector, kinds: Sequence[str]) -> tuple[list[Change], dict[str, str]]:
    """The changes to try, and for each kind that this model can't take, why not."""
    changes, skipped = [], {}
    for kind in kinds:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Notice)  # the model gave them when it was loaded
                changes += _PLANNERS[kind](model)
        except InputError as error:
            skipped[kind] = str(error)
    return changes, skipped


def _sizes(model: Detector) -> list[Change]:
    if (now := model.input_settings.size) is None:
        raise InputError("Its input size is fixed, or it resizes images itself.")
    changes, refusal = {}, InputError("Its input is too small to scale.")
    for scale in _SCALES:
        width, height = size = (
            max(round(scale * now[0] / _STRIDE), 1) * _STRIDE,
            max(round(scale * now[1] / _STRIDE), 1) * _STRIDE,
        )
        flags = f"--size {width}" if width == height else f"--size {width}x{height}"
        try:
            if size != now:
                resized = model.with_input(InputSettings(size=size))
                changes[size] = Change(
                    "size", flags, resized, pixels=width * height / (now[0] * now[1])
                )
        except Exception as error:  # each library has its own way to refuse a size
            refusal = InputError(f"It fails at other sizes. ({first_line(error)})")
    if not changes:
        raise refusal
    return list(changes.values())


def _tiles(model: Detector) -> list[Change]:
    if model.is_classifier or model.tiles > 1:
        raise InputError("It is a classifier." if model.is_classifier else "It is tiled already.")
    return [Change("tiles", f"--tiles {_TILES}", Tiled(model, _TILES), pixels=_TILES**2 + 1)]


def _resize(model: Detector) -> list[Change]:
    if (now := model.input_settings.resize) is None:
        raise InputError("It neither stretches nor letterboxes to a fixed size.")
    other = "letterbox" if now == "stretch" else "stretch"
    return [Change("resize", f"--resize {other}", model.with_input(InputSettings(resize=other)))]


def _channels(model: Detector) -> list[Change]:
    other = "rgb" if model.input_settings.channels == "bgr" else "bgr"
    return [
        Change("channels", f"--channels {other}", model.with_input(InputSettings(channels=other)))
    ]


def _nms(model: Detector) -> list[Change]:
    if model.is_classifier or model.effective_nms_iou == 1:
        raise InputError("It needs no NMS, or does its own.")
    others = (value for value in _NMS_IOUS if value != model.effective_nms_iou)
    return [Change("nms", f"--nms-iou {value:g}", model, nms_iou=value) for value in others]


def _threshold(model: Detector) -> list[Change]:
    if model.is_classifier:
        raise InputError("A classifier always gives its best class.")
    return []  # the stored detections already hold every threshold


_PLANNERS = dict(zip(KINDS, (_sizes, _tiles, _resize, _channels, _nms, _threshold), strict=True))


@dataclass(frozen=True)
class TrialJob:
    model: Detector
    changes: list[Change]

    @property
    def passes(self) -> int:
        """For one image. All NMS settings share one run of the model."""
        return sum(
            {id(change.model): change.model.passes_per_image for change in self.changes}.values()
        )

    def is_done(self, record: Record[DiagnosisPayload]) -> bool:
        return all(change.flags in record.payload.trials for change in self.changes)

    def extend(
        self, record: Record[DiagnosisPayload], image: LoadedImage
    ) -> Record[DiagnosisPayload]:
        trials, truth = dict(record.payload.trials), record.truth or ()
        for change in self.changes:
            if change.flags not in trials:
                own = (
                    image if change.model is self.model else LoadedImage(change.model, image.pixels)
                )
                found = own.scored_detections(truth, change.nms_iou)
                trials[change.flags] = matches_of(
                    found, type_errors(truth, found, self.model.labels)
                )
        return replace(record, payload=record.payload.model_copy(update={"trials": trials}))
