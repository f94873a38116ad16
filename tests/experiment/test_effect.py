import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from detexplain.experiment.effect import judge, paired_effect, units_needed
from detexplain.findings.finding import passed
from detexplain.perturb.edits import Turn, edited, jitter, moved_boxes, zoom
from detexplain.perturb.patches import in_fractions, in_pixels
from tests.studies.diagnose import blobs


@given(st.integers(0, 12), st.integers(0, 12), st.integers(1, 9))
def test_on_counts_it_is_the_sign_test(gained, lost, unchanged):
    treated = [1] * gained + [0] * (lost + unchanged)
    control = [0] * gained + [1] * lost + [0] * unchanged
    expected = (
        stats.binomtest(gained, gained + lost, alternative="greater").pvalue if gained > lost else 1
    )
    assert paired_effect(treated, control).p_value == pytest.approx(expected)


@given(st.integers(0, 19))
def test_on_gains_alone_its_upper_bound_is_wilsons(gained):
    wilson = stats.binomtest(gained, 20).proportion_ci(method="wilson")
    effect = paired_effect(np.arange(20) < gained, np.zeros(20))
    assert effect.high == pytest.approx(wilson.high, abs=1e-4)


def verdicts(count, shift, runs=400):
    rng = np.random.default_rng(count)
    pairs = rng.uniform(0.05, 0.65, (runs, 2, count))
    return [judge(paired_effect(a + shift, b), 0.05, 0.25).value for a, b in pairs]


@pytest.mark.parametrize("count", [6, 30])
def test_no_effect_is_seldom_called_present(count):
    assert verdicts(count, 0).count("present") <= stats.binom.ppf(0.95, 400, 0.05)


@pytest.mark.parametrize("count", [3, 6, 12, 30])
def test_an_effect_at_the_limit_is_seldom_ruled_out(count):
    assert verdicts(count, 0.25).count("ruled out") <= 0.025 * 400


def test_enough_objects_settle_it_either_way():
    assert verdicts(30, 0.3).count("present") >= 390
    assert verdicts(60, 0).count("ruled out") >= 350


def test_a_tiny_effect_is_not_present_however_sure():
    verdict = judge(paired_effect(np.full(50, 0.52), np.full(50, 0.5)), 0.1)
    assert verdict.effect.p_value < 1e-6
    assert verdict.value == "ruled out"


def test_few_unchanged_objects_rule_nothing_out_and_cannot_pass():
    def unchanged(count):
        return judge(paired_effect(np.zeros(count), np.zeros(count)), 0.25)

    needed = units_needed(0.25)
    assert passed("check", [unchanged(needed)], "").status == "passed"
    for evidence in ([], [unchanged(0)], [unchanged(needed), unchanged(needed - 1)]):
        with pytest.raises(ValueError, match="rules nothing out"):
            passed("check", evidence, "")


def test_a_group_counts_once():
    effect = paired_effect([1] * 30, [0] * 30, groups=["video"] * 29 + ["photo"])
    assert (effect.units, effect.p_value) == (2, pytest.approx(0.25))


@given(st.integers(0, 999), st.sampled_from([0.5, 1, 2.5]), st.integers(0, 3))
def test_boxes_move_with_their_pixels(seed, factor, quarters):
    box, size = (60, 50, 100, 100), (200, 150)
    place = in_fractions(box, size)
    edits = zoom(place, factor), Turn(quarters), jitter(np.random.default_rng(seed))
    picture = edited(blobs.scene((box, "red")), edits)
    y, x = np.nonzero(picture[..., 1] < 45)
    moved = in_pixels(moved_boxes(np.array([place]), size, edits)[0], picture.shape[1::-1])
    np.testing.assert_allclose(moved, [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1.1)
