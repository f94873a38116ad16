import shutil
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detexplain as dx
from detexplain.core.errors import Notice
from scripts.benchmarks.random_weights import write_random_weights
from tests import toys

IMAGE = toys.squares((1, 2, "green"))
CFG = toys.SQUARE_CFG


@pytest.fixture
def weights(toy_weights, tmp_path):
    return shutil.copytree(toy_weights.parent, tmp_path / "model") / toy_weights.name


@pytest.mark.parametrize(
    "content",
    [
        CFG.replace("\n", "\r\n").encode("utf-8-sig"),
        CFG.replace("\n", "\r").encode("utf-16"),
        CFG.upper().encode(),
        CFG.replace("=", " =\t").replace(",", " , ").replace("\n", "  # note\n ; note\n").encode(),
        CFG.replace(
            "[net]", "[net]\nbatch=64\nlearning_rate=.001\nsteps=4,5\npolicy=steps"
        ).encode(),
    ],
)
def test_a_cfg_saved_another_way_is_the_same_model(toy, weights, content):
    weights.with_suffix(".cfg").write_bytes(content)
    model = dx.load_model(weights)
    assert model.checksum == toy.checksum
    assert list(model.detect(IMAGE)) == list(toy.detect(IMAGE))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[yolo]", "[lstm]", r"line 12: unknown layer \[lstm\]"),
        ("linear", "gelu", "line 10: unknown activation 'gelu'"),
        ("classes=2", "classes=3", "needs filters=8 in the layer before, which has 7"),
        ("filters=7", "filters=seven", "line 7: filters=seven"),
        ("stride=16", "stride=0", "line 9: stride=0"),
        ("stride=16", "stride=16\nantialiasing=1", "line 10: the option antialiasing"),
        ("mask=0", "mask=1", "line 13: mask must pick"),
        ("[yolo]", "[route]\nlayers=-5\n[yolo]", "line 13: layers=-5 must point to earlier"),
        ("[net]", "<html>", "line 1: expected"),
        ("width=112\n", "", "needs a line width="),
        (CFG[CFG.index("[yolo]") :], "", r"no \[yolo\] layer"),
    ],
)
def test_a_bad_cfg_is_refused_with_its_line(weights, old, new, message):
    weights.with_suffix(".cfg").write_text(CFG.replace(old, new))
    with pytest.raises(dx.InputError, match=f"squares.cfg.*{message}"):
        dx.load_model(weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda whole: whole[:-4], r"holds 21,548 bytes, but squares.cfg needs 21,552.*again"),
        (lambda whole: whole + bytes(4), r"holds 21,556 bytes, but squares.cfg needs 21,552"),
        (lambda whole: b"", "holds 0 bytes"),
        (lambda whole: b"\n<!DOCTYPE html>", "holds 16 bytes.*21,552.*HTML page"),
        (
            lambda whole: b"version https://git-lfs.github.com/spec/v1",
            "holds 42 bytes.*git lfs pull",
        ),
        (lambda whole: whole[:-4] + struct.pack("<f", float("nan")), "gives NaN"),
    ],
)
def test_bad_weights_are_refused_with_both_sizes(weights, change, message):
    weights.write_bytes(change(weights.read_bytes()))
    with pytest.raises(dx.InputError, match=f"squares.weights {message}"):
        dx.load_model(weights)


def test_the_older_16_byte_header(toy, weights):
    weights.write_bytes(struct.pack("<4i", 0, 1, 0, 0) + weights.read_bytes()[20:])
    assert list(dx.load_model(weights).detect(IMAGE)) == list(toy.detect(IMAGE))


def test_names_files(weights):
    names = weights.with_suffix(".names")
    names.write_bytes(" rot\r\ngrün \r\n\r\n\r\n".encode("utf-8-sig"))
    assert dx.load_model(weights).labels == ("rot", "grün")
    for content, message in {
        b"a\nb\nc": "has 3 names, but the model has 2 classes",
        b"a\n\nb": "Line 2 .* is blank",
        b"rot\ngr\xfcn": "save it as UTF-8",
    }.items():
        names.write_bytes(content)
        with pytest.raises(dx.InputError, match=message):
            dx.load_model(weights)
    names.unlink()
    assert dx.load_model(weights).labels == ("0", "1")


def test_80_classes_without_names_are_cocos_with_a_notice(tmp_path):
    cfg = tmp_path / "a.cfg"
    cfg.write_text(CFG.replace("filters=7", "filters=85").replace("classes=2", "classes=80"))
    with pytest.warns(Notice, match="COCO's 80 are assumed"):
        model = dx.load_model(write_random_weights(cfg, tmp_path / "a.weights"))
    assert (model.labels[0], model.labels[22], model.labels[79]) == (
        "person",
        "zebra",
        "toothbrush",
    )


def test_the_cfg_is_found_beside_the_weights_unless_that_is_ambiguous(weights):
    weights.with_name("other.cfg").write_text("not this one")
    assert (
        dx.load_model(weights.rename(weights.with_name("squares_best.weights"))).labels[0] == "red"
    )
    renamed = weights.with_name("squares_best.weights").rename(weights.with_name("mine.weights"))
    with pytest.raises(dx.InputError, match=r"other\.cfg, squares\.cfg\. Choose with --cfg"):
        dx.load_model(renamed)


def test_a_size_that_the_network_cannot_take(data):
    with pytest.raises(dx.InputError, match="multiple of the network's stride"):
        dx.load_model(data / "models" / "yolov4-tiny", size=400)


LINES = st.sampled_from(
    "[route] [shortcut] [maxpool] [upsample] [sam] [avgpool] [yolo] [conv] [net] [] = x".split()  # noqa: SIM905
) | st.builds(
    "{}={}".format,
    st.sampled_from(
        [
            "layers",
            "from",
            "size",
            "stride",
            "groups",
            "padding",
            "mask",
            "anchors",
            "width",
            "classes",
        ]
    ),
    st.sampled_from(["", "0", "1", "2", "-1", "-1,0", "1.5", "nan", "1e99", "99999", ","]),
)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 15), LINES), max_size=4))
def test_any_edited_cfg_runs_or_is_refused(weights, edits):
    lines = CFG.split("\n")
    for position, line in edits:
        lines.insert(position, line)
    weights.with_suffix(".cfg").write_text("\n".join(lines))
    assert "squares" in outcome(weights)


@given(st.binary(max_size=64), st.integers(0, 21_552), st.integers(0, 64))
def test_any_edited_weights_run_or_are_refused(toy_weights, weights, junk, start, cut):
    whole = toy_weights.read_bytes()
    weights.write_bytes(whole[:start] + junk + whole[start + min(cut, len(junk)) :])
    assert "squares" in outcome(weights)


def outcome(weights):
    """The model's name once it has run, or the refusal. Any other error fails the test."""
    try:
        model = dx.load_model(weights)
    except dx.InputError as error:
        return str(error)
    model.detect(IMAGE)
    return model.name
