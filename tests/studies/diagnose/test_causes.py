import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from tests.studies.diagnose import blobs

BOX = (60, 50, 100, 100)


@pytest.fixture
def case(tmp_path):
    def run(model, image, truth, **options):
        Image.fromarray(image).save(tmp_path / "a.png")
        found = dx.diagnose(
            model,
            images=tmp_path / "a.png",
            truth=truth,
            out=tmp_path / "run",
            explain=1,
            trials="none",
            **options,
        )
        [one] = found.cases
        assert one["passes"] <= 200
        for path in one["pictures"].values():
            assert Image.open(found.path / path).size in ((200, 150), (150, 200))
        return one

    return run


@pytest.mark.parametrize(
    ("cause", "faults", "box", "gain"),
    [
        ("small", {"least": 20}, (60, 50, 70, 62), 1),
        ("large", {"most": 70}, (40, 20, 140, 130), 1),
        ("light", {}, BOX, 0.1),
        ("turned", {"upright": True}, (40, 50, 140, 80), 1),
    ],
)
def test_a_planted_fault_is_named_with_its_evidence(case, cause, faults, box, gain):
    image = (gain * blobs.scene((box, "red"))).astype(np.uint8)
    found = case(blobs.detector(**faults), image, [(box, "red")])
    control, *trials = found["evidence"]
    [proof] = [trial for trial in trials if trial["confirmed"]]
    assert (found["cause"], found["also"], found["after"]["label"]) == (cause, [], "red")
    assert (control["fixed"], proof["fixed"], proof["views"]) == (0, 8, 8)
    assert "8 of 8 slightly shifted copies, against 0 of 8" in found["outcome"]


@pytest.mark.parametrize(
    "sticker", [(146, 108, 156, 118), (2, 2, 12, 12), (101, 60, 111, 70), (75, 70, 85, 80)]
)
def test_a_sticker_that_flips_the_class_is_found_in_a_small_region(case, sticker):
    image = blobs.scene((BOX, "red"), (sticker, "sticker"))
    found = case(blobs.detector(), image, [(BOX, "red"), (sticker, "blue")], types=["class"])
    region = found["region"]
    assert (found["cause"], region["area"] <= 0.03) == ("region", True)
    centre = np.reshape(sticker, (2, 2)).mean(axis=0)
    assert (region["xyxy"][:2] < centre).all()
    assert (region["xyxy"][2:] > centre).all()
    assert region["object"] == "blue"


def test_an_extra_box_that_stricter_nms_removes(case):
    found = case(blobs.detector(twice=True), blobs.scene((BOX, "red")), [(BOX, "red")])
    assert (found["cause"], found["remedy"]["nms_iou"]) == ("nms", 0.2)


def test_a_false_alarm_that_survives_everything_gets_no_cause(case):
    found = case(
        blobs.detector(), blobs.scene((BOX, "red")), [((0, 0, 9, 9), "blue")], types=["background"]
    )
    assert found["cause"] == "unknown"
    assert "no label" in found["outcome"]


def test_an_error_that_any_shift_undoes_is_borderline(case):
    image = blobs.scene((BOX, "red"))
    inner = blobs.detector()

    def detect(images):
        found = [inner.detect(x)[: int(not np.array_equal(x, image))] for x in images]
        return [(one.xyxy, one.class_vectors * one.confidence[:, None]) for one in found]

    assert (
        case(dx.load_model(detect, names=blobs.NAMES), image, [(BOX, "red")])["cause"]
        == "borderline"
    )


def test_a_coin_flip_is_seldom_given_a_cause(tmp_path):
    """No edit matters here, so every confirmed cause is a false one."""
    rng, inner = np.random.default_rng(0), blobs.detector()

    def detect(images):
        found = [inner.detect(x)[: int(rng.random() < 0.3)] for x in images]
        return [(one.xyxy, one.class_vectors * one.confidence[:, None]) for one in found]

    inputs = blobs.write_dataset(tmp_path, [[(BOX, "red")]] * 40)
    run = dx.diagnose(
        dx.load_model(detect, names=blobs.NAMES), **inputs, budget=8, explain=40, trials="none"
    )
    assert len(run.cases) > 20
    assert np.mean([bool(one["remedy"]) for one in run.cases]) <= 0.05
    assert {row["sample"] for row in run.summary["causes"]} == {len(run.cases)}


def test_a_box_just_over_the_threshold_is_borderline(case):
    inner = blobs.detector(upright=True)

    def detect(images):  # it names the box right only once it is turned
        return [
            ([BOX], [[0, 0.304]])
            if x.shape[1] > x.shape[0]
            else (inner.detect(x).xyxy, [[0.9, 0]] * len(inner.detect(x)))
            for x in images
        ]

    found = case(
        dx.load_model(detect, names=blobs.NAMES), blobs.scene((BOX, "red")), [(BOX, "red")]
    )
    assert (found["cause"], found["remedy"]) == ("borderline", None)
    assert "within 0.02 of the threshold" in found["outcome"]


def test_a_zoom_is_not_called_small_for_a_large_object(case):
    box = (60, 40, 130, 110)
    assert (
        case(blobs.detector(least=90), blobs.scene((box, "red")), [(box, "red")])["cause"]
        == "scale"
    )


def test_a_blur_that_draws_the_box_is_no_cause(case):
    """This model boxes whatever is sharp, so blurring around any box makes it find that box."""

    def detect(images):
        sharp = (np.abs(np.diff(x[..., 0].astype(int), axis=1)) > 40 for x in images)
        corners = (
            np.quantile(np.argwhere(s)[:, ::-1], [0.05, 0.95], axis=0) if s.any() else np.eye(2)
            for s in sharp
        )
        return [([box.ravel()], [[0.9, 0]]) for box in corners]

    noise = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
    found = case(
        dx.load_model(detect, names=blobs.NAMES),
        noise,
        [(BOX, "red")],
        types=["missed", "localization"],
    )
    assert any(test["cause"] == "context" and test["fixed"] for test in found["evidence"])
    assert found["cause"] != "context"
