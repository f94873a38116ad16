import math

import numpy as np
import pytest
from scipy.stats import spearmanr

import detexplain as dx
from detexplain.stats.bootstrap import mean_interval
from tests import toys

BOX = dx.Target((0, 0, 90, 90), "thing")
IMAGE = toys.white(90)
TOP_TENTH = np.repeat(np.arange(90) < 9, 90).reshape(90, 90)


def top_tenth_model():
    return toys.Scripted(lambda pixels: pixels[:9].mean(), BOX.xyxy)


def test_curves_have_their_closed_form_areas():
    model = top_tenth_model()
    best, worst = dx.evaluate(model, IMAGE, [TOP_TENTH, ~TOP_TENTH], targets=[BOX, BOX])
    assert (best.deletion, best.insertion) == pytest.approx((0.05, 0.95), abs=1e-4)
    assert (worst.deletion, worst.insertion) == pytest.approx((0.95, 0.05), abs=1e-4)
    assert best.insertion_curve == pytest.approx(np.minimum(10 * best.fractions, 1), abs=1e-3)
    assert best.fractions[[1, 2, 11, 12, 19, 20]].tolist() == [0.005, 0.01, 0.1, 0.125, 0.3, 0.4]
    assert model.passes == 2 * 50 + 200 + 2


def test_even_steps_another_fill_and_a_choice_of_metrics():
    [found] = dx.evaluate(
        top_tenth_model(), IMAGE, TOP_TENTH, targets=BOX, metrics=["deletion"], steps=4, fill="grey"
    )
    assert found.deletion_curve == pytest.approx([1] + [128 / 255] * 4)
    assert found.insertion is found.mu_fidelity is None


def test_ties_go_in_raster_order_and_undefined_stays_undefined():
    [flat] = dx.evaluate(top_tenth_model(), IMAGE, np.zeros((90, 90)), targets=BOX)
    assert flat.deletion == pytest.approx(0.05, abs=1e-4)
    assert all(map(math.isnan, (flat.mu_fidelity, flat.pointing, flat.energy)))


def test_mu_fidelity_is_the_rank_correlation_over_what_the_model_saw():
    weights, heat = np.random.default_rng(0).random((2, 9, 9)).repeat(10, 1).repeat(10, 2) ** 4
    seen = []

    def objectness(pixels):
        seen.append(pixels[..., 0])
        return np.average(pixels[..., 0], weights=weights)

    maps = [weights, heat + weights, -weights]
    found = dx.evaluate(
        toys.Scripted(objectness, BOX.xyxy), IMAGE, maps, targets=[BOX] * 3, metrics=["mu_fidelity"]
    )
    hidden = 1 - np.array(seen[1:])
    assert (len(hidden), hidden.mean()) == (200, pytest.approx(0.2, abs=0.01))
    expected = [spearmanr(*(np.tensordot(hidden, m) for m in (weights, one)))[0] for one in maps]
    assert [one.mu_fidelity for one in found] == pytest.approx(expected, abs=1e-4)


def test_pointing_and_energy_follow_the_box_through_a_resize(toy):
    image, heat = toys.squares((1, 2, "red")), np.zeros((168, 224))
    heat[52:68, 36:60], heat[100:116, 136:160], heat[140:150] = 3, 1, -5
    targets = [(toys.cell_box(1, 2), "red"), (toys.cell_box(4, 4), "red")]
    found = dx.evaluate(toy, image, [heat, heat], targets=targets, metrics=["pointing", "energy"])
    assert [one.pointing for one in found] == [1, 0]
    assert [one.energy for one in found] == pytest.approx([0.75, 0.25], abs=0.01)


def test_an_explanation_scores_like_its_own_array_and_beats_noise(toy):
    image = toys.squares((1, 2, "red"))
    [ours], [noise] = (dx.explain(toy, image, method=name) for name in ("hsic", "random"))
    whole, random = dx.evaluate(toy, image, [ours, noise])
    [array] = dx.evaluate(toy, image, ours.saliency, targets=ours.target)
    assert (array.deletion, array.insertion) == pytest.approx(
        (whole.deletion, whole.insertion), abs=0.005
    )
    assert whole.insertion - whole.deletion > 0.9 > random.insertion - random.deletion


@pytest.mark.parametrize(
    ("maps", "options", "message"),
    [
        ([TOP_TENTH], {}, "Give targets"),
        ([TOP_TENTH], {"targets": [BOX, BOX]}, "1 maps and 2 targets"),
        ([np.zeros((7, 7))], {"targets": BOX}, r"\(90, 90\); found \(7, 7\)"),
        ([TOP_TENTH * np.nan], {"targets": BOX}, "NaN"),
        ([TOP_TENTH], {"targets": BOX, "metrics": ["deleton"]}, "Did you mean 'deletion'"),
    ],
)
def test_bad_input(maps, options, message):
    with pytest.raises(dx.InputError, match=message):
        dx.evaluate(top_tenth_model(), IMAGE, maps, **options)


def test_intervals_resample_images_and_not_boxes():
    values = np.random.default_rng(0).normal(size=100)
    found = mean_interval(
        np.append(values.repeat(9), np.nan), np.append(np.arange(100).repeat(9), 0)
    )
    assert (found.mean, found.boxes) == (pytest.approx(values.mean()), 900)
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    assert mean_interval(values, np.zeros(100)).low is None
