import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detexplain.core.boxes import corners
from detexplain.core.detections import DetectionTable
from detexplain.data.dataset import TrueBox
from detexplain.evaluation.costs import ap50_costs
from detexplain.evaluation.errors import find_errors
from detexplain.evaluation.matching import IGNORED, UNMATCHED, ScoredImage
from detexplain.evaluation.scoreboard import Scoreboard, average_precision
from tests.evaluation.coco import pycocotools_ap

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
    image = ScoredImage(TRUTH, DETECTIONS, LABELS)
    assert image.matches[0].tolist() == [UNMATCHED, 0, *[UNMATCHED] * 4, IGNORED]
    assert [(e.kind, e.truth_index, e.ignored) for e in find_errors(image, with_ignored=True)] == [
        ("background", None, False),
        ("duplicate", 0, False),
        ("localization", 1, False),
        ("class", 2, False),
        ("both", 3, False),
        ("background", None, True),
        ("missed", 3, False),
    ]


def test_localization_is_tested_before_class():
    truth = [TrueBox((0, 0, 10, 10), "b", False), TrueBox((5, 0, 15, 10), "a", False)]
    image = ScoredImage(truth, DetectionTable.from_rows([(0, 0, 10, 10, 0.9, 0)]), LABELS)
    assert find_errors(image)[0].kind == "localization"


def test_a_class_that_nobody_looked_for_makes_no_error():
    image = ScoredImage(TRUTH[:1], DETECTIONS[1:6:4], LABELS, checked=frozenset("a"))
    assert (image.matches[0].tolist(), find_errors(image)) == ([0, IGNORED], [])


def test_costs_by_hand():
    image = ScoredImage(TRUTH, DETECTIONS, LABELS)
    before = 34 / 101 * 0.5 / 2  # class a reaches a third of its boxes at precision 1/2; b none
    assert average_precision([image])["ap50"] == pytest.approx(before)
    assert ap50_costs(Scoreboard([image]), find_errors(image, with_ignored=True)) == pytest.approx(
        {
            "background": before,
            "class": 0.5,
            "localization": 33 / 101 / 4,
            "missed": 17 / 101 / 4,
            "both": 0,
            "duplicate": 0,
        }
    )


def random_image(rng, detections):
    """Whole pixels and tenths of confidence, so that IoUs and scores tie."""
    boxes = corners(
        rng.integers(0, 12, (6 + detections, 2)), 2 * rng.integers(9, 13, (6 + detections, 2))
    )
    truth = [
        TrueBox(tuple(box), str(rng.choice(LABELS)), n == 0) for n, box in enumerate(boxes[:6])
    ]
    confidence = -np.sort(-rng.integers(1, 10, detections) / 10)
    rows = np.column_stack([boxes[6:], confidence, rng.integers(0, 2, detections)])
    return ScoredImage(truth, DetectionTable.from_rows(rows), LABELS)


@given(st.integers(0, 10_000), st.integers(0, 20))
def test_ap_equals_pycocotools_on_random_scenes(seed, count):
    rng = np.random.default_rng(seed)
    images = [random_image(rng, count) for _ in range(3)]
    assert average_precision(images) == pytest.approx(pycocotools_ap(images))


@given(st.integers(0, 10_000))
def test_a_weighted_ap_equals_that_of_repeated_images(seed):
    rng = np.random.default_rng(seed)
    images = [random_image(rng, 8) for _ in range(4)]
    for image in images:  # a repeated image's tied boxes would rank otherwise
        image.detections.confidence[:] = -np.sort(-rng.random(8))
    counts, board = rng.multinomial(4, [0.25] * 4), Scoreboard(images)
    expected = pycocotools_ap([images[index] for index in np.repeat(range(4), counts)])
    weights = counts[None].astype(float)
    assert {"ap": board.ap(weights)[0], "ap50": board.ap50(weights)[0]} == pytest.approx(expected)
