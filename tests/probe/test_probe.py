import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detexplain as dx
from detexplain.core.partition import grid_partition
from detexplain.perturb.sampling import latin_hypercube
from detexplain.probe.image import ModelImage
from detexplain.probe.probe import Probe
from tests import toys

TARGETS = [dx.Target((0, 0, 20, 10), "thing")]


def seen_under(mask, fill, image):
    seen = []
    model = toys.Scripted(lambda pixels: seen.append(pixels * 255) or 1, padded=(20, 20))
    Probe(ModelImage(model, image), TARGETS, fill).run(lambda _: mask, 1)
    return seen[0].round()


@pytest.mark.parametrize(("fill", "value"), [("black", 0), ("grey", 128)])
def test_fills_change_hidden_pixels_and_leave_the_padding(fill, value):
    mask = np.tile(np.arange(20) < 8, (10, 1))
    expected = np.full((20, 20, 3), 114)
    expected[5:15] = np.where(mask, 200, value)[..., None]
    assert np.array_equal(seen_under(mask, fill, np.full((10, 20, 3), 200, np.uint8)), expected)


def test_soft_masks_blend_with_the_fill():
    seen = seen_under(np.full((10, 20), 0.25, "f"), "grey", np.full((10, 20, 3), 200, np.uint8))
    assert np.unique(seen[5:15]).tolist() == [0.25 * 200 + 0.75 * 128]


def test_blur_removes_detail_and_keeps_colour():
    stripes = np.tile(np.array([[[200, 0, 50]], [[0, 0, 50]]], np.uint8), (5, 20, 1))
    seen = seen_under(np.zeros((10, 20), bool), "blur", stripes)[5:15]
    assert np.abs(seen - [100, 0, 50]).max() <= 3


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_in_the_model_stops_all_lanes(threads):
    model = toys.Scripted(lambda pixels: 1 / (model.passes < 5))
    model.threads = threads
    probe = Probe(ModelImage(model, toys.white()), TARGETS)
    with pytest.raises(ZeroDivisionError):
        probe.run(lambda _: np.ones((70, 70), bool), 1000)
    assert model.passes < 20


def test_nan_from_the_model_is_reported():
    with pytest.raises(dx.InputError, match="NaN"):
        dx.explain(toys.Scripted(lambda pixels: np.nan), toys.white(), targets=TARGETS)


@given(st.integers(2, 200), st.integers(0, 1000))
def test_latin_hypercube_shows_each_cell_in_half_the_passes(passes, seed):
    masks = latin_hypercube(passes, 9, np.random.default_rng(seed))
    assert np.abs(masks.sum(axis=0) - passes / 2).max() <= 0.5


@given(st.integers(20, 90), st.integers(20, 90), st.integers(2, 20))
def test_a_grid_has_even_cells_in_reading_order(width, height, grid):
    partition = grid_partition((width, height), grid)
    assert partition.cells == grid**2
    assert partition.labels[[0, 0, -1], [0, -1, -1]].tolist() == [0, grid - 1, grid**2 - 1]
    assert partition.areas.min() >= (width // grid) * (height // grid)
    shown = np.arange(grid**2) % 3 == 0
    assert np.array_equal(partition.paint(shown), partition.labels % 3 == 0)


def test_the_two_fills_that_no_map_may_use():
    image = np.zeros((10, 20, 3), np.uint8)
    image[:5] = 200, 100, 50
    hidden = np.zeros((10, 20), bool)
    assert np.unique(seen_under(hidden, "mean", image)[5:15].reshape(-1, 3), axis=0).tolist() == [
        [100, 50, 25]
    ]
    assert seen_under(hidden, "gradient", image)[[5, 14], [0, -1]].tolist() == [
        [64, 64, 192],
        [192, 192, 64],
    ]
    with pytest.raises(dx.InputError, match="black, grey, blur"):
        dx.explain(toys.Scripted(np.mean), image, fill="mean")
