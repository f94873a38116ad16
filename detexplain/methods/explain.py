"""From an image and targets to explanations."""

import time

import numpy as np

from detexplain.core.detections import Target
from detexplain.core.detector import Detector, check_model
from detexplain.core.errors import InputError, check_choice, check_count
from detexplain.core.explanation import Explanation
from detexplain.core.frame import shrink, size_of
from detexplain.core.images import ImageLike, read_image
from detexplain.core.labels import find_label
from detexplain.core.progress import progress_bar
from detexplain.core.targets import TargetsLike, as_targets
from detexplain.masking.fills import FILLS
from detexplain.masking.probe import Probe
from detexplain.methods.options import Options
from detexplain.methods.table import DEFAULT_METHOD, METHODS, resolve_options

_PREVIEW_SIDE = 800


def explain(
    model: Detector,
    image: ImageLike,
    *,
    targets: TargetsLike | None = None,
    method: str = DEFAULT_METHOD,
    budget: int | str | None = None,
    seed: int = 0,
    grid: int | None = None,
    cells: str | None = None,
    fill: str = "black",
    top: int | None = None,
    threshold: float | None = None,
    label: str | None = None,
    box: tuple[float, float, float, float] | None = None,
    progress: bool | None = None,
) -> list[Explanation]:
    """Explain boxes of one image. Returns one explanation for each target, in order.

    What to explain, one of:
        targets: detections, `Target`s or (xyxy, label) pairs.
        box, label: any one box in the image's pixels, whether the model finds it or not.
        top, threshold, label: the model's own `top` (5) best detections over `threshold` (0.3),
            of one class if `label` is given.

    How:
        budget: the most masked passes behind one map, or "efficient" (764) or "accurate" (1,536).
        grid: cells along a side; for superpixels, the root of their number.
        cells: "grid" or "superpixels", where the method offers both.
        fill: what replaces hidden pixels: "black", "grey" or "blur".
        seed: the same seed gives the same map.
        progress: by default, a bar shows in terminals and notebooks.
    """
    model = check_model(model)
    options = resolve_options(method, budget=budget, grid=grid, cells=cells, seed=seed)
    check_choice("fill", fill, FILLS)
    pixels = read_image(image)
    if box is not None:
        if label is None or targets is not None:
            raise InputError("A typed box needs its class in --label, and no other targets.")
        targets, label = Target(box, model.labels[find_label(label, model.labels)]), None
    if targets is None:
        targets = best_detections(model, pixels, top, threshold, label)
    elif (top, threshold, label) != (None, None, None):
        raise InputError(
            "top, threshold and label choose among detections. Leave them out when you give "
            "the boxes yourself."
        )
    chosen = as_targets(targets, size_of(pixels), model.labels)
    return explain_targets(model, pixels, chosen, options, fill, progress)[0]


def best_detections(
    model: Detector, pixels: np.ndarray, top: int | None, threshold: float | None, label: str | None
) -> list[Target]:
    top = model.top if top is None else check_count("top", top, 1)
    wanted = None if label is None else model.labels[find_label(label, model.labels)]
    found = model.detect(pixels, threshold=threshold, top=top if wanted is None else 1000)
    return [target for target in found if wanted in (None, target.label)][:top]


def explain_targets(
    model: Detector,
    pixels: np.ndarray,
    targets: list[Target],
    options: Options,
    fill: str,
    progress: bool | None,
) -> tuple[list[Explanation], int]:
    """`explain`, for inputs that are already checked. Also gives the masked passes in all."""
    if not targets:
        return [], 0
    start = time.perf_counter()
    with progress_bar(options.method, options.budget, "passes", progress) as advance:
        probe = Probe(model, model.prepare(pixels), targets, fill, advance)
        scores = probe.unmasked.scores
        found = METHODS[options.method].attribute(probe, options)
    seconds = time.perf_counter() - start
    preview = shrink(pixels, _PREVIEW_SIDE)
    explanations = [
        Explanation(
            **vars(attribution),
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
        for attribution, target, score in zip(found, targets, scores, strict=True)
    ]
    return explanations, probe.passes
