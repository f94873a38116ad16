"""`evaluate`, which scores saliency maps from this package or from any other."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detexplain.adapters.detector import Detector, check_model
from detexplain.core.detections import Target
from detexplain.core.errors import InputError, check_choice, check_count
from detexplain.core.frame import Size, size_of
from detexplain.core.targets import TargetsLike, as_targets
from detexplain.explanation.explanation import Explanation
from detexplain.io.images import ImageLike, read_image, resize_map
from detexplain.metrics.curves import curve, pixel_ranks, step_fractions
from detexplain.metrics.fidelity import SUBSETS, Fidelity
from detexplain.metrics.location import energy, pointing
from detexplain.probe.image import ModelImage
from detexplain.probe.probe import Probe
from detexplain.system.progress import progress_bar

CURVES = ("deletion", "insertion")
METRICS = (*CURVES, "mu_fidelity", "pointing", "energy")


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """One map's metrics. One that wasn't asked for is None, and an undefined one is NaN."""

    deletion: float | None = None  # lower is better here, and higher for the other metrics
    insertion: float | None = None
    mu_fidelity: float | None = None
    pointing: float | None = None
    energy: float | None = None
    fractions: np.ndarray = field(repr=False)  # the share of pixels at each point of the curves
    deletion_curve: np.ndarray | None = field(default=None, repr=False)
    insertion_curve: np.ndarray | None = field(default=None, repr=False)


def evaluate(
    model: Detector,
    image: ImageLike,
    maps: Explanation | np.ndarray | Iterable[Explanation | np.ndarray],
    *,
    targets: TargetsLike | None = None,
    metrics: Sequence[str] = METRICS,
    fill: str = "black",
    steps: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> list[Evaluation]:
    """Measure how faithful maps of one image are to the model.

    By default this costs 50 passes per map, and about 200 for all of them.

    Args:
        model: A model from `load_model`.
        image: A path, a PIL image or an RGB array.
        maps: Explanations, or arrays of the image's (height, width).
        targets: The box of each map, which an array doesn't carry.
        metrics: Any of "deletion", "insertion", "mu_fidelity", "pointing" and "energy".
        fill: What replaces hidden pixels.
        steps: The number of even steps in the curves. By default, steps are dense at the start.
        seed: The seed of μFidelity's random subsets.
        progress: By default, a bar shows in terminals and notebooks.

    Returns:
        One evaluation for each map, in order.

    Examples:
        >>> model = dx.load_model("yolov4-tiny")
        >>> maps = dx.explain(model, "street.jpg", top=1)
        >>> [measured] = dx.evaluate(model, "street.jpg", maps)
        >>> measured.deletion < measured.insertion
        True
    """
    pixels = read_image(image, check_model(model).levels)
    metrics = [metrics] if isinstance(metrics, str) else metrics
    metrics = [check_choice("metric", name, METRICS) for name in metrics]
    single = isinstance(maps, Explanation) or getattr(maps, "ndim", None) == 2
    items: list[Any] = list(maps) if isinstance(maps, Iterable) and not single else [maps]
    heats = [_heat(item, size_of(pixels)) for item in items]
    boxes = _targets(items, targets, size_of(pixels), model.labels)
    fractions = step_fractions(steps)
    seed = check_count("seed", seed, 0)
    if not items:
        return []
    distinct = list(dict.fromkeys(boxes))
    per_map, shared = metric_passes(metrics, steps)
    passes = per_map * len(items) + shared
    model = model.for_passes(passes)
    with progress_bar("evaluate", passes, "passes", progress) as advance:
        evaluator = MetricEvaluator(
            Probe(ModelImage(model, pixels), distinct, fill, advance), fractions, seed
        )
        pairs = zip(boxes, heats, strict=True)
        return [evaluator.measure(distinct.index(box), heat, metrics) for box, heat in pairs]


def metric_passes(metrics: Sequence[str], steps: int | None) -> tuple[int, int]:
    """Return the masked passes that each map costs, and those that an image's maps share."""
    curves = sum(name in metrics for name in CURVES)
    shared = SUBSETS if "mu_fidelity" in metrics else 0
    if curves:
        shared += 1  # the fill alone, at which all curves start or end
    return curves * (len(step_fractions(steps)) - 2), shared


class MetricEvaluator:
    """Measures any number of maps of one probe's targets, sharing passes where it can."""

    def __init__(self, probe: Probe, fractions: np.ndarray, seed: int) -> None:
        self._probe, self._fractions, self._seed = probe, fractions, seed
        self._fidelity: Fidelity | None = None

    def measure(self, target: int, heat: np.ndarray, metrics: Sequence[str]) -> Evaluation:
        """Compute the named metrics for a map of the probe's target number `target`."""
        probe, fractions = self._probe, self._fractions
        heat = resize_map(heat, probe.frame.size)
        values: dict[str, Any] = {}
        if curves := [name for name in CURVES if name in metrics]:
            ranks = pixel_ranks(heat)
            for name in curves:
                scores = curve(probe, target, ranks, fractions, insert=name == "insertion")
                values |= {name: float(np.trapezoid(scores, fractions)), f"{name}_curve": scores}
        if "mu_fidelity" in metrics:
            self._fidelity = self._fidelity or Fidelity(probe, self._seed)
            values["mu_fidelity"] = self._fidelity.measure(target, heat)
        for name, measure in (("pointing", pointing), ("energy", energy)):
            if name in metrics:
                values[name] = measure(heat, probe.boxes[target])
        return Evaluation(fractions=fractions, **values)


def _heat(item: Explanation | np.ndarray, size: Size) -> np.ndarray:
    """Return the map of an explanation or an array, after checking its shape and values."""
    if isinstance(item, Explanation):
        heat, shape = item.heat, item.image_size[::-1]
    else:
        heat = np.asarray(item)
        shape = heat.shape
    if shape != size[::-1] or heat.dtype.kind not in "biuf":
        raise InputError(
            f"Expected a map of numbers with the image's (height, width), {size[::-1]}; found "
            f"{shape}. Check that it belongs to this image, and sum over any channels."
        )
    if not np.isfinite(heat).all():
        raise InputError("A map holds NaN or infinity. Replace those values first.")
    return heat


def _targets(
    items: list[Any], targets: TargetsLike | None, size: Size, labels: Sequence[str]
) -> list[Target]:
    """Return each map's target: the one that was given, or else the explanation's own."""
    if targets is None:
        if not all(isinstance(item, Explanation) for item in items):
            raise InputError("An array doesn't say which box it explains. Give targets, one a map.")
        return [item.target for item in items]
    given = as_targets(targets, size, labels)
    if len(given) != len(items):
        raise InputError(
            f"Found {len(items)} maps and {len(given)} targets. Give one for each map."
        )
    return given
