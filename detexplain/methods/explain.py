"""`explain`, which runs a method on the targets of one image and builds their explanations."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector, check_model
from detexplain.core.boxes import clipped
from detexplain.core.detections import Detections, Target
from detexplain.core.errors import InputError, check_count, check_fraction, notify
from detexplain.core.frame import shrink, size_of
from detexplain.core.labels import find_label
from detexplain.core.targets import TargetsLike, as_targets
from detexplain.experiment.masks import unmasked_outcomes
from detexplain.experiment.outcome import Outcome
from detexplain.explanation.explanation import Explanation
from detexplain.explanation.parts import NOISE, Attribution, Status
from detexplain.io.images import ImageLike
from detexplain.io.video import read_photo_or_frame
from detexplain.methods.focus import signed_map
from detexplain.methods.options import Method, Options
from detexplain.methods.resolve import find_method, resolve_options
from detexplain.methods.signed import SIGNED_METHOD, as_detected, light_masks
from detexplain.probe.image import ModelImage
from detexplain.probe.probe import Probe
from detexplain.probe.score import shares_its_box
from detexplain.system.progress import progress_bar
from detexplain.system.threads import one_blas_thread

_PREVIEW_SIDE = 800
_CLOSEUP_SIDE = 480


def explain(
    model: Detector,
    image: ImageLike,
    *,
    frame: int | None = None,
    targets: TargetsLike | None = None,
    method: str | None = None,
    budget: int | str | None = None,
    cap: int | None = None,
    seed: int = 0,
    grid: int | None = None,
    cells: str | None = None,
    fill: str | None = None,
    top: int | None = None,
    threshold: float | None = None,
    label: str | None = None,
    box: tuple[float, float, float, float] | None = None,
    versus: str | None = None,
    signed: bool = False,
    progress: bool | None = None,
) -> list[Explanation]:
    """Explain boxes of one image: `targets`, or one `box`, or else the model's own detections.

    Args:
        model: A model from `load_model`.
        image: A path, a PIL image or an RGB array.
        frame: Which frame, if `image` is the path of a video. Frames are counted from 0.
        targets: Detections, `Target`s, (xyxy, label) pairs, or supervision's `Detections`.
        method: By default "hsic-parts", or "hsic-focus" with budget="auto".
        budget: The most masked forward passes to spend on one map. Give a number, "efficient"
            (764), "accurate" (1,536), or "auto" to go on until the maps are stable.
        cap: The most passes for budget="auto".
        seed: The same seed gives the same map.
        grid: The number of cells along a side. For superpixels, the square root of their number.
        cells: "grid" or "superpixels", where the method offers both.
        fill: What replaces hidden pixels: "black", "grey" or "blur". By default "hsic-parts"
            and "hsic-search" use grey and confirm with the others. The rest use black.
        top: How many of the best detections to explain. By default 5, or 1 for a classifier.
        threshold: The least confidence of a detection. By default 0.3, or 0 for a classifier.
        label: The class of `box`, or else the only class of detections to explain.
        box: Any box in the image's pixels, whether the model finds it or not.
        versus: A class. The signed map then shows why it is the target's class and not that one.
        signed: Make the map that a diagnosis makes of an error: an "hsic-focus" map of what
            supports the box and what works against it, from masks that hide little.
        progress: By default, a bar shows in terminals and notebooks.

    Returns:
        One explanation for each target, in order.

    Examples:
        >>> model = dx.load_model("yolov4-tiny")
        >>> [first] = dx.explain(model, "street.jpg", top=1)
        >>> first.saliency.ndim
        2
        >>> figure = first.plot("why.png")
    """
    model = check_model(model)
    pixels = read_photo_or_frame(image, frame, model.levels)
    model_image = ModelImage(model, pixels)
    threshold = None if threshold is None else check_fraction("threshold", threshold)
    if box is not None:
        if label is None or targets is not None:
            raise InputError("A typed box needs its class in --label, and no other targets.")
        targets = Target(box, label)
        label = None
    if targets is None:
        targets = best_detections(
            model, model_image.detect, top, threshold, [] if label is None else [label]
        )
    elif (top, label) != (None, None):
        raise InputError(
            "top and label choose among detections. "
            "Leave them out when you give the boxes yourself."
        )
    chosen = as_targets(targets, size_of(pixels), model.labels)
    chosen = _with_rivals(model, chosen, versus)
    is_why_not = versus is not None or any(target.versus for target in chosen)
    options = resolve_options(
        method_for(method, signed, is_why_not),
        budget=budget,
        cap=cap,
        grid=grid,
        cells=cells,
        seed=seed,
        fill=fill,
        signed=is_why_not,
    )
    run = explain_signed if signed else explain_targets
    return run(model_image, chosen, options, fill, progress=progress, threshold=threshold)[0]


def method_for(method: str | None, signed: bool, is_why_not: bool) -> str | None:
    """Return the method to use, or raise InputError if `signed` conflicts with another option."""
    if signed and is_why_not:
        raise InputError("--versus already gives a signed map. Leave out --signed.")
    if signed and method not in (None, SIGNED_METHOD):
        raise InputError(f"--signed uses {SIGNED_METHOD}, and not {method}. Leave out --method.")
    return SIGNED_METHOD if signed else method


def explain_signed(
    image: ModelImage,
    targets: list[Target],
    options: Options,
    fill: str | None,
    *,
    progress: bool | None,
    threshold: float | None,
) -> tuple[list[Explanation], int]:
    """Return maps of what supports each target and what works against it, and their passes."""
    detections = image.detect(threshold=threshold)
    targets = [as_detected(target, detections) for target in targets]
    maps, passes = explain_targets(
        image, targets, light_masks(options), fill, progress=progress, threshold=threshold
    )
    return [signed_map(explanation) for explanation in maps], passes


def best_detections(
    model: Detector,
    detect: Callable[..., Detections],
    top: int | None,
    threshold: float | None,
    classes: list[str],
) -> list[Target]:
    """Return the `top` most confident detections, only of `classes` if any are given."""
    top = model.top if top is None else check_count("top", top, 1)
    wanted = {model.labels[find_label(name, model.labels)] for name in classes}
    detections = detect(threshold=threshold, top=max(1000, len(model.labels)) if wanted else top)
    return list(detections[[not wanted or label in wanted for label in detections.labels]][:top])


def _with_rivals(model: Detector, targets: list[Target], versus: str | None) -> list[Target]:
    """Return the targets with their `versus` class set, and labels spelled as the model does.

    A target whose own label is the `versus` class is left out.
    """

    def canonical(name: str | None) -> Any:
        return None if name is None else model.labels[find_label(name, model.labels)]

    versus = canonical(versus)
    named = [
        replace(t, label=canonical(t.label), versus=versus or canonical(t.versus)) for t in targets
    ]
    if model.class_term == "one-hot" and (versus or any(target.versus for target in named)):
        raise InputError(
            f"{model.name} returns only each box's best class, so --versus has nothing to compare. "
            "Export it without NMS."
        )
    if same := [target for target in named if target.label == target.versus]:
        if len(same) == len(named):
            raise InputError(f"The box is already {same[0].label!r}. Give --versus another class.")
        notify(f"Left out {len(same)} of the boxes, which are themselves {same[0].label!r}.")
    return [target for target in named if target not in same]


def explain_targets(
    image: ModelImage,
    targets: list[Target],
    options: Options,
    fill: str | None,
    *,
    progress: bool | None,
    threshold: float | None = None,
) -> tuple[list[Explanation], int]:
    """Explain targets as `explain` does, for inputs that are already checked.

    Returns the explanations and the total number of masked passes.
    """
    if not targets:
        return [], 0
    start = time.perf_counter()
    method = find_method(options.method)
    total = method.total_passes(options.budget, len(targets))
    fill = fill or method.fill
    model = image.model.for_passes(total)
    pixels = image.pixels
    if model is not image.model:  # another engine's scores may differ in their last digits
        image = ModelImage(model, pixels)
    with progress_bar(options.method, total, "passes", progress) as advance, one_blas_thread():
        probe = Probe(
            image,
            targets,
            fill,
            advance,
            threshold=threshold,
            tell_labels_apart=method.tells_labels_apart,
        )
        scores = probe.unmasked.scores
        attributions = method.attribute(probe, options)
    seconds = time.perf_counter() - start
    statuses = list(map(_status, targets, unmasked_outcomes(probe)))
    preview = shrink(pixels, _PREVIEW_SIDE)
    explanations = [
        Explanation(
            **vars(_with_notes(attribution, target, status, probe, method)),
            **_closeup(pixels, target),
            status=status,
            target=target,
            score=float(score),
            method=options.method,
            model=model.name,
            class_term=model.class_term,
            fill=fill,
            seed=options.seed,
            seconds=seconds,
            image_size=size_of(pixels),
            preview=preview,
        )
        for attribution, target, score, status in zip(
            attributions, targets, scores, statuses, strict=True
        )
    ]
    return explanations, probe.passes


def _status(target: Target, outcome: Outcome) -> Status:
    """Record what the model detects at the target's box in the unmasked image."""
    rival = outcome.rival(target.label) or ""
    others = {name: value for name, value in outcome.proposed.items() if name != target.label}
    runner_up = max(others, key=others.__getitem__, default="")
    return Status(
        runner_up=runner_up,
        runner_up_confidence=outcome.support(runner_up),
        detected_confidence=outcome.confidence(target.label),
        detection_threshold=outcome.threshold,
        other_label=rival,
        other_confidence=outcome.confidence(rival),
    )


def _with_notes(
    attribution: Attribution, target: Target, status: Status, probe: Probe, method: Method
) -> Attribution:
    """Return the attribution with its warnings adapted to this target."""
    x0, y0, x1, y1 = probe.frame.to_window(np.array(target.xyxy))
    if max(x1 - x0, y1 - y0) < 1:
        # The box's size is why the map is empty, and the other warnings would mislead.
        note = (
            f"This box is {x1 - x0:.2g}x{y1 - y0:.2g} pixels in the model's input, which is under "
            "one pixel. Crop the image around it, or use --tiles or a larger --size."
        )
        return replace(attribution, warnings=(note,))
    if status.is_missed and not (probe.model.is_classifier or attribution.hidden.parts_before):
        # The noise warning advises more passes or another fill, which can't help a missed box.
        kept = tuple(warning for warning in attribution.warnings if warning != NOISE)
        attribution = replace(attribution, warnings=kept)
    uses_cosine = not (method.tells_labels_apart or target.versus or probe.model.is_classifier)
    if attribution.passes and uses_cosine and shares_its_box(target, probe.model.labels):
        note = (
            "This box is detected under another label too, and this method scores both alike. "
            "The default method gives each label's own evidence."
        )
        return replace(attribution, warnings=(*attribution.warnings, note))
    return attribution


def _closeup(pixels: np.ndarray, target: Target) -> dict[str, Any]:
    """Return the `closeup` fields for a box that the preview shows too coarsely, or else {}."""
    size = size_of(pixels)
    xyxy = np.array(target.xyxy)
    reach = 1.5 * max((xyxy[2:] - xyxy[:2]).max(), 16)
    x0, y0, x1, y1 = clipped(xyxy + reach * np.array([-1, -1, 1, 1]), size).astype(int).tolist()
    if max(size) <= _PREVIEW_SIDE or not (
        0 < x1 - x0 < max(size) / 2 and 0 < y1 - y0 < max(size) / 2
    ):
        return {}
    return {
        "closeup": shrink(pixels[y0:y1, x0:x1], _CLOSEUP_SIDE),
        "closeup_xyxy": (x0, y0, x1, y1),
    }
