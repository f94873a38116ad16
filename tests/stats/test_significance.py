from dataclasses import replace

import numpy as np
import pytest

import detexplain as dx
from detexplain.perturb.sampling import latin_hypercube
from detexplain.stats.hsic import Dependence, choose_bandwidth
from detexplain.stats.significance import Null, discoveries, pair_discoveries, split_half_stability
from tests import toys

WHOLE = dx.Target((0, 0, 70, 70), "thing")
SCORES = {
    "even": lambda rng, n: rng.random(n),
    "skewed": lambda rng, n: rng.random(n) ** 6,
    "mostly zero": lambda rng, n: rng.random(n) * (rng.random(n) < 0.15),
}


@pytest.mark.parametrize("kind", SCORES)
def test_p_values_agree_with_permutations(kind):
    rng = np.random.default_rng(0)
    scores = SCORES[kind](rng, 200)
    dependence = Dependence(latin_hypercube(200, 40_000, rng), scores)  # each cell is a permutation
    indices, null = dependence.main_effects(), Null(dependence)
    assert null.bias == pytest.approx(indices.mean(), rel=0.02)
    p_values = null.cell_p_values(indices)
    for level, slack in ((0.05, 1.15), (0.01, 1.25), (0.001, 1.7)):
        assert level / slack**2 < np.mean(p_values < level) < level * slack


@pytest.mark.parametrize("kind", SCORES)
def test_false_discoveries_stay_at_the_stated_rate(kind):
    """With no true effect, the rate is the share of samples with any discovery."""
    rng, cells, pairs = np.random.default_rng(1), [], []
    for _ in range(300):
        scores = SCORES[kind](rng, 256)
        dependence = Dependence(latin_hypercube(256, 25, rng), scores, scores.std())
        null = Null(dependence)
        cells.append(discoveries(null.cell_p_values(dependence.main_effects())).any())
        interactions = dependence.interactions()[np.triu_indices(25, 1)]
        pairs.append(pair_discoveries(null.pair_p_values(interactions)).any())
    limit = 0.05 + 2 * np.sqrt(0.05 * 0.95 / 300)
    assert 0 < np.mean(cells) < limit
    assert np.mean(pairs) < limit


def test_discoveries_are_benjamini_and_hochbergs():
    # Their limits for four tests are 0.0125, 0.025, 0.0375 and 0.05, and the third is the last met.
    assert discoveries(np.array([0.03, 0.06, 0.001, 0.035])).tolist() == [True, False, True, True]


def test_signs_significance_and_the_figure_cost_no_pass():
    def objectness(pixels):
        cells = toys.cell_means(pixels)
        return 0.4 + 0.3 * cells[3] - 0.3 * cells[30]

    model = toys.Scripted(objectness)
    [one] = dx.explain(model, toys.white(), targets=WHOLE, method="hsic")
    assert one.signs[[3, 30]].tolist() == [1, -1]
    assert set(np.argsort(one.p_values)[:2]) == {3, 30}
    assert one.significant[[3, 30]].all()
    assert one.significant.sum() <= 3
    assert (one.stability > 0.99, one.warnings, model.passes) == (True, (), 765)


@pytest.mark.parametrize("method", ["hsic", "hsic-focus", "hsic-search"])
def test_noise_gets_a_warning_and_no_drawn_pair(method):
    rng = np.random.default_rng(0)
    [one] = dx.explain(
        toys.Scripted(lambda _: rng.random()), toys.white(), targets=WHOLE, method=method
    )
    assert "this map is noise" in one.warnings[0]
    assert one.stability is None if method == "hsic-search" else one.stability < 0.5
    assert not one.interactions(1)[0].significant
    assert "Strongest interactions" not in [axes.get_title() for axes in one.plot().axes]


def test_stability_foretells_the_agreement_between_seeds():
    rng = np.random.default_rng(0)
    weights = rng.random(30) ** 3

    def sample():
        masks = latin_hypercube(200, 30, rng)
        scores = masks @ weights + rng.normal(size=200)
        return masks, scores, choose_bandwidth(scores)[0]

    samples = [sample() for _ in range(20)]
    agreement = np.corrcoef([Dependence(*one).main_effects() for one in samples])[
        np.triu_indices(20, 1)
    ]
    assert 0.4 < agreement.mean() < 0.9
    assert np.mean([split_half_stability(*one) for one in samples]) == pytest.approx(
        agreement.mean(), abs=0.1
    )


@pytest.mark.parametrize("method", ["hsic", "hsic-focus", "drise", "kernelshap", "sobol"])
def test_an_auto_budget_stops_when_stable_and_warns_at_its_cap(method):
    rng = np.random.default_rng(0)
    clear, noisy = (
        toys.Scripted(lambda x: x[:20, :20].mean()),
        toys.Scripted(lambda x: rng.random()),
    )
    options = {"targets": WHOLE, "method": method, "grid": 4, "budget": "auto"}
    [stable] = dx.explain(clear, toys.white(), cap=3000, **options)
    assert stable.passes == clear.passes - 1 < 1500
    assert not any("cap" in warning for warning in stable.warnings)
    assert toys.inside(toys.peak(stable), (0, 0, 20, 20))
    [capped] = dx.explain(noisy, toys.white(), cap=600, **options)
    assert 580 < capped.passes <= 600
    assert "not yet stable at the cap of 600" in capped.warnings[-1]


def test_real_scores_permuted_seldom_show_a_pair(fastest, photo):
    rng, found = np.random.default_rng(0), []
    for one in dx.explain(fastest, photo(5001), method="hsic-focus", budget=64, top=3):
        for _ in range(100):
            sampling = replace(one.sampling, scores=rng.permutation(one.scores))
            found.append(replace(one, sampling=sampling).interactions(1)[0].significant)
    assert np.mean(found) <= 0.05
