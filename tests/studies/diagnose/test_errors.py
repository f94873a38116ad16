import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detexplain.core.boxes import corners
from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.metrics.precision import average_precision
from detexplain.stats.bootstrap import resample_weights
from detexplain.studies.diagnose.cost import APAccumulator
from detexplain.studies.diagnose.errors import type_errors
from detexplain.studies.diagnose.matching import Scoreboard, matches_of, mean_ap50

LABELS = ("a", "b")
TRUTH = [
    TrueBox((0, 0, 10, 10), "a", False),
    TrueBox((20, 0, 30, 10), "a", False),
    TrueBox((40, 0, 50, 10), "b", False),
    TrueBox((60, 0, 70, 10), "a", False),
    TrueBox((0, 50, 90, 90), "a", True),
    TrueBox((80, 0, 90, 10), "unknown to the model", False),
]
DETECTIONS = DetectionTable.from_rows(
    [
        (0, 30, 10, 40, 0.95, 0),
        (0, 0, 10, 10, 0.9, 0),
        (0, 0, 10, 9, 0.8, 0),
        (25, 0, 35, 10, 0.7, 0),
        (40, 0, 50, 10, 0.6, 0),
        (65, 0, 75, 10, 0.5, 1),
        (10, 60, 20, 70, 0.4, 0),
    ]
)


def test_each_type_and_the_crowd():
    found = [(one.kind, one.truth, one.is_error) for one in type_errors(TRUTH, DETECTIONS, LABELS)]
    assert found == [
        ("background", None, True),
        ("correct", 0, False),
        ("duplicate", 0, True),
        ("localization", 1, True),
        ("class", 2, True),
        ("both", 3, True),
        ("background", None, False),
        ("missed", 3, True),
    ]


def test_localization_is_tested_before_class():
    truth = [TrueBox((0, 0, 10, 10), "b", False), TrueBox((5, 0, 15, 10), "a", False)]
    assert (
        type_errors(truth, DetectionTable.from_rows([(0, 0, 10, 10, 0.9, 0)]), LABELS)[0].kind
        == "localization"
    )


def test_costs_by_hand():
    accumulator = APAccumulator(LABELS)
    accumulator.add(TRUTH, DETECTIONS, type_errors(TRUTH, DETECTIONS, LABELS))
    before = 34 / 101 * 0.5 / 2  # class a reaches a third of its boxes at precision 1/2; b none
    assert accumulator.ap50() == pytest.approx(before)
    assert accumulator.costs() == pytest.approx(
        {
            "background": before,
            "class": 0.5,
            "localization": 33 / 101 / 4,
            "missed": 17 / 101 / 4,
            "both": 0,
            "duplicate": 0,
        }
    )


@given(st.integers(0, 10_000), st.integers(0, 20))
def test_ap50_equals_pycocotools_on_random_scenes(seed, count):
    rng, accumulator, images = np.random.default_rng(seed), APAccumulator(LABELS), []
    for _ in range(3):
        boxes = corners(rng.uniform(0, 20, (6 + count, 2)), rng.uniform(20, 30, (6 + count, 2)))
        truth = [
            TrueBox(tuple(box), rng.choice(LABELS), index == 0)
            for index, box in enumerate(boxes[:6])
        ]
        found = np.column_stack(
            [boxes[6:], -np.sort(-rng.random(count)), rng.integers(0, 2, count)]
        )
        found = DetectionTable.from_rows(found)
        accumulator.add(truth, found, type_errors(truth, found, LABELS))
        images.append((truth, found))
    assert accumulator.ap50() == pytest.approx(average_precision(images, LABELS)["ap50"])


@given(st.integers(0, 10_000))
def test_a_weighted_ap50_equals_that_of_repeated_images(seed):
    rng, images = np.random.default_rng(seed), []
    for _ in range(4):
        boxes = corners(rng.uniform(0, 20, (12, 2)), rng.uniform(20, 30, (12, 2)))
        truth = [TrueBox(tuple(box), rng.choice(LABELS), False) for box in boxes[:4]]
        rows = np.column_stack([boxes[4:], -np.sort(-rng.random(8)), rng.integers(0, 2, 8)])
        images.append((truth, DetectionTable.from_rows(rows)))
    weights = resample_weights(4, 3)
    board = Scoreboard(
        [(t, matches_of(found, type_errors(t, found, LABELS))) for t, found in images], LABELS
    )
    for counts, ours in zip(weights, mean_ap50(board.class_ap50(weights), 4), strict=True):
        repeated = [images[index] for index in np.repeat(range(4), counts.astype(int))]
        assert ours == pytest.approx(average_precision(repeated, LABELS)["ap50"])
