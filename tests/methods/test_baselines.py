from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import resize

import detexplain as dx
from detexplain.methods import drise, kernelshap, sobol
from tests import toys


def estimate(game, cells, budget, seed=0):
    design = kernelshap.Coalitions(cells, budget, budget, np.random.default_rng(seed))
    assert len(design.masks) <= budget
    return design.shapley_values(game(design.masks))


@given(st.integers(1, 6), st.integers(0, 1000))
def test_kernel_shap_equals_brute_force(cells, seed):
    worth, bits = np.random.default_rng(seed).random(2**cells), 2 ** np.arange(cells)
    orders = np.array(list(permutations(range(cells))))
    after = np.cumsum(bits[orders], axis=1)
    gains = worth[after] - worth[after - bits[orders]]
    expected = np.bincount(orders.ravel(), gains.ravel()) / len(orders)
    found = estimate(lambda masks: worth[masks @ bits], cells, max(2**cells, 2 * cells + 2))
    assert found == pytest.approx(expected, abs=1e-9)


def test_paired_sampling_is_exact_up_to_pairs_at_any_budget():
    def game(masks):
        return 2.0 * masks[:, 3] + (masks[:, 5] & masks[:, 9])

    expected = np.zeros(49)
    expected[[3, 5, 9]] = 2, 0.5, 0.5
    for budget in (100, 333):
        assert estimate(game, 49, budget) == pytest.approx(expected, abs=1e-9)


def test_sampled_kernel_shap_converges_and_keeps_the_sum():
    found = estimate(lambda masks: masks[:, :4].all(axis=1) * 1.0, 25, 20_000)
    assert found == pytest.approx([0.25] * 4 + [0] * 21, abs=0.02)
    assert found.sum() == pytest.approx(1)


def test_sobol_recovers_ishigamis_total_indices():
    design = sobol.Design(3, 2048 * 5, np.random.default_rng(0))
    x = np.pi * (2 * np.array([design(index) for index in range(design.passes)]).T - 1)
    scores = np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])
    assert design.total_indices(scores) == pytest.approx([0.5576, 0.4424, 0.2437], abs=0.02)


def test_sobol_through_a_model_gives_shares_of_variance():
    model = toys.Scripted(lambda pixels: toys.cell_means(pixels, 2) @ [0.6, 0.3, 0, 0])
    [one] = dx.explain(model, toys.white(), method="sobol", grid=2, budget=128 * 6)
    assert one.cell_values == pytest.approx([0.8, 0.2, 0, 0], abs=0.03)


def test_drise_masks_are_enlarged_bits_cropped_at_random():
    masks = drise.SoftMasks((50, 30), 4, 20, np.random.default_rng(0))
    for index, (x, y) in enumerate(masks._offsets):
        large = resize(masks._bits[index] * 1.0, (5 * 8, 5 * 13), order=1, mode="edge")
        assert masks(index) == pytest.approx(large[y : y + 30, x : x + 50], abs=1e-6)
    assert len(np.unique(masks._offsets, axis=0)) > 10


def test_drise_is_the_weighted_mean_of_the_masks_that_the_model_saw():
    seen = []
    model = toys.Scripted(lambda pixels: seen.append(pixels[..., 0]) or pixels[10:30, 40:60].mean())
    [one] = dx.explain(
        model, toys.white(), targets=[(model.box, "thing")], method="drise", budget=60
    )
    masks = np.array(seen[1:])
    expected = np.tensordot(one.scores, masks, 1) / masks.sum(axis=0)
    assert one.saliency == pytest.approx(expected, abs=1e-3)


def test_the_controls_never_mask_and_the_prior_falls_away_from_the_box():
    model = toys.Scripted(np.mean)
    prior, field = (
        dx.explain(model, toys.white(), box=(10, 20, 15, 31), label="thing", method=method)[0]
        for method in ("box-prior", "random")
    )
    assert (prior.passes, field.passes, model.passes) == (0, 0, 2)
    assert toys.peak(prior) == (12, 25)
    assert (np.diff(prior.saliency[25, 12:]) < 0).all()
    assert np.abs(np.diff(field.saliency)).max() < np.ptp(field.saliency) / 4
