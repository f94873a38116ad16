"""Quick forms of scripts/check_verdicts.py, and the tests beneath them against brute force."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.comparison import compare_boards
from detexplain.evaluation.matching import ScoredImage
from detexplain.evaluation.overview import overview_of
from detexplain.evaluation.paired import Paired, share_p
from detexplain.evaluation.scoreboard import Scoreboard, average_precision
from detexplain.evaluation.thresholds import class_thresholds
from detexplain.stats.bootstrap import Resamples
from detexplain.stats.exact import group_p, holm, sign_flip_p
from scripts.check_verdicts import FAMILIES, World, count, finds_the_weak_class

BOX = TrueBox((0, 0, 10, 10), "a", False)


@pytest.mark.parametrize(
    ("family", "classes", "runs"),
    [("classes and slices", 20, 8), ("comparison", 6, 8), ("trials", 2, 5)],
)
def test_verdicts_are_seldom_wrong_where_nothing_differs(family, classes, runs):
    worlds = [World(r, classes, 22, how) for r in (0.1, 0.5, 0.9) for how in ("mixed", "clustered")]
    wrong = sum(count(FAMILIES[family], world, runs) for world in worlds)
    assert wrong <= stats.binom.ppf(0.95, runs * len(worlds), 0.05)


@pytest.mark.parametrize("layout", ["apart", "mixed"])
def test_a_class_at_a_fifth_among_good_ones_is_found(layout):
    assert count(finds_the_weak_class, World(0.85, 20, 22, layout), 5) >= 4


@given(st.lists(st.integers(-3, 3), max_size=8))
def test_the_sign_flip_test_equals_brute_force(changes):
    sums = [np.dot(signs, changes) for signs in product((-1, 1), repeat=len(changes))]
    expected = np.mean(np.abs(sums) >= abs(sum(changes)))
    assert sign_flip_p(np.array(changes, int)) == pytest.approx(expected)


@given(st.integers(0, 9), st.integers(0, 14))
def test_with_an_object_an_image_the_group_test_is_fishers(ours, theirs):
    success = np.append(np.arange(9) < ours, np.arange(14) < theirs)
    table = [[ours, 9 - ours], [theirs, 14 - theirs]]
    expected = [stats.fisher_exact(table, side).pvalue for side in ("less", "greater")]
    found = group_p(success, np.arange(23) < 9, np.arange(23), np.zeros(23, int))
    assert found == pytest.approx(expected)


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.5, 0.02]) == pytest.approx([0.08, 0.04, 0.5, 0.06])


def finding(found, images):
    table = DetectionTable.from_rows([*BOX.xyxy, 0.9, 0])
    return [ScoredImage([BOX], table[: int(number < found)], ["a"]) for number in range(images)]


def test_four_lost_and_none_gained_is_no_verdict():
    paired = Paired(finding(30, 30), finding(26, 30))
    assert paired.ap50_p(two_sided=True) == pytest.approx(0.125)
    counts = [board.f1_counts(0.3) for board in paired.boards]
    assert share_p(*counts, two_sided=True) == pytest.approx(0.125)
    result = compare_boards(paired, (0.3, 0.3), [["small"]] * 30)
    tests = result.ap50, result.recall, result.classes["a"][1], result.slices["small"][1]
    assert {test.verdict for test in tests} == {"no clear change"}
    many = compare_boards(Paired(finding(30, 30), finding(18, 30)), (0.3, 0.3), [["small"]] * 30)
    assert (many.ap50.verdict, many.classes["a"][1].verdict) == ("worse", "worse")


def test_the_interval_of_ap50_holds_that_of_a_far_larger_set():
    world, large, rng = (
        World(0.6, 5, 20, "mixed"),
        World(0.6, 5, 2000, "mixed"),
        np.random.default_rng(0),
    )
    true = average_precision(large.detect(large.truth(rng), rng))["ap50"]
    held = []
    for _ in range(30):
        board = Scoreboard(world.detect(world.truth(rng), rng))
        ap50 = overview_of(board, 0.3).ap50
        assert ap50.high - ap50.low < 0.3
        held.append(ap50.low <= true <= ap50.high)
    assert sum(held) >= 25


def test_resamples_of_many_detections_of_one_class_take_bounded_memory():
    def peak(boxes):
        xyxy = np.array([(20 * n, 0, 20 * n + 10, 10) for n in range(boxes)], float)
        table = DetectionTable(xyxy, np.linspace(0.9, 0.4, boxes), np.zeros(boxes, int))
        image = ScoredImage([TrueBox(tuple(box), "a", False) for box in xyxy], table, ["a"])
        board = Scoreboard([image] * 100)
        tracemalloc.start()
        Resamples(100, 300).interval(board.ap50)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(250) < 2 * peak(25)


def one_object_each(confidences, labels=("a",)):
    """An image for each class and confidence, with one object and one box on it."""
    return [
        ScoredImage(
            [BOX._replace(label=label)], DetectionTable.from_rows([*BOX.xyxy, p, index]), labels
        )
        for index, label in enumerate(labels)
        for p in confidences
    ]


def test_a_class_threshold_is_found_among_many_classes():
    labels = [f"class {number}" for number in range(60)]
    images = one_object_each([0.9] * 25, labels)
    images[:25] = one_object_each([0.2] * 25, labels)[:25]
    found = class_thresholds(Scoreboard(images), 0.3, Resamples(len(images), 0))
    assert {label: best.threshold for label, best in found.items()} == {"class 0": 0.15}


@pytest.mark.parametrize(
    ("images", "after", "verdict"),
    [
        (6, 0.1, "too few to tell"),
        (8, 0.1, "too few to tell"),
        (9, 0.1, "worse"),
        (9, 0.9, "no clear change"),
    ],
)
def test_a_comparison_that_could_not_have_shown_a_loss_says_so(images, after, verdict):
    paired = Paired(one_object_each([0.9] * images), one_object_each([after] * images))
    assert compare_boards(paired, (0.3, 0.3), [()] * images).recall.verdict == verdict
