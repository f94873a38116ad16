import tracemalloc

import numpy as np
import pytest

import detexplain as dx
from detexplain.methods.resolve import find_method
from detexplain.methods.table import METHODS
from tests import toys

SAMPLED = [name for name in METHODS if find_method(name).budget]
TWO_RED = toys.squares((1, 2, "red"), (5, 4, "red"))
WHOLE = dx.Target((0, 0, 70, 70), "thing")


@pytest.mark.parametrize("method", SAMPLED)
def test_two_objects_of_one_class_get_their_own_maps(toy, method):
    maps = dx.explain(toy, TWO_RED, method=method, budget=400)
    assert len(maps) == 2
    for one in maps:
        assert one.saliency.shape == TWO_RED.shape[:2]
        assert toys.inside(toys.peak(one), one.target.xyxy)


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_gives_one_map_whatever_the_batches_and_threads(method):
    def heat(seed, batch_size, threads):
        model = toys.Scripted(lambda pixels: pixels[5:40, 20:50].mean() ** 2)
        model.batch_size, model.threads = batch_size, threads
        return dx.explain(model, toys.white(), targets=WHOLE, method=method, budget=110, seed=seed)[
            0
        ].heat

    assert np.array_equal(heat(3, 1, 1), heat(3, 7, 3))
    assert np.array_equal(heat(3, 1, 1), heat(4, 1, 1)) == (method == "box-prior")


@pytest.mark.parametrize("method", ["hsic-focus", "hsic", "drise", "kernelshap", "sobol"])
def test_one_set_of_passes_serves_all_targets(method):
    model = toys.Scripted(np.mean)
    targets = [((0, 0, 10 * side, 70), "thing") for side in range(1, 6)]
    maps = dx.explain(model, toys.white(), targets=targets, method=method, budget=125)
    assert 100 <= maps[0].passes <= 125
    assert model.passes == maps[0].passes + 1  # and one on the image as it is
    assert [one.score for one in maps] == pytest.approx(np.arange(1, 6) / 7)


@pytest.mark.parametrize("method", SAMPLED)
@pytest.mark.parametrize("score", [0, 0.7])
def test_a_constant_score_gives_a_zero_map_and_a_warning(method, score):
    [one] = dx.explain(
        toys.Scripted(lambda _: score), toys.white(), targets=WHOLE, method=method, budget=110
    )
    assert not one.saliency.any()
    assert "Check that the box" in one.warnings[0]


def test_when_most_masks_erase_the_detection_the_bandwidth_is_noted():
    model = toys.Scripted(lambda pixels: toys.cell_means(pixels)[[3, 4, 10]].min())
    [one] = dx.explain(model, toys.white(), method="hsic")
    assert np.median(one.scores) == 0
    assert set(np.argsort(one.cell_values)[-3:]) == {3, 4, 10}
    assert one.bandwidth == pytest.approx(one.scores.std())
    assert f"{one.bandwidth:.3g}" in one.warnings[0]


def test_hsic_is_the_papers_method(toy):
    [one] = dx.explain(toy, TWO_RED, method="hsic", top=1)
    assert (one.masks.shape, one.fill) == ((764, 49), "black")
    assert (one.masks.sum(axis=0) == 382).all()
    assert one.bandwidth == pytest.approx(np.median(one.scores))
    assert np.array_equal(one.cell_values, dx.hsic(one.masks, one.scores))
    # Bilinear: half way between two cells' centres lies the mean of their values.
    between = one.saliency[59:61, 63:65].mean()
    assert between == pytest.approx(one.cell_values[[15, 16]].mean(), rel=0.03)
    [accurate] = dx.explain(toy, TWO_RED, method="hsic", top=1, budget="accurate", grid=10)
    assert accurate.masks.shape == (1536, 100)


def test_targets_by_label_box_or_none_at_all(toy):
    image = toys.squares((1, 2, "red"), (5, 4, "green"))
    assert [one.target.label for one in dx.explain(toy, image, label="GREEN", budget=60)] == [
        "green"
    ]
    [typed] = dx.explain(toy, image, box=toys.cell_box(5, 4), label="red", budget=60)
    assert typed.target.confidence is None
    assert typed.score < 0.01
    assert dx.explain(toy, toys.squares()) == dx.explain(toy, image, targets=[]) == []


def test_a_large_photo_with_many_boxes_keeps_small_maps(toy):
    image = np.zeros((4000, 6000, 3), np.uint8)
    image[:600, :900, 0] = 255
    targets = [((10 * i, 0, 900, 600), "red") for i in range(30)]
    tracemalloc.start()
    maps = dx.explain(toy, image, targets=targets, method="hsic", budget=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 6000 * 4  # less than one map at full size
    assert maps[29].saliency.shape == (4000, 6000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "hisc"}, "Did you mean 'hsic'"),
        ({"fill": "pink"}, "black, grey, blur"),
        ({"budget": 1}, "at least"),
        ({"budget": 2.5}, "whole number"),
        ({"budget": "lots"}, "efficient"),
        ({"method": "kernelshap", "budget": 40}, "at least 100, not 40"),
        ({"method": "sobol", "budget": 40}, "at least 102"),
        ({"method": "drise", "cells": "superpixels"}, "Choose from: grid"),
        ({"grid": 1}, "from 2 to 64"),
        ({"seed": -1}, "seed"),
        ({"label": "gren"}, "Did you mean 'green'"),
        ({"box": (0, 0, 9, 9)}, "--label"),
        ({"box": (9, 0, 0, 9), "label": "red"}, "X1 > X0"),
        ({"box": (300, 0, 400, 9), "label": "red"}, "outside the 224x168 image"),
        ({"box": (0.1, 0.1, 0.5, 0.5), "label": "red"}, "not as fractions"),
        ({"targets": [(0, 0, 9, 9)]}, r"\(xyxy, label\)"),
        ({"targets": [], "top": 2}, "Leave them out"),
        ({"targets": dx.Target((0, 0, 9, 9), "red", class_vector=(1, 0, 0))}, "another model"),
    ],
)
def test_bad_options(toy, options, message):
    with pytest.raises(dx.InputError, match=message):
        dx.explain(toy, TWO_RED, **options)


def test_real_maps_sit_on_each_of_two_horses(tiny, photo):
    maps = dx.explain(tiny, photo(214753), label="horse", top=2, method="hsic", budget=160)
    boxes = [np.rint(one.target.xyxy).astype(int) for one in maps]
    means = np.array(
        [[one.saliency[y0:y1, x0:x1].mean() for x0, y0, x1, y1 in boxes] for one in maps]
    )
    assert means[0, 0] > 3 * means[0, 1]
    assert means[1, 1] > 3 * means[1, 0]
