"""Models as release 0.1.0 ran them, so that a run which it began never pools unlike results."""

import warnings
from dataclasses import replace
from pathlib import Path

from detexplain.adapters.detector import Detector, Rules
from detexplain.adapters.processor_config import read_processor
from detexplain.adapters.request import Request
from detexplain.adapters.tensors.detector import TensorModel
from detexplain.adapters.tensors.layouts import LAYOUTS
from detexplain.adapters.tensors.runner import Runner
from detexplain.core.errors import Notice, notify

FIRST_RELEASE = "0.1.0"


def as_begun(model: Detector, release: str) -> Detector:
    """For a run that this release began."""
    earlier = as_first_released(model) if release == FIRST_RELEASE else model
    if earlier is not model:
        notify(
            f"Release {release} began this run, so {model.name} runs as it did then. For its own "
            "library's input and NMS, use another --out."
        )
    return earlier


def as_first_released(model: Detector) -> Detector:
    if not isinstance(model, TensorModel):
        return model
    runner, request = model.runner, model.request
    undo = {"onnxruntime": _onnx, "pytorch": _pytorch, "tensorflow": _keras, "keras": _keras}
    first = None
    if runner.engine in undo and request.decode is None:
        first = undo[runner.engine](runner, request)
    if first is None and model.multi_label == model.needs_nms:
        return model
    with warnings.catch_warnings(action="ignore", category=Notice):  # they were given once
        earlier = TensorModel(first or runner, request)
    earlier.multi_label = earlier.needs_nms
    earlier.take_options_of(model)
    return earlier


def _without_ultralytics_rules(runner: Runner) -> Runner:
    return replace(runner, rules=Rules(), stride=1, layout_for=None)


def _onnx(runner: Runner, request: Request) -> Runner | None:
    """It left the thresholds inside a graph alone, and read no config beside it."""
    from detexplain.adapters.onnx_file import graph_runner, with_own_metadata

    if not isinstance(runner.origin, Path):
        return None
    plain = with_own_metadata(graph_runner(runner.origin, request, lower=False))
    same = (plain.checksum, plain.labels, plain.layout) == (
        runner.checksum,
        runner.labels,
        runner.layout,
    )
    return None if same and not runner.layout_for else _without_ultralytics_rules(plain)


def _keras(runner: Runner, request: Request) -> Runner | None:
    """It went by an application's name, even where the model rescales its own input."""
    from detexplain.adapters.tensorflow_models import application_layout

    if runner.layout_for:
        return _without_ultralytics_rules(runner)
    by_name = application_layout(runner.origin) if runner.origin else None
    if by_name in (None, runner.classifier_layout):
        return None
    return replace(runner, classifier_layout=by_name)


def _pytorch(runner: Runner, request: Request) -> Runner | None:
    """It checked no input against the library's own, and lowered no threshold."""
    from detexplain.adapters.pytorch.module import with_forward
    from detexplain.adapters.pytorch.torchvision_models import detect
    from detexplain.adapters.pytorch.transformers_models import plain_forward

    if (layout := runner.layout) is None:
        usual = replace(runner, usual_size=(224, 224), classifier_layout=LAYOUTS["classifier"])
        return usual if runner.classifier_layout else None
    if layout.name == "torchvision":
        return replace(runner, run=with_forward(runner, detect), usual_size=(runner.origin,) * 2)
    if layout.name == "timm" and layout.input.resize == "stretch-crop":
        stretched = layout.input.model_copy(update={"resize": "stretch"})
        return replace(runner, layout=replace(layout, input=stretched))
    if layout.name == "transformers" and runner.origin:
        guess = read_processor(runner.origin, layout.output.boxes is None)
        if guess and guess[0] != layout.input:
            run, layout = with_forward(runner, plain_forward), replace(layout, input=guess[0])
            return replace(runner, run=run, layout=layout, usual_size=guess[1])
    return None
