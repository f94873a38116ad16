"""Changes of a model's settings that need no training, to be tried on a sample of images."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from detexplain.adapters.detector import Detector, InputSettings
from detexplain.adapters.tensors.layouts import CLASSIFIERS
from detexplain.adapters.tiles import Tiled
from detexplain.core.errors import InputError, Notice, check_choice, first_line
from detexplain.io.archive import Json
from detexplain.runs.record import Record
from detexplain.runs.work import LoadedImage

KINDS = ("size", "tiles", "resize", "channels", "layout", "nms", "threshold")
TOGETHER = "together"  # the kind of the trial that joins the best of the others
MAX_IMAGES = 200
_SCALES = (0.7, 1.4, 2)
_STRIDE = 32  # most detectors need input sides that are a multiple of this
_TILES = 2
_NMS_IOUS = (0.3, 0.45, 0.6, 0.7)


@dataclass(frozen=True)
class SettingTrial:
    """One change of settings to try, with the model that has the change applied."""

    kind: str
    value: str  # the flag's value; or, for several settings together, all flags and values
    model: Detector
    nms_iou: float | None = None
    pixels: float = 1.0  # the input pixels per image, relative to the current setting

    @property
    def flags(self) -> list[str]:
        """Return the command-line arguments that apply this change."""
        if self.kind == TOGETHER:
            return self.value.split()
        return ["--nms-iou" if self.kind == "nms" else f"--{self.kind}", self.value]

    @property
    def name(self) -> str:
        """Return the name under which records store this trial's detections."""
        return " ".join(self.flags)

    def stored(self) -> Json:
        """Return the trial as the manifest stores it."""
        cost = {"passes": self.model.passes_per_image, "pixels": self.pixels}
        return {"kind": self.kind, "flags": self.flags} | cost


def chosen_kinds(asked: Sequence[str] | None, explain: int) -> tuple[str, ...]:
    """Return the kinds of trial to run. The default is all, or none if no error is explained."""
    if asked is None:
        return KINDS if explain else ()
    for name in asked:
        check_choice("trial", name, (*KINDS, "all", "none"))
    return tuple(kind for kind in KINDS if kind in asked or "all" in asked)


def plan_trials(
    model: Detector, kinds: Sequence[str]
) -> tuple[list[SettingTrial], dict[str, Json]]:
    """Return the trials that need forward passes, and the entries for the manifest.

    The entries describe each trial, or say why a kind of trial is skipped for this model.
    """
    trials: list[SettingTrial] = []
    stored: dict[str, Json] = {}
    for kind in kinds:
        try:
            if kind != "threshold" and not model.passes_per_image:
                raise InputError("It needs the model.")
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Notice)  # they were shown when the model was loaded
                trials += _PLANNERS[kind](model)
        except InputError as error:
            stored[kind] = {"kind": kind, "skipped": str(error)}
    if "threshold" in kinds:
        stored.setdefault("threshold", {"kind": "threshold"})
    return trials, stored | {trial.name: trial.stored() for trial in trials}


def joined(model: Detector, trials: Sequence[SettingTrial]) -> SettingTrial:
    """Combine trials of different kinds into one trial that applies all their changes."""
    by_kind = {trial.kind: trial for trial in trials}
    changes = {
        kind: getattr(by_kind[kind].model.input_settings, kind)
        for kind in ("size", "resize", "channels", "layout")
        if kind in by_kind
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Notice)
        model = model.with_input(InputSettings(**changes)) if changes else model
    return SettingTrial(
        TOGETHER,
        " ".join(trial.name for trial in trials),
        Tiled(model, _TILES) if "tiles" in by_kind else model,
        by_kind["nms"].nms_iou if "nms" in by_kind else None,
        math.prod(trial.pixels for trial in trials),
    )


def _sizes(model: Detector) -> list[SettingTrial]:
    """Return a trial for each smaller or larger input size that the model accepts."""
    if (now := model.input_settings.size) is None:
        raise InputError("Its input size is fixed, or it resizes images itself.")
    trials = {}
    refusal = InputError("Its input is too small to scale.")
    for scale in _SCALES:
        width, height = size = (
            max(round(scale * now[0] / _STRIDE), 1) * _STRIDE,
            max(round(scale * now[1] / _STRIDE), 1) * _STRIDE,
        )
        value = str(width) if width == height else f"{width}x{height}"
        try:
            if size != now:
                resized = model.with_input(InputSettings(size=size))
                trials[size] = SettingTrial(
                    "size", value, resized, pixels=width * height / (now[0] * now[1])
                )
        except Exception as error:  # each library has its own way to refuse a size
            refusal = InputError(f"It fails at other sizes. ({first_line(error)})")
    if not trials:
        raise refusal
    return list(trials.values())


def _tiles(model: Detector) -> list[SettingTrial]:
    """Return the trial that runs the model on tiles as well as on the whole image."""
    if model.is_classifier or model.tiles > 1:
        raise InputError("It is a classifier." if model.is_classifier else "It is tiled already.")
    return [SettingTrial("tiles", str(_TILES), Tiled(model, _TILES), pixels=_TILES**2 + 1)]


def _resize(model: Detector) -> list[SettingTrial]:
    """Return the trial that letterboxes in place of stretching, or the reverse."""
    if (now := model.input_settings.resize) is None:
        raise InputError("It neither stretches nor letterboxes to a fixed size.")
    other = "letterbox" if now == "stretch" else "stretch"
    return [SettingTrial("resize", other, model.with_input(InputSettings(resize=other)))]


def _channels(model: Detector) -> list[SettingTrial]:
    """Return the trial that swaps the red and blue channels."""
    other = "rgb" if model.input_settings.channels == "bgr" else "bgr"
    return [SettingTrial("channels", other, model.with_input(InputSettings(channels=other)))]


def _layouts(model: Detector) -> list[SettingTrial]:
    """Return a trial for each other range of input values, for a classifier only.

    A classifier's file seldom says which range of values it was trained on.
    """
    if not model.is_classifier:
        return []
    if (now := model.input_settings.layout) is None:
        raise InputError("Its range of input values is known.")
    others = (name for name in CLASSIFIERS if name != now)
    return [
        SettingTrial("layout", name, model.with_input(InputSettings(layout=name)))
        for name in others
    ]


def _nms(model: Detector) -> list[SettingTrial]:
    """Return a trial for each other NMS IoU threshold."""
    if model.is_classifier or model.effective_nms_iou == 1:
        raise InputError("It needs no NMS, or does its own.")
    others = (value for value in _NMS_IOUS if value != model.effective_nms_iou)
    return [SettingTrial("nms", f"{value:g}", model, nms_iou=value) for value in others]


def _threshold(model: Detector) -> list[SettingTrial]:
    """Return no trial, since thresholds need no pass, but refuse a classifier."""
    if model.is_classifier:
        raise InputError("A classifier always gives its best class.")
    return []  # the stored detections already hold every threshold


_PLANNERS = dict(
    zip(KINDS, (_sizes, _tiles, _resize, _channels, _layouts, _nms, _threshold), strict=True)
)


@dataclass(frozen=True)
class SettingTrialJob:
    """The job that stores an image's detections under each trial's settings."""

    model: Detector
    trials: list[SettingTrial]
    dropped: frozenset[str] = frozenset()  # the names of the trials that were stopped early

    @property
    def running(self) -> list[SettingTrial]:
        return [trial for trial in self.trials if trial.name not in self.dropped]

    def cost(self) -> tuple[int, float]:
        """Return the forward passes per image, and their pixels relative to the current input.

        The NMS trials share one run of the model.
        """
        runs = {id(trial.model): trial for trial in self.running}.values()
        times = [1 + trial.model.validates_apart for trial in runs]
        return (
            sum(n * trial.model.passes_per_image for n, trial in zip(times, runs, strict=True)),
            sum(n * trial.pixels for n, trial in zip(times, runs, strict=True)),
        )

    def is_done(self, record: Record[Any]) -> bool:
        return all(trial.name in record.tables for trial in self.running)

    def extend(self, record: Record[Any], image: LoadedImage) -> Record[Any]:
        tables = dict(record.tables)
        for trial in (trial for trial in self.running if trial.name not in tables):
            changed = image if trial.model is self.model else LoadedImage(trial.model, image.pixels)
            tables[trial.name] = changed.scored_detections(record.truth, trial.nms_iou)
            tables |= changed.validation_tables(trial.name, trial.nms_iou)
        return replace(record, tables=tables)
