from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detexplain as dx
from detexplain.perturb.sampling import latin_hypercube
from detexplain.stats.hsic import Dependence, choose_bandwidth


def textbook(masks, scores, cells, bandwidth):
    passes = len(scores)
    k = np.prod([1 + np.where(m[:, None] == m, 0.5, -0.5) for m in masks.T[list(cells)]], axis=0)
    kernel = np.exp(-((scores[:, None] - scores) ** 2) / (2 * bandwidth**2))
    h = np.eye(passes) - 1 / passes
    return np.trace(k @ h @ kernel @ h) / (passes - 1) ** 2


@st.composite
def samples(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    masks = rng.random((draw(st.integers(5, 60)), 4)) < 0.5
    scores = (masks @ rng.random(4) + rng.random(len(masks))) ** draw(st.sampled_from([1, 6]))
    return masks, scores, scores.std() * 10 ** draw(st.floats(-3, 1))


@given(samples())
def test_main_effects_equal_the_trace(sample):
    masks, scores, bandwidth = sample
    expected = [textbook(masks, scores, [cell], bandwidth) for cell in range(4)]
    assert dx.hsic(masks, scores, bandwidth=bandwidth) == pytest.approx(expected, abs=1e-12)


@given(samples())
def test_interactions_and_groups_equal_their_definitions(sample):
    masks, scores, bandwidth = sample
    dependence = Dependence(*sample)

    def index(*cells):
        return textbook(masks, scores, cells, bandwidth)

    found = dependence.interactions()
    for i, j in combinations(range(4), 2):
        expected = index(i, j) - index(i) - index(j)
        assert (found[i, j], found[j, i]) == pytest.approx((expected, expected), abs=1e-12)
    assert dependence.group([3, 0, 1]) == pytest.approx(index(0, 1, 3), abs=1e-12)


def test_the_default_bandwidth_is_the_median():
    rng = np.random.default_rng(0)
    masks, scores = rng.random((50, 3)) < 0.5, rng.random(50)
    expected = textbook(masks, scores, [1], np.median(scores))
    assert dx.hsic(masks.astype(float), scores)[1] == pytest.approx(expected)


def test_xor_shows_a_pair_and_no_main_effect():
    masks = latin_hypercube(764, 49, np.random.default_rng(0))
    dependence = Dependence(masks, masks[:, 3] ^ masks[:, 20])
    pairs = np.triu(dependence.interactions())
    assert np.unravel_index(pairs.argmax(), pairs.shape) == (3, 20)
    assert dependence.main_effects().max() < pairs.max() / 25
    assert np.sort(pairs.ravel())[-2] < pairs.max() / 25


def test_agrees_with_xplique(optional_data):
    with np.load(optional_data("reference/hsic-xplique.npz")) as stored:
        masks, scores, expected = stored["masks"], stored["scores"], stored["xplique"].ravel()
    passes = len(scores)
    assert dx.hsic(masks, scores) * (passes - 1) ** 2 / passes == pytest.approx(expected, rel=1e-5)


def test_a_median_of_zero_falls_back_to_the_deviation():
    masks = latin_hypercube(200, 9, np.random.default_rng(0))
    scores = masks[:, :3].all(axis=1) * 0.9
    assert choose_bandwidth(scores) == (pytest.approx(scores.std()), False)
    assert set(np.argsort(dx.hsic(masks, scores))[-3:]) == {0, 1, 2}


@pytest.mark.parametrize("value", [0, 0.1])
def test_constant_scores_give_zeros(value):
    assert dx.hsic(np.eye(7), np.full(7, value)).tolist() == [0] * 7


@pytest.mark.parametrize(
    ("masks", "scores", "bandwidth", "message"),
    [
        (np.eye(3), [1, 2], None, r"\(3, 3\) and \(2,\)"),
        (np.eye(3) / 2, [1, 2, 3], None, "only 0"),
        (np.eye(3), [1, 2, np.nan], None, "NaN"),
        (np.eye(3), [1, 2, 3], 0, "positive"),
    ],
)
def test_bad_input(masks, scores, bandwidth, message):
    with pytest.raises(dx.InputError, match=message):
        dx.hsic(masks, scores, bandwidth=bandwidth)


def test_large_groups_are_refused():
    with pytest.raises(dx.InputError, match="1 to 8 cells, not 9"):
        Dependence(np.eye(10), np.arange(10)).group(range(9))
