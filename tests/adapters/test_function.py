from types import SimpleNamespace

import numpy as np
import pytest

import detexplain as dx
from tests import toys
from tests.adapters.contract import check_contract

IMAGE = toys.squares((1, 2, "red"), (5, 4, "green"))


def blobs(image):
    """Boxes and class scores of the red pixels and of the green ones."""
    boxes, scores = [], []
    for channel in (0, 1):
        y, x = np.nonzero((image[..., channel] > 200) & (image[..., 2] < 20))
        if len(x):
            boxes.append([x.min(), y.min(), x.max() + 1, y.max() + 1])
            scores.append(np.eye(2)[channel] * min(len(x) / 1000, 1))
    return np.reshape(boxes, (-1, 4)), np.reshape(scores, (-1, 2))


def top_1(image):
    boxes, scores = blobs(image)
    return boxes.tolist(), scores.max(axis=1).tolist(), scores.argmax(axis=1).tolist()


FORMS = {
    "pairs": lambda images: [blobs(image) for image in images],
    "batches": lambda images: tuple(zip(*map(blobs, images), strict=True)),
    "triples": lambda images: map(top_1, images),
    "dicts": lambda images: [
        dict(zip(("boxes", "scores", "labels"), top_1(x), strict=True)) for x in images
    ],
    "supervision": lambda images: [
        SimpleNamespace(xyxy=b, confidence=s, class_id=c) for b, s, c in map(top_1, images)
    ],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [None, (448, 168)])
def test_each_form_of_result(form, size):
    model = dx.load_model(FORMS[form], names=["red", "green"], size=size)
    found = model.detect(IMAGE)
    assert found.labels == ["red", "green"]
    assert found.xyxy == pytest.approx(
        np.array([toys.cell_box(1, 2), toys.cell_box(5, 4)]), abs=0.5
    )
    assert len(model.detect(toys.squares())) == 0
    check_contract(model, IMAGE)


def test_darknet_keeps_the_contract(toy):
    check_contract(toy, IMAGE)


def test_a_function_that_draws_on_its_images_spoils_nothing():
    def scribbling(images):
        found = [blobs(image) for image in images]
        images[:] = 0
        return found

    a, b = (dx.explain(dx.load_model(f), IMAGE, budget=40)[0] for f in (FORMS["pairs"], scribbling))
    assert np.array_equal(a.heat, b.heat)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: None, "Can't read what the function returned"),
        (lambda images: [], "0 results for 1 images"),
        (
            lambda images: [(np.ones((2, 4)), np.ones((3, 2)))],
            r"boxes \(2, 4\) and scores \(3, 2\)",
        ),
        (lambda images: [([[0, 0, 9, 9]], [[95.0]])], "confidences from"),
        (lambda images: [([[0.2, 0.2, 0.6, 0.6]], [0.9])], "fractions of the image"),
        (lambda images: [([[0, 0, 9, 9]], [0.9], ["cat"])], "class ids"),
        (lambda images: np.ones((1, 5, 6)), r"one array of shape \(1, 5, 6\)"),
    ],
)
def test_other_results_are_refused(function, message):
    with pytest.raises(dx.InputError, match=message):
        dx.load_model(function)


def test_supervision_detections_are_targets(toy):
    sv = pytest.importorskip("supervision")
    boxes = np.array([toys.cell_box(5, 4)], float)
    by_id = sv.Detections(boxes, class_id=np.array([1]))
    by_name = sv.Detections(
        boxes, class_id=np.array([77]), data={"class_name": np.array(["Green"])}
    )
    for targets in (by_id, by_name):
        assert dx.explain(toy, IMAGE, targets=targets, method="box-prior")[0].score > 0.9
    assert dx.explain(toy, IMAGE, targets=sv.Detections.empty()) == []


def test_a_function_that_finds_nothing_in_the_sample_photo():
    def detect(images):
        return [blobs(image) if image.shape == IMAGE.shape else ([], []) for image in images]

    assert dx.load_model(detect, names={1: "green", 0: "red"}).detect(IMAGE).labels == [
        "red",
        "green",
    ]
    with pytest.raises(dx.InputError, match="Give names"):
        dx.load_model(detect)
    with pytest.raises(dx.InputError, match="2 class scores, but has 3 names"):
        dx.load_model(detect, names=list("abc")).detect(IMAGE)


@pytest.mark.parametrize(
    "result",
    [
        ([[0, 0, 9, 9]], [[0.9]], [[5]]),
        {"boxes": [[0, 0, 9, 9]], "scores": [0.9], "class_ids": [5]},
    ],
)
def test_class_ids_are_never_dropped(result):
    assert dx.load_model(lambda images: [result] * len(images)).detect(IMAGE).labels == ["5"]


def test_one_logit_gets_a_sigmoid():
    model = dx.load_model(lambda images: np.full((len(images), 1), -np.log(3)))
    assert model.detect(IMAGE).confidence == pytest.approx([0.25])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda boxes, scores: (boxes, scores * np.nan), "NaN"),
        (lambda boxes, scores: (boxes * np.nan, scores), "NaN"),
        (lambda boxes, scores: (boxes, scores * 90), "confidences from 0 to "),
        (lambda boxes, scores: (boxes / 500, scores), "fractions"),
    ],
)
def test_bad_values_after_loading_are_not_taken_for_nothing_found(spoil, message):
    def detect(images):
        return [spoil(*blobs(x)) if x.shape == IMAGE.shape else ([], []) for x in images]

    with pytest.raises(dx.InputError, match=message):
        dx.load_model(detect, names=["red", "green"]).detect(IMAGE)


def test_a_batch_size_is_honoured_though_the_sample_photo_shows_nothing():
    sizes = []

    def detect(images):
        sizes.append(len(images))
        return [top_1(x if x.shape == IMAGE.shape else x * 0) for x in images]

    model = dx.load_model(detect, names=["red", "green"], batch_size=16)
    dx.explain(model, IMAGE, method="hsic", budget=64)
    assert sizes.count(16) >= 4
