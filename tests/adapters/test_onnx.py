import zipfile

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

import detexplain as dx
from detexplain.adapters.onnx_session import OnnxSession
from detexplain.core.errors import Notice
from detexplain.io.images import read_image
from tests.adapters.contract import check_contract
from tests.adapters.exports import SIDE, Export, constant_model

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def horses(photo):
    return read_image(photo(214753))


@pytest.fixture
def export(fastest, tmp_path):
    def save(layout, names=fastest.labels, **options):
        path = tmp_path / f"{layout}.onnx"
        return Export(fastest, layout, **options).save(path, names=repr(dict(enumerate(names))))

    return save


@pytest.mark.parametrize(
    ("head", "layout", "inferred"),
    [
        *(
            (name, name, True)
            for name in (
                "yolov5",
                "yolov8",
                "end2end",
                "yolov7-nms",
                "rtdetr",
                "rtdetr-top1",
                "detr",
            )
        ),
        ("nms", "end2end", True),
        *((name, name, False) for name in ("yolox-decoded", "deformable-detr", "rtdetr-logits")),
    ],
)
def test_each_layout_carries_real_detections(fastest, horses, export, head, layout, inferred):
    path = export(head)
    if not inferred:
        with pytest.raises(dx.InputError, match=f"could be .*{layout}.*--layout"):
            dx.load_model(path)
    model = dx.load_model(path, layout=None if inferred else layout)
    assert f"layout {layout}," in str(model)
    assert model.labels == fastest.labels

    # At the model's own size every preparation is the same, so the numbers must be too.
    square = cv2.resize(horses, (SIDE, SIDE))
    ours, theirs = model.detect(square, nms_iou=0.45), fastest.detect(square)
    assert ours.labels == theirs.labels
    np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=0.05)
    np.testing.assert_allclose(
        ours.confidence, theirs.confidence, atol=0.02 if head == "detr" else 1e-3
    )
    check_contract(model, horses, fastest.detect(horses)[0])


def test_the_real_yolox_nano_needs_no_option(data, coco_ap, tiny, horses):
    with pytest.warns(Notice, match="COCO's 80 are assumed"):
        model = dx.load_model(data / "models" / "yolox-nano" / "yolox_nano.onnx")
    assert "layout yolox, top-left to 416x416, BGR, float32, batch 1" in str(model)
    assert coco_ap(model)["ap50"] == pytest.approx(0.461, abs=0.01)
    check_contract(model, horses, tiny.detect(horses)[0])


def test_without_objectness_an_empty_proposal_scores_low(export, horses):
    model = dx.load_model(export("yolov8"))
    [one] = dx.explain(model, horses * 0, targets=model.detect(horses)[0], method="box-prior")
    assert one.score < 0.05


@pytest.mark.parametrize(
    ("head", "options", "batch"),
    [
        ("yolov8", {"batch": 4, "half": True}, 4),
        ("end2end", {"batch": 3}, 3),
        ("nms", {"batch": 3}, 1),
    ],
)
def test_fixed_batches_half_precision_and_nms_that_forgets_later_images(
    export, horses, head, options, batch
):
    single, batched = dx.load_model(export(head)), dx.load_model(export(head, **options))
    assert batched.batch_size == batch
    a, b = (
        dx.explain(m, horses, top=1, method="hsic", grid=2, budget=7)[0] for m in (single, batched)
    )
    assert np.count_nonzero(a.scores) > 1
    np.testing.assert_allclose(a.scores, b.scores, atol=0.01)


def test_top_1_outputs_are_recorded_as_one_hot_and_refuse_versus(export, horses):
    model = dx.load_model(export("end2end"))
    assert dx.explain(model, horses, top=1, budget=20)[0].class_term == "one-hot"
    with pytest.raises(dx.InputError, match="only each box's best class"):
        dx.explain(model, horses, versus="cow")
    with pytest.raises(dx.InputError, match=r"class \d+, but it has 2 names"):
        dx.load_model(export("nms", names=["a", "b"])).detect(horses)


def test_stale_or_hostile_names_are_not_trusted(fastest, export, tmp_path):
    with pytest.warns(Notice) as notices:
        assert dx.load_model(export("yolov8", names=["a", "b"])).labels[0] == "person"
    assert "stores 2 names for 80 classes" in str(notices[0].message)
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert (
        dx.load_model(Export(fastest, "end2end").save(tmp_path / "a.onnx", names=code)).labels[7]
        == "7"
    )
    assert not (tmp_path / "ran").exists()


CARD = """\
weights = "custom.onnx"
names = "coco"

[output]
boxes = "where"
box_format = "yxyx"
box_units = "fractions"
score = "how_sure"
label = "what"
first_label = 1
"""


def test_a_card_describes_any_other_layout(fastest, export, horses):
    path = export("custom")
    with pytest.raises(dx.InputError, match=r"where \(1, 1500, 4\).*describe it in a card"):
        dx.load_model(path)
    card = path.with_name("mine.toml")
    card.write_text(CARD)
    model = dx.load_model(card)
    np.testing.assert_allclose(model.detect(horses).xyxy, fastest.detect(horses).xyxy, atol=0.05)
    check_contract(model, horses)
    for old, new, message in [
        ("box_units", "box_unit", "unknown key 'box_unit'. Did you mean 'box_units'"),
        ('"how_sure"', '"sure"', "has no 'sure', only"),
        ('"how_sure"', '"what"', "confidences from"),
        ('label = "what"', "", "give classes, or else"),
        ("[output]", "[input]\nresize = 'pad'\n[output]", "resize = 'pad'"),
    ]:
        card.write_text(CARD.replace(old, new))
        with pytest.raises(dx.InputError, match=message):
            dx.load_model(card)


def six_columns(boxes, last, rows=300):
    return np.column_stack([boxes[:rows], RNG.random(rows), last[:rows]])[None]


CENTRES, IDS = RNG.uniform(0.1, 0.9, (300, 4)), RNG.integers(0, 5, 300)
CORNERS = np.sort(CENTRES)


@pytest.mark.parametrize(
    ("values", "layout"),
    [
        (six_columns(64 * CENTRES, RNG.random(300), 252), "yolov5"),
        (six_columns(8 * CENTRES - 4, RNG.random(300), 84), "yolox"),
        (six_columns(64 * CORNERS, IDS), "end2end"),
        (six_columns(CENTRES, IDS), "rtdetr-top1"),
        (six_columns(CENTRES, RNG.random(300)), "rtdetr"),
        (six_columns(CORNERS, IDS), None),
        (six_columns(64 * CORNERS, IDS)[..., [0, 1, 2, 3, 5, 4]], None),
    ],
)
def test_six_columns_are_told_apart_or_asked_about(tmp_path, values, layout):
    path = constant_model(tmp_path / "a.onnx", values)
    if layout:
        assert f"layout {layout}," in str(dx.load_model(path))
    else:
        with pytest.raises(dx.InputError, match="--layout"):
            dx.load_model(path)


def test_a_classifier_gets_a_softmax_only_if_it_needs_one(tmp_path, horses):
    for scores in (np.log([[0.1, 0.7, 0.2]]), [[0.1, 0.7, 0.2]]):
        with pytest.warns(Notice, match="ImageNet's mean"):
            model = dx.load_model(constant_model(tmp_path / "a.onnx", scores), names=list("abc"))
        found = model.detect(horses)
        assert (found.labels, found.confidence) == (list("bca"), pytest.approx([0.7, 0.2, 0.1]))
        [one] = dx.explain(model, horses, method="box-prior")
        assert one.score == pytest.approx(0.7)


def test_bad_files_and_options(tmp_path):
    path = tmp_path / "a.onnx"
    for shape, options, message in [
        ((1, 3, "h", "w"), {}, "Give --size"),
        ((1, 3, 64, 64), {"size": 32}, "takes only 64x64"),
        ((1, 3, 64, 64), {"layout": "yolov88"}, "Did you mean 'yolov8'"),
        ((1, 3, 64, 64), {"engine": "tensorflow"}, "can't run on tensorflow"),
        ((1, 3, 64, 64), {"cfg": "a.cfg"}, "no use for cfg"),
        ((1, 128), {}, "not a batch of RGB images"),
    ]:
        with pytest.raises(dx.InputError, match=message):
            dx.load_model(constant_model(path, [[1, 2]], shape), **options)
    path.write_text("<html>")
    with pytest.raises(dx.InputError, match=r"a\.onnx \(6 bytes\) as ONNX"):
        dx.load_model(path)
    with pytest.raises(dx.InputError, match="not a checkpoint"):
        dx.load_model(path.rename(tmp_path / "a.pt"))


def test_the_gpu_provider_is_asked_for_when_installed(toy_weights, monkeypatch):
    with pytest.raises(dx.InputError, match=r"pip install .onnxruntime-gpu"):
        dx.load_model(toy_weights, engine="onnxruntime", device="cuda")
    asked, real = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: asked.append("libraries"))
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda g, o, p: asked.append(p) or real(g, o, p[-1:])
    )
    assert not dx.load_model(toy_weights, engine="onnxruntime").on_gpu  # it fell back
    assert asked == ["libraries", providers]
    with pytest.raises(dx.InputError, match="can't start on cuda:1"):
        dx.load_model(toy_weights, engine="onnxruntime", device="cuda:1").detect(
            np.zeros((9, 9, 3), np.uint8)
        )
    assert asked[-1][0] == ("CUDAExecutionProvider", {"device_id": 1})


def test_onnx_batches_shrink_when_memory_runs_out(export, horses, monkeypatch):
    model, run = dx.load_model(export("yolov8", batch="batch"), batch_size=8), OnnxSession.run
    options = {"top": 1, "method": "hsic", "grid": 2, "budget": 9}
    [expected] = dx.explain(model, horses, **options)

    def limited(session, images):
        if len(images) > 2:
            raise RuntimeError("BFCArena: Failed to allocate memory for requested buffer")
        return run(session, images=images)

    monkeypatch.setattr(OnnxSession, "run", limited)
    with pytest.warns(Notice, match="batches are now [42]"):
        np.testing.assert_allclose(
            dx.explain(model, horses, **options)[0].scores, expected.scores, atol=1e-5
        )


def test_a_decoding_function_reads_any_other_head(tmp_path):
    head = np.zeros((1, 6, 2, 2))
    head[0, :, 1, 0] = 0.9, 0.5, 0.5, 0.25, 0.5, 1  # objectness, offsets, sizes and one class
    path = constant_model(tmp_path / "a.onnx", head)
    with pytest.raises(dx.InputError, match="decode="):
        dx.load_model(path)

    def decode(outputs, size):
        [(objectness, x, y, width, height, score)] = outputs.values()
        rows, columns = np.indices(x.shape)
        centres, half = np.dstack([x + columns, y + rows]) / 2, np.dstack([width, height]) / 2
        boxes = np.dstack([centres - half, centres + half]) * np.tile(size, 2)
        return boxes.reshape(-1, 4), (objectness * score).reshape(-1, 1)

    [found] = dx.load_model(path, decode=decode, names=["thing"]).detect(
        np.zeros((100, 200, 3), np.uint8)
    )
    assert (*found.xyxy, found.confidence) == pytest.approx((25, 50, 75, 100, 0.9))


def test_weights_behind_links_and_a_raw_yolo26_head(export, horses, tmp_path):
    path = export("yolov8")
    expected = dx.load_model(path).detect(horses)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    (tmp_path / "weights").rename(tmp_path / "blob")
    (tmp_path / "weights").symlink_to("blob")
    np.testing.assert_array_equal(
        dx.load_model(path, layout="yolo26").detect(horses).xyxy, expected.xyxy
    )


def test_a_grey_model_gets_opencvs_grey(tmp_path, horses):
    model = dx.load_model(
        constant_model(tmp_path / "a.onnx", [[0.2, 0.8]], (1, 1, 64, 64)), layout="classifier-0-255"
    )
    pixels = model.prepare(horses).pixels
    assert (
        np.abs(model.tensor(pixels[None])[0, 0] - cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)).max()
        <= 1
    )


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        (b"cmodels.yolo\nModel", r"export\.py --weights"),
        (b"ccollections\nOrderedDict", "Build the module"),
    ],
)
def test_other_checkpoints_get_advice_that_fits_them(tmp_path, names, advice):
    with zipfile.ZipFile(tmp_path / "best.pt", "w") as archive:
        archive.writestr("best/data.pkl", names)
    with pytest.raises(dx.InputError, match=advice):
        dx.load_model(tmp_path / "best.pt")
