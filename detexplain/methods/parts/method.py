"""Runs the stages of `hsic-parts`: context, segments, surroundings, the claim and the regions."""

from dataclasses import dataclass, replace

import numpy as np

from detexplain.core.boxes import area, clipped, overlap
from detexplain.core.partition import Partition, partition_of
from detexplain.experiment.masks import threshold_for, unmasked_outcomes
from detexplain.explanation.parts import (
    NOISE,
    SCORE_UNIT,
    Attribution,
    CellStatistics,
    Context,
    Regions,
    Sampling,
    with_cues,
)
from detexplain.methods.context import ContextTest
from detexplain.methods.options import Method, Options
from detexplain.methods.parts.claim import hide_strongest_parts
from detexplain.methods.parts.regions import find_regions
from detexplain.methods.parts.segments import (
    SegmentBatch,
    box_density,
    laid_over,
    measure_segments,
    stability,
)
from detexplain.methods.parts.surroundings import measure_surroundings, surrounding_cells, whole_map
from detexplain.methods.parts.view import BoxView, cheapest_view, whole_view
from detexplain.methods.rounds import constant_score_warning
from detexplain.perturb.box_cells import Window, box_window
from detexplain.perturb.fills import MAP_FILLS
from detexplain.probe.probe import Probe
from detexplain.stats.correlation import correlation

FILL = "grey"
_FOR_CUES = 0.25  # the share of the budget that only a box with a confirmed cue gets to spend
_FOR_SEGMENTS = 0.63  # of the passes that the test of the context leaves
_FOR_SURROUNDINGS, _FOR_CLAIM = 0.5, 0.2  # of those that the segments leave
_MOST_FOR_SURROUNDINGS = 30
_LEAST_FOR_WINDOW = 30  # with fewer passes, checking a window would cost more than it saves
_APART = 32  # pixels of the model's input between boxes that share passes
_NOISY = 0.45  # a stability under which a map with no other evidence is noise
_LOG_UNIT = "log of the confidence lost per 1% of the image hidden"


@dataclass(frozen=True, eq=False)
class _Box:
    """One target, once its context is tested and its view is chosen."""

    xyxy: np.ndarray  # in the pixels of the picture
    padded: Window
    whole: BoxView
    view: BoxView
    context: Context
    spent: int  # the passes so far
    left: int

    def can_share_with(self, other: "_Box") -> bool:
        """Return whether one pass can mask both boxes, without either disturbing the other."""
        first, second = (
            np.array([[columns.start, rows.start, columns.stop, rows.stop]])
            for rows, columns in (self.padded, other.padded)
        )
        touch = overlap(first + _APART * np.array([-1, -1, 1, 1]), second).any()
        are_plain = all(box.view is box.whole and not box.view.is_signed for box in (self, other))
        return are_plain and not touch


def attribute(probe: Probe, options: Options) -> list[Attribution]:
    """Return each target's map. Boxes that lie apart share the passes on their segments."""
    boxes = [_prepared(probe, number, options) for number in range(len(probe.targets))]
    groups: list[list[_Box]] = []
    for box in boxes:
        fitting = (group for group in groups if all(map(box.can_share_with, group)))
        if group := next(fitting, None):
            group.append(box)
        else:
            groups.append([box])
    results = {}
    for group in groups:
        passes = int(_FOR_SEGMENTS * min(box.left for box in group))
        views, windows = [box.view for box in group], [box.padded for box in group]
        measured = measure_segments(views, windows, passes, options, options.only_fill or FILL)
        for box, batches in zip(group, measured, strict=True):
            results[box] = _finished(box, batches, options)
    return [results[box] for box in boxes]


def _fills(options: Options) -> tuple[str, ...]:
    """Return the fills that claims are confirmed with."""
    return (options.only_fill,) if options.only_fill else MAP_FILLS


def _prepared(probe: Probe, number: int, options: Options) -> _Box:
    """Test one target's context with whole passes, and choose the view for its other passes."""
    target, fill, first_pass = probe.targets[number], options.only_fill or FILL, probe.passes
    for_cues = int(_FOR_CUES * options.budget)
    context = ContextTest(probe, number, fill, _fills(options)).run(for_cues)
    is_detected = unmasked_outcomes(probe)[number].detected(target.label)
    view = whole = whole_view(probe, target, not (is_detected or probe.model.is_classifier))
    if options.budget >= _LEAST_FOR_WINDOW:
        view = cheapest_view(whole, fill)
    spent, xyxy = probe.passes - first_pass, probe.boxes[number]
    left = options.budget - spent - (0 if context.stored_cues else for_cues)
    left = min(left, options.budget - for_cues)
    return _Box(
        xyxy,
        box_window(clipped(xyxy, probe.frame.size), probe.frame.size),
        whole,
        view,
        context,
        spent,
        left,
    )


def _finished(box: _Box, batches: list[SegmentBatch], options: Options) -> Attribution:
    """Measure a box's surroundings, draw its map, and test what the map says."""
    probe, view, is_signed = box.whole.probe, box.view, box.view.is_signed
    sampled = sum(len(batch.masks) for batch in batches)
    first_pass, left, size = probe.passes, box.left - sampled, probe.frame.size
    last_pass, fill = first_pass + left, options.only_fill or FILL
    other_fills = [name for name in _fills(options) if name != fill] or [fill]

    density = box_density(batches)
    labels = surrounding_cells(size, box.xyxy, box.padded, is_signed=is_signed)
    share = 1 - _FOR_CLAIM if is_signed else _FOR_SURROUNDINGS
    passes = min(int(share * left), _MOST_FOR_SURROUNDINGS)
    # An error may be caused by something far away, which a window would not show.
    around = measure_surroundings(
        box.whole if is_signed else view,
        labels,
        box.padded,
        density,
        passes,
        (fill, other_fills[0]),
    )
    heat = whole_map(density, box.padded, around, box.xyxy, is_signed=is_signed)
    heat *= heat.size / 100
    middle = batches[len(batches) // 2]
    sampling = _sampling(middle, labels, box.padded)
    if not (around.drops.any() or any(np.ptp(batch.values) for batch in batches)):
        warning = constant_score_warning(float(view.unmasked.scores[0]))
        passes = box.spent + sampled + probe.passes - first_pass
        return Attribution(
            heat=0 * heat,
            passes=passes,
            sampling=sampling,
            context=box.context,
            warnings=(warning,),
        )

    box_pixels = max(float(area(clipped(box.xyxy, size))), 1)
    passes = last_pass - probe.passes if is_signed else int(_FOR_CLAIM * left)
    parts = hide_strongest_parts(probe, heat, box.padded, view.is_missed, other_fills, passes)
    parts = replace(parts, parts_stability=stability(batches))
    heat = with_cues(heat, box.context.stored_cues, max(view.whole, 0))
    regions = Regions()
    if not probe.targets[1:]:
        confidence = unmasked_outcomes(probe)[0].confidence(probe.targets[0].label)
        limits = confidence, threshold_for(probe, confidence)
        passes = last_pass - probe.passes
        regions = find_regions(
            probe,
            view,
            heat,
            box.padded,
            box_pixels / heat.size,
            limits,
            _fills(options),
            passes,
            is_enough=min(box.context.alone_confidences, default=1) > limits[1],
        )
    has_evidence = (
        box.context.stored_cues
        or (parts.parts_stability or 0) >= _NOISY
        or any(map(_follows_masks, batches))
        or np.abs(around.drops).max() > 4 * max(batch.values.std() for batch in batches)
    )
    return Attribution(
        heat=heat,
        passes=box.spent + sampled + probe.passes - first_pass,
        unit=_LOG_UNIT if is_signed else SCORE_UNIT,
        sampling=sampling,
        regions=regions,
        context=box.context,
        hidden=parts if has_evidence else replace(parts, parts_matter=False),
        warnings=() if has_evidence else (NOISE,),
    )


def _follows_masks(batch: SegmentBatch) -> bool:
    """Return whether some segment, or the area that is shown, moves the value beyond chance."""
    shown = batch.masks @ batch.segments.areas
    sigmas = abs(correlation(shown, batch.values)) * len(shown) ** 0.5
    return bool(sigmas > 3 or batch.statistics.p_values.min() * batch.segments.cells < 0.01)


def _sampling(batch: SegmentBatch, labels: np.ndarray, padded: Window) -> Sampling:
    """Return one batch as passes over the whole picture, in which the surroundings stay shown."""
    ground = Partition(labels)
    cells = laid_over(ground, [padded], [batch.segments])
    masks = np.hstack([np.ones((len(batch.masks), ground.cells), bool), batch.masks])
    masks, bandwidth = masks[:, cells.areas > 0], batch.statistics.bandwidth
    return Sampling(
        partition=partition_of(cells.labels).labels,
        cell_values=CellStatistics(masks, batch.values, bandwidth).indices,
        masks=masks,
        scores=batch.values,
        factors=batch.factors,
        bandwidth=bandwidth,
    )


PARTS = Method(
    attribute=attribute,
    budget=200,
    grid=5,
    fill=FILL,
    least_budget=lambda cells: 8,
    total_passes=lambda budget, boxes: budget * boxes,
    cells=("superpixels", "grid"),
    interactions=True,
    signed=True,
    searches=True,
    tells_labels_apart=True,
)
