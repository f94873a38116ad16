"""The default method, on toys whose decisive part is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detexplain as dx
from detexplain.io.images import read_image
from detexplain.perturb.designs import decorrelated_masks
from detexplain.perturb.edits import HideMask
from detexplain.perturb.sampling import latin_hypercube
from detexplain.viz.overlay import drawn_levels
from detexplain.viz.wording import facts
from scripts.check_why_not import confidence_of
from tests import toys

BOX = (40, 30, 160, 130)


def arc(start):
    mask = np.zeros((160, 200), np.uint8)
    return cv2.ellipse(mask, (100, 80), (42, 34), 0, start, start + 150, 1, 16).view(bool)


def painted(*parts):
    """A blotchy photo with each (mask, colour) painted on it."""
    blotches = np.random.default_rng(0).integers(40, 110, (8, 10, 3), np.uint8)
    image = cv2.resize(blotches, (200, 160), interpolation=cv2.INTER_CUBIC)
    for mask, colour in parts:
        image[mask] = colour
    return image


def share_left(image, mask, channel):
    return float((image[mask][:, channel] > 230).mean())


def detector(scores, names=("thing", "other"), box=BOX, calls=None):
    def detect(images):
        if calls is not None:
            calls.append(len(images))
        return [([box], [scores(cv2.resize(image, (200, 160)))]) for image in images]

    return dx.load_model(detect, names=names)


def reads(part):
    return lambda image: (0.9 * share_left(image, part, 0), 0)


@pytest.mark.parametrize("start", [0, 100, 200, 300])
def test_the_hot_area_is_the_curved_part_that_the_model_reads(start):
    part = arc(start)
    image = painted((part, (255, 40, 40)), (arc(start + 180), (40, 255, 40)))
    [one] = dx.explain(detector(reads(part)), image)
    hot = one.saliency > 0.35 * one.saliency.max()
    assert (hot & part).sum() / (hot | part).sum() >= 0.6
    assert (one.method, one.warnings) == ("hsic-parts", ())
    assert one.passes <= 150
    assert one.stability > 0.8


def test_the_sentence_is_what_hiding_the_outlined_parts_does(tmp_path, capsys):
    part = arc(0)
    image, model = painted((part, (255, 40, 40))), detector(reads(part))
    [one] = dx.explain(model, image)
    [after] = model.detect(
        HideMask(one.hidden.parts, "mean").apply(image), threshold=0
    ).confidence.tolist() or [0]
    assert one.sentence.endswith(
        f"of the box, lowers the confidence of “thing” from 0.90 to {after:.2f}."
    )
    assert after < 0.2
    one.save(tmp_path / "one.npz")
    print(dx.load_explanation(tmp_path / "one.npz"))
    assert capsys.readouterr().out == f"{one.sentence}\n"
    titles = [axes.get_title() for axes in one.plot().axes]
    assert titles == [
        "The photo\nthing 0.90",
        "What it depends on",
        f"With the outlined parts hidden\nthing {after:.2f}",
    ]


def test_where_every_part_counts_alike_none_is_outlined():
    whole = np.zeros((160, 200), bool)
    whole[BOX[1] : BOX[3], BOX[0] : BOX[2]] = True
    [one] = dx.explain(
        detector(lambda image: (0.9 * (image[whole] == 250).mean(), 0)), painted((whole, 250))
    )
    assert one.sentence.startswith("No part matters by itself")
    assert one.scene().outlined is None


def test_a_cue_that_touches_the_box_is_not_called_part_of_it():
    stamp = np.zeros((160, 200), bool)
    stamp[130:135, 110:160] = True
    [beside] = dx.explain(detector(reads(stamp)), painted((stamp, (255, 40, 40))))
    assert "outside" in beside.sentence
    assert "box is enough" not in " ".join(facts(beside.scene()))
    [inside] = dx.explain(detector(reads(arc(0))), painted((arc(0), (255, 40, 40))))
    assert "outside" not in inside.sentence
    assert "box is enough" in " ".join(facts(inside.scene()))


def test_parts_that_matter_are_coloured_even_beside_a_far_denser_spot():
    [one] = dx.explain(detector(reads(arc(0))), painted((arc(0), (255, 40, 40))))
    heat = one.scene().heat.copy()
    heat[5:15, 5:15] = 100 * heat.max()
    scene, frame = replace(one.scene(), heat=heat), np.array([0, 0, 200, 160.0])
    assert np.median(drawn_levels(scene, frame, 200)[arc(0)]) > 0.3


def test_noise_is_seldom_drawn_or_outlined():
    rng = np.random.default_rng(0)
    model = detector(lambda image: (rng.uniform(0.5, 0.9), 0))
    scenes = [dx.explain(model, painted(), seed=seed)[0].scene() for seed in range(20)]
    assert sum(scene.outlined is not None for scene in scenes) <= 1
    assert sum(scene.heat.any() for scene in scenes) <= 3


def test_why_not_shows_each_classs_part_and_both_confidences():
    red, green = arc(0), arc(180)

    def scores(image):
        wrong, right = share_left(image, red, 0), share_left(image, green, 1)
        return 0.7 * wrong, 0.2 * right + 0.6 * right * (1 - wrong)

    image = painted((red, (255, 40, 40)), (green, (40, 255, 40)))
    [one] = dx.explain(detector(scores), image, versus="other")
    assert one.saliency[red].mean() > 0 > one.saliency[green].mean()
    assert one.hidden.parts_before == pytest.approx((0.7, 0.2))
    assert one.hidden.parts_after[0] < 0.35 < one.hidden.parts_after[1]
    assert "speak for “thing”. Hiding them takes “thing” from 0.70 to" in one.sentence
    assert "and “other” from 0.20 to" in one.sentence


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (0.8, "It calls this “other” (0.80)."),
        (0.25, "best guess there is “other” (0.25)"),
        (0, "No other class"),
    ],
)
def test_a_missed_box_says_which_class_wins_and_what_holds_it_down(other, said):
    part = arc(0)
    model = detector(lambda image: (0.7 - 0.6 * share_left(image, part, 0), other))
    [one] = dx.explain(model, painted((part, (255, 40, 40))), box=BOX, label="thing")
    assert said in one.sentence
    assert "raises its confidence from 0.10 to 0." in one.sentence


@pytest.mark.parametrize("box", [(50, 50, 53, 54), (0, 0, 2, 160), (190, 150, 200, 160)])
def test_tiny_and_thin_boxes(box):
    part = np.zeros((160, 200), bool)
    part[box[1] : box[3], box[0] : box[2]] = True
    [one] = dx.explain(detector(reads(part), box=box), painted((part, (255, 40, 40))))
    assert toys.inside(toys.peak(one), np.add(box, (-2, -2, 2, 2)))
    assert one.ends.mask[part].mean() > 0.6


def test_a_classifier_on_a_plain_texture():
    image = np.random.default_rng(0).integers(200, 256, (96, 96, 3), np.uint8)

    def classify(images):
        seen = (images[:, 10:35, 60:85] >= 200).mean(axis=(1, 2, 3)) * 0.8 + 0.1
        return np.column_stack([seen, 1 - seen])

    [one] = dx.explain(dx.load_model(classify, names=["a", "b"], size=96), image)
    hot = np.argwhere(one.saliency > 0.5 * one.saliency.max())
    assert toys.inside(hot.mean(axis=0)[::-1], (60, 10, 85, 35))
    assert "of the image" in one.sentence


def test_boxes_that_lie_apart_share_passes_and_keep_their_own_maps():
    boxes, calls = [(10, 10, 50, 50), (140, 100, 190, 150)], []

    def detect(images):
        calls.append(len(images))
        corners = [
            [(x[y0 : y0 + 15, x0 : x0 + 15] == 255).mean() for x0, y0, *_ in boxes] for x in images
        ]
        return [(boxes, 0.9 * np.array(scores)) for scores in corners]

    model = dx.load_model(detect, names=["thing"])
    calls.clear()
    maps = dx.explain(model, np.full((160, 200, 3), 255, np.uint8))
    assert sum(calls) < sum(one.passes for one in maps) - 80
    for one in maps:
        x0, y0, *_ = one.target.xyxy
        assert toys.inside(toys.peak(one), (x0, y0, x0 + 15, y0 + 15))


@given(st.integers(8, 260))
def test_the_budget_is_kept(budget):
    calls, part = [], arc(0)
    model = detector(reads(part), calls=calls)
    calls.clear()
    [one] = dx.explain(model, painted((part, (255, 40, 40))), budget=budget)
    assert sum(calls) - 1 == one.passes <= budget - budget // 4


def test_the_masks_are_less_correlated_than_random_ones():
    def worst(masks):
        return np.abs(np.corrcoef(masks.T) - np.eye(24)).mean()

    rng = np.random.default_rng(0)
    masks = decorrelated_masks(30, 24, 0.7, rng)
    assert set(masks.sum(axis=0)) == {21}
    assert worst(masks) < 0.6 * worst(latin_hypercube(30, 24, rng, 0.7))


def test_a_real_yolo_is_masked_in_a_window_and_confirmed_on_its_whole_input(optional_data, photo):
    pytest.importorskip("ultralytics")
    model = dx.load_model(optional_data("models/ultralytics/yolov8n.pt"), engine="pytorch")
    pixels, shapes = np.asarray(cv2.imread(str(photo(214753)))[..., ::-1]), []
    horse = next(one for one in model.detect(pixels) if one.label == "horse")
    run = model.propose_near
    model.propose_near = lambda batch, near: (
        shapes.extend([batch[0].size] * len(batch)) or run(batch, near)
    )
    [one] = dx.explain(model, pixels, targets=horse)
    assert np.mean(shapes) < 0.5 * max(shapes)
    assert one.hidden.parts_before[0] == pytest.approx(horse.confidence, abs=1e-4)
    for region, is_detected in ((~one.keeps.mask, True), (one.ends.mask, False)):
        edited = HideMask(region, "grey").apply(pixels)
        assert (confidence_of(model, edited, horse) > model.threshold) == is_detected


def test_a_large_darknet_runs_a_window_as_its_cfg_does_at_that_size(data, photo, fastest):
    model, pixels = dx.load_model(data / "models/yolov4-tiny"), read_image(photo(214753))
    assert (model.window_stride, fastest.window_stride) == (32, None)
    window = np.ascontiguousarray(model.prepare(pixels).pixels[None, 96:352, 128:288])
    [ours] = model.propose(window)
    [theirs] = dx.load_model(data / "models/yolov4-tiny", size="160x256").propose(window)
    assert len(ours.xyxy) > 0
    np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=0.01)
    np.testing.assert_allclose(ours.objectness, theirs.objectness, atol=1e-4)
