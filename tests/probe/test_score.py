import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from scipy.spatial.distance import cosine

import detexplain as dx
from detexplain.core.boxes import corners
from detexplain.core.detections import Proposals
from detexplain.core.frame import letterbox
from detexplain.core.nms import suppress
from detexplain.probe.score import Scorer
from tests import toys

LABELS = ("a", "b", "c")
FRAME = letterbox(np.zeros((100, 200, 3), np.uint8), (100, 100), 0)  # halved, then 25 px down


def random_boxes(rng, count):
    return corners(rng.uniform(20, 80, (count, 2)), rng.uniform(5, 60, (count, 2)))


def coco_iou(a, b):
    return coco_mask.iou(*([[*box[:2], *(box[2:] - box[:2])]] for box in (a, b)), [0])[0, 0]


@given(st.integers(0, 1000))
def test_the_score_is_the_best_product_over_proposals(seed):
    rng = np.random.default_rng(seed)
    found = Proposals(random_boxes(rng, 12), rng.random(12), rng.random((12, 3)))
    boxes, vector = random_boxes(rng, 2), rng.random(3)
    originals = (boxes - [0, 25, 0, 25]) * 2
    targets = [dx.Target(originals[0], "a", class_vector=vector), dx.Target(originals[1], "B")]
    expected = [
        max(
            coco_iou(box, xyxy) * (1 - cosine(wanted, probabilities)) * objectness
            for xyxy, objectness, probabilities in zip(
                found.xyxy, found.objectness, found.probabilities, strict=True
            )
        )
        for box, wanted in zip(boxes, (vector, [0, 1, 0]), strict=True)
    ]
    scores = Scorer(targets, LABELS, FRAME).read(found)[:, 0]
    assert scores == pytest.approx(expected, abs=1e-5)


def test_no_proposal_scores_zero():
    nothing = Proposals(np.empty((0, 4)), np.empty(0), np.empty((0, 3)))
    scorer = Scorer([dx.Target((0, 0, 9, 9), "a")], LABELS, FRAME)
    assert scorer.read(nothing).tolist() == [[0] * 5]


@given(st.integers(0, 1000))
def test_nms_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    boxes, classes = random_boxes(rng, 25), rng.integers(0, 2, 25)
    kept = []
    for i, box in enumerate(boxes):
        if all(classes[k] != classes[i] or coco_iou(box, boxes[k]) <= 0.3 for k in kept):
            kept.append(i)
    assert suppress(boxes, classes, 0.3, 100).tolist() == kept
    assert suppress(boxes, classes, 0.3, 3).tolist() == kept[:3]


def test_detections_index_like_a_list(toy):
    image = toys.squares((1, 2, "red"), (4, 5, "green"))
    image[:, 100:] = image[:, 100:] * 0.9
    found = toy.detect(image)
    assert found.labels == ["red", "green"]
    assert found.xyxy == pytest.approx(np.array([toys.cell_box(1, 2), toys.cell_box(4, 5)]))
    assert list(found) == [found[0], found[-1]]
    assert (
        found[1:].labels == found[[1]].labels == found[found.confidence < 0.9].labels == ["green"]
    )
    assert len(found[:0]) == len(found[[]]) == len(toy.detect(toys.squares())) == 0
