import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import detexplain as dx
from tests import toys


@pytest.fixture
def image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(toys.squares((1, 2, "red"), (5, 4, "green"))).save("two.png")
    Image.fromarray(toys.squares()).save("empty.png")
    return "two.png"


def test_help_loads_no_runtime():
    command = [sys.executable, "-X", "importtime", "-m", "detexplain", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "explain" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "onnxruntime", "tensorflow", "torch", "cv2", "matplotlib"}


def test_every_public_name_resolves():
    assert [getattr(dx, name).__name__ for name in dx.__all__] == dx.__all__


def test_models(cli):
    code, output, _ = cli("models")
    assert code == 0
    assert [line.split()[0] for line in output.splitlines()[1:4]] == [
        "detr-resnet-50",
        "yolov4",
        "yolov4-tiny",
    ]


def test_detect(cli, image, toy_weights):
    code, output, _ = cli("detect", image, "--model", toy_weights, "--json")
    assert code == 0
    assert json.loads(output)[0] == {
        "label": "red",
        "confidence": pytest.approx(0.95, abs=0.01),
        "xyxy": [32, 48, 64, 72],
    }
    assert "160,96,192,120" in cli("detect", image, "--model", toy_weights)[1]


@pytest.mark.parametrize("command", ["detect", "explain"])
def test_no_detection_is_a_success_that_says_so(cli, image, toy_weights, command):
    code, output, error = cli(command, "empty.png", "--model", toy_weights, "--json")
    assert (code, json.loads(output)) == (0, [])
    assert "No detection" in error


def test_explain_writes_a_figure_and_an_explanation_for_each_box(cli, image, toy, toy_weights):
    options = ["--method", "hsic", "--budget", 90, "--seed", 4, "--grid", 5, "--fill", "grey"]
    code, output, _ = cli(
        "explain", image, "--model", toy_weights, *options, "--interactions", "--json"
    )
    assert code == 0
    expected = dx.explain(toy, image, method="hsic", budget=90, seed=4, grid=5, fill="grey")
    for result, one in zip(json.loads(output), expected, strict=True):
        assert (dx.load_explanation(result["explanation"]).heat == one.heat).all()
        assert Path(result["figure"]).read_bytes().startswith(b"\x89PNG")
        assert tuple(result["interactions"][0]["cells"]) == one.interactions()[0].cells


def test_a_typed_box_overwrites_no_other_result(cli, image, toy_weights):
    for box in ("32,48,64,72", "30,40,70,80"):
        code, output, _ = cli(
            "explain", image, "--model", toy_weights, "--box", box, "--label", "red", "--budget", 60
        )
        assert code == 0
        assert box in output
    assert len(list(Path("detexplain-out").glob("*.npz"))) == 2


def test_hostile_labels_stay_text(cli, image, toy_weights, tmp_path):
    Path("a.names").write_text("../../[red]$x^$\x1b[2J\n=1+1\n")
    code, output, _ = cli(
        "explain",
        image,
        "--model",
        toy_weights,
        "--names",
        "a.names",
        "--budget",
        60,
        "--out",
        "a/b",
    )
    assert code == 0
    assert r"../../[red]$x^$\x1b[2J" in output
    assert {path.parent for path in tmp_path.rglob("*.npz")} == {tmp_path / "a" / "b"}


def test_one_bad_image_does_not_stop_the_others(cli, image, toy_weights):
    code, output, error = cli(
        "explain", "gone.png", image, "--model", toy_weights, "--budget", 60, "--top", 1, "--json"
    )
    assert (code, len(json.loads(output))) == (1, 1)
    assert "gone.png" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explain gone.png", "gone.png: No such file"),
        ("explain two.png --box 1,2,3 --label red", "four numbers"),
        ("explain two.png --method drise --interactions", "needs an HSIC method"),
        ("explain two.png --out two.png", "Can't write in two.png"),
        ("detect two.png --threshold 30", "from 0 to 1"),
        ("detect two.png --size big", "640x384"),
        ("detect two.png --engine cuda", "auto, onnxruntime, tensorflow"),
        ("detect two.png --model yolov4tiny", "Did you mean 'yolov4-tiny'"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, image, toy_weights, arguments, message):
    command, *rest = arguments.split()
    code, output, error = cli(command, "--model", toy_weights, *rest)
    assert (code, output, error.count("Error: ")) == (2, "", 1)
    assert message in error.splitlines()[-1]
