import csv
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import detexplain as dx
from tests.studies.diagnose import blobs


def keywords(flags):
    values = (float(v) if "." in v else int(v) if v.isdecimal() else v for v in flags[1::2])
    return dict(zip((flag[2:].replace("-", "_") for flag in flags[::2]), values, strict=True))


@pytest.mark.parametrize(
    ("kind", "faults"),
    [("channels", {"bgr": True}), ("size", {"least": 9, "size": 96}), ("nms", {"twice": True})],
)
def test_a_fault_gets_its_advice_and_the_flags_reproduce_the_gain(tmp_path, kind, faults):
    inputs = blobs.write_dataset(tmp_path, blobs.mixed_scenes(18))
    if kind == "nms":  # the extra boxes must outrank some right ones, to cost any AP
        faults, inner = {}, blobs.detector(twice=True, nms_iou=1)

        def detect(images):
            found = [(inner.detect(x), 0.5 if (x[20:80, 25, 0] > 200).any() else 1) for x in images]
            return [
                (one.xyxy, one.class_vectors * one.confidence[:, None] * scale)
                for one, scale in found
            ]

    def model(**options):
        return (
            dx.load_model(detect, names=blobs.NAMES, **options)
            if kind == "nms"
            else blobs.detector(**faults | options)
        )

    kinds = ["size", "channels", "nms", "threshold"]
    before = dx.diagnose(model(), **inputs, explain=0, trials=kinds).summary
    advice = before["advice"][0]
    assert advice["kind"] == kind
    assert advice["low"] > 0
    assert " ".join(advice["flags"]) in advice["text"]
    after = dx.diagnose(
        model(**keywords(advice["flags"])), **inputs | {"out": tmp_path / "after"}, explain=0
    )

    def figure(summary):
        precision, recall = summary["precision"], summary["recall"]
        f1 = 2 * precision * recall / (precision + recall or 1)
        return {"AP50": summary["ap50"], "F1": f1}[advice["metric"]]

    assert figure(after.summary) - figure(before) == pytest.approx(advice["gain"])


def test_a_sound_model_gets_no_advice_and_hears_what_was_skipped(tmp_path):
    run = dx.diagnose(blobs.detector(), **blobs.write_dataset(tmp_path, blobs.mixed_scenes(8)))
    assert (run.summary["advice"], run.summary["training"], run.summary["recall"]) == ([], [], 1)
    assert {one["kind"] for one in run.summary["trials"] if one["skipped"]} == {"size", "resize"}


def test_too_little_data_gives_no_advice_and_says_so(tmp_path):
    run = dx.diagnose(
        blobs.detector(bgr=True),
        **blobs.write_dataset(tmp_path, blobs.mixed_scenes(3)),
        explain=0,
        trials="channels",
    )
    assert (run.summary["trials"][0]["gain"], run.summary["advice"]) == (1, [])
    assert "too little data" in run.summary["headline"]


def test_a_slice_that_only_goes_with_size_is_not_blamed(tmp_path):
    """Most tall objects here are small, and only size decides what is found."""
    tall, square, large = (130, 20, 136, 40), (160, 100, 171, 111), (20, 20, 80, 80)
    scenes = [
        [
            (tall, "blue"),
            (square, "blue"),
            (large, "red"),
            ((90, 10, 120, 130) if n % 4 == 0 else (85, 85, 145, 145), "red"),
        ]
        for n in range(24)
    ]
    summary = dx.diagnose(
        blobs.detector(least=20), **blobs.write_dataset(tmp_path, scenes), explain=0
    ).summary
    slices = {one["name"]: one for one in summary["slices"]}
    assert (slices["tall"]["recall"], summary["recall"]) == (0.2, 0.5)
    assert (slices["tall"]["verdict"], slices["small"]["verdict"]) == (
        "no clear difference",
        "worse",
    )
    assert "above all small objects" in summary["headline"]
    assert {status: n for status, n in summary["misses"].items() if n} == {"never proposed": 48}


def test_spoiled_labels_lead_the_review(tmp_path):
    scenes, labels = blobs.mixed_scenes(5), blobs.mixed_scenes(5)
    del labels[0][0]
    labels[1][0] = (labels[1][0][0], "blue")
    labels[2][0] = ((40, 35, 100, 95), "red")
    run = dx.diagnose(blobs.detector(), **blobs.write_dataset(tmp_path, scenes, labels), explain=0)
    expected = {(0, "missing"), (1, "wrong class"), (2, "badly drawn")}
    assert {(one["image"], one["kind"]) for one in run.summary["label_review"]} == expected
    with (run.path / "label_review.csv").open() as file:
        assert {(int(row["image"]), row["kind"]) for row in csv.DictReader(file)} == expected


def test_a_crowded_image_loses_no_box_unless_the_user_caps_it(tmp_path):
    objects = [((x, y, x + 6, y + 6), "red") for x in range(0, 200, 10) for y in range(0, 150, 10)]
    Image.fromarray(blobs.scene(*objects)).save(tmp_path / "a.png")
    inputs = {"images": tmp_path / "a.png", "truth": objects, "explain": 0}
    model = blobs.detector()
    whole = dx.diagnose(model, **inputs, out=tmp_path / "a").summary
    assert (whole["recall"], whole["ap50"], len(model.detect(tmp_path / "a.png"))) == (
        1,
        pytest.approx(1),
        300,
    )
    assert (
        dx.diagnose(model, **inputs, out=tmp_path / "b", max_detections=120).summary["misses"][
            "suppressed"
        ]
        == 180
    )
    with pytest.raises(dx.InputError, match="max_detections is None here and 120"):
        dx.diagnose(model, **inputs, out=tmp_path / "b")


def test_tiles_find_small_objects_once_and_can_be_explained():
    objects = [
        ((20, 20, 32, 32), "blue"),
        ((94, 68, 106, 80), "blue"),
        ((110, 90, 180, 140), "red"),
    ]
    image = blobs.scene(*objects)
    assert blobs.detector(least=8, size=100).detect(image).labels == ["red"]
    model = blobs.detector(least=8, size=100, tiles=2)
    np.testing.assert_allclose(
        sorted(model.detect(image).xyxy.tolist()), [box for box, _ in objects], atol=2
    )
    [one] = dx.explain(model, image, targets=objects[:1], method="hsic-focus", budget=60)
    assert one.saliency[20:32, 20:32].mean() > 5 * one.saliency.mean()


def test_darknet_takes_other_channels_and_a_letterbox(toy_weights, cli, tmp_path):
    image = np.zeros((56, 112, 3), np.uint8)
    image[4:20, 16:32, 2] = 255  # blue, and on a cell of the grid once it is letterboxed
    Image.fromarray(image).save(tmp_path / "a.png")
    flags = ["--channels=bgr", "--resize=letterbox", "--nms-iou=0.7", "--json"]
    _, output, error = cli("detect", tmp_path / "a.png", "--model", toy_weights, *flags)
    assert json.loads(output)[0]["xyxy"] == [16, 4, 32, 20]
    assert "letterbox to 112x112, BGR" in error
    assert "NMS at 0.7" in error


def test_real_per_class_figures_equal_pycocotools(fastest, data, annotations, tmp_path):
    run = dx.diagnose(
        fastest,
        images=data / "coco/val2017",
        annotations=annotations,
        out=tmp_path,
        explain=0,
        workers=1,
    )
    # The model learnt from labels that were drawn by this rule, though it merges people in crowds.
    assert "boxing-rule" not in [finding["kind"] for finding in run.summary["findings"]]
    truth = COCO(annotations)
    categories = sorted(truth.getCatIds())
    rows = [
        [record.image, x0, y0, x1 - x0, y1 - y0, score, categories[int(index)]]
        for record in run.folder.records()
        for x0, y0, x1, y1, score, index in record.detections.to_rows()
    ]
    evaluation = COCOeval(truth, truth.loadRes(np.array(rows)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    for row in run.summary["per_class"]:
        index = fastest.labels.index(row["label"])
        precision = evaluation.eval["precision"][:, :, index, 0, -1]
        assert (row["ap"], row["ap50"]) == pytest.approx((precision.mean(), precision[0].mean()))
        images = [
            e
            for e in evaluation.evalImgs
            if e and e["category_id"] == categories[index] and e["aRng"] == [0, 1e10]
        ]
        shown = [
            (m > 0)
            for e in images
            for m, s, ignored in zip(
                e["dtMatches"][0], e["dtScores"], e["dtIgnore"][0], strict=True
            )
            if s > 0.3 and not ignored
        ]
        assert (row["detections"], row["found"]) == (len(shown), sum(shown))
    assert "above all small objects" in run.summary["headline"]
