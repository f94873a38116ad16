"""What an explanation says of a box's surroundings, and where its heat lies."""

import numpy as np
import pytest

import detexplain as dx
from detexplain.core.boxes import iou
from detexplain.viz.wording import facts, sentence, title
from scripts import check_cues
from tests import toys

BOX, STAMP, TAG = (40, 30, 110, 100), (112, 140, 150, 152), (4, 4, 24, 18)


def scene(*marks):
    image = np.full((160, 160, 3), (40, 60, 40), np.uint8)
    image[30:100, 40:110] = 220, 30, 30
    for (x0, y0, x1, y1), colour in zip(marks, [(0, 0, 255), (0, 255, 255)], strict=False):
        image[y0:y1, x0:x1] = colour
    return image


def moth_detector(share_of_class):
    """It boxes the red pixels wherever they are, and names them by a function of the image."""

    def detect(images):
        for image in images:
            rows, columns = np.nonzero((image[..., 0] > 200) & (image[..., 1] < 50))
            box = (
                (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else BOX
            )
            seen, share = 0.9 * min(len(rows) / 3000, 1), share_of_class(image)
            yield [box], [[seen * share, seen * (1 - share)]]

    return dx.load_model(lambda images: list(detect(images)), names=["armyworm", "borer"])


def amount(image, colour, pixels):
    return min((np.abs(image - np.array(colour)).max(axis=2) < 40).sum() / pixels, 1)


def stamped(image):
    return amount(image, (0, 0, 255), 38 * 12)


def test_a_stamp_that_decides_the_class_is_named_first_and_stored(tmp_path):
    dx.explain(moth_detector(stamped), scene(STAMP), top=1)[0].save(tmp_path / "a.npz")
    explanation = dx.load_explanation(tmp_path / "a.npz")
    [cue] = explanation.cues
    assert cue.mask[140:152, 112:150].mean() > 0.9
    assert not cue.mask[30:100, 40:110].any()
    assert (cue.area < 0.06, cue.becomes, explanation.alone) == (True, "borer", 0)
    assert toys.inside(toys.peak(explanation), cue.xyxy)
    assert sentence(explanation.scene()).startswith("“armyworm” depends on a cue outside its box")
    assert facts(explanation.scene())[0].endswith("it becomes “borer”.")
    assert explanation.passes <= 250


def test_a_stamp_that_is_not_used_is_no_cue_and_gets_no_heat():
    [explanation] = dx.explain(moth_detector(lambda image: 1), scene(STAMP), top=1)
    assert (explanation.cues, explanation.alone) == ([], pytest.approx(0.9))
    assert explanation.saliency[130:].sum() < 0.001 * explanation.saliency.sum()
    assert facts(explanation.scene())[1].startswith("Its box is enough")


def test_each_of_two_cues_that_ends_it_is_given():
    model = moth_detector(lambda image: stamped(image) * amount(image, (0, 255, 255), 280))
    [explanation] = dx.explain(model, scene(STAMP, TAG), top=1, budget=400)
    found = np.array([cue.xyxy for cue in explanation.cues])
    assert (iou(np.array([STAMP, TAG]), found).max(axis=1) > 0.2).all()


def test_a_scene_that_matters_as_a_whole_gives_no_cue():
    model = moth_detector(lambda image: amount(image, (40, 60, 40), 14_000) ** 4)
    [explanation] = dx.explain(model, scene(), top=1, fill="grey")
    assert explanation.cues == []
    assert explanation.sentence.endswith(
        "“armyworm” needs its surroundings: with them hidden, it becomes “borer”. No small cue "
        "among them was confirmed."
    )


def test_what_only_one_fill_ends_is_no_cue():
    def unless_flat(image):
        """Grey and black confuse it in that corner, and blur doesn't."""
        return float(np.ptp(image[140:150, 120:140], axis=2).min() > 0)

    [explanation] = dx.explain(moth_detector(unless_flat), scene(), top=1)
    assert (explanation.alone, explanation.cues) == (0, [])


def test_other_methods_test_neither():
    [explanation] = dx.explain(moth_detector(stamped), scene(STAMP), method="hsic", budget=20)
    assert (explanation.alone, explanation.cues) == (None, [])


@pytest.mark.parametrize(
    ("side", "box", "corner"),
    [
        (160, (20, 20, 120, 120), (60, 60)),
        (320, (40, 40, 280, 280), (100, 190)),
        (416, (100, 100, 200, 200), (300, 300)),
        (256, (100, 100, 200, 200), (20, 170)),
    ],
)
def test_the_heat_lies_on_the_one_patch_that_a_toy_reads(side, box, corner):
    x, y = corner
    model = toys.Scripted(lambda pixels: pixels[y : y + 16, x : x + 16].mean(), box)
    assert toys.inside(
        toys.peak(dx.explain(model, toys.white(side))[0]), (x - 24, y - 24, x + 40, y + 40)
    )
    model.passes = 0
    [explanation] = dx.explain(model, toys.white(side), method="hsic-search")
    heat = explanation.saliency
    assert heat[y - 16 : y + 32, x - 16 : x + 32].sum() >= 0.9 * heat.sum()
    assert explanation.passes == model.passes - 1 <= 250


@pytest.mark.parametrize("method", ["hsic-search", "hsic-focus"])
def test_a_box_that_is_not_detected_says_so_first_and_claims_nothing(method):
    model = moth_detector(lambda image: 0.99)
    [explanation] = dx.explain(model, scene(), box=BOX, label="borer", method=method)
    assert title(explanation.scene()) == "borer (not detected)"
    assert facts(explanation.scene()) == [
        "The model does not detect “borer” here: its confidence is 0.01, and the threshold is 0.3. "
        "It calls this “armyworm” (0.89).",
        "No part of the image was found to speak for “borer”.",
    ]


def test_versus_names_both_classes_and_colours_nothing_by_chance():
    [real] = dx.explain(moth_detector(stamped), scene(STAMP), top=1, versus="borer")
    assert "“borer”" in sentence(real.scene())
    assert real.scene().heat[140:152, 130:150].min() > 0
    coloured = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        model = dx.load_model(
            lambda images, rng=rng: [([BOX], [rng.uniform(0.4, 1, 2)]) for _ in images],
            names=["a", "b"],
        )
        [noise] = dx.explain(model, scene(), box=BOX, label="a", versus="b", budget=64, seed=seed)
        coloured += noise.scene().heat.any()
    assert coloured <= 3


@pytest.mark.parametrize(("name", "covered"), [("stamp", 3), ("clean", 0)])
def test_the_stamp_is_a_cue_of_the_real_network_that_uses_it(planted_moths, name, covered):
    model = dx.load_model(planted_moths(name) / "model.toml")
    boxes = check_cues.cued_boxes(model, planted_moths("stamp"), "armyworm moth")
    rows = [
        check_cues.measured(dx.explain(model, path, targets=target)[0], cue)
        for _, (path, target, cue) in zip(range(3), boxes, strict=False)
    ]
    assert sum(row["covered"] >= 0.5 for row in rows) == covered
