"""What a command leaves in the user's home, and what a forwarded page gives away."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import detexplain as dx
from tests import toys
from tests.studies.audit import field

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
# Matplotlib's list of fonts, and our own exports.
HARMLESS = (".cache/matplotlib/", ".config/matplotlib/", ".cache/detexplain/")
TELEMETRY_SWITCHES = ("XDG_", "ORT_", "YOLO_", "DETEXPLAIN_HOME", "CI", "GITHUB_ACTIONS")


def files_left_in_home(folder, *commands):
    (home := folder / "home").mkdir()
    variables = {k: v for k, v in os.environ.items() if not k.startswith(TELEMETRY_SWITCHES)}
    for command in commands:
        words = [sys.executable, "-m", "detexplain", *map(str, command)]
        done = subprocess.run(
            words, env=variables | {"HOME": str(home)}, cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    left = (path.relative_to(home).as_posix() for path in home.rglob("*") if path.is_file())
    return [name for name in left if not name.startswith(HARMLESS)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their caches elsewhere")
def test_no_command_leaves_a_telemetry_file(toy_weights, dataset, tmp_path):
    model, image = ["--model", toy_weights], dataset["images"] / "1.png"
    data = [*model, *(f"--{key}={value}" for key, value in dataset.items())]
    commands = [
        ["detect", image, *model],
        ["explain", image, *model, "--budget=30", "--method=hsic"],
        ["audit", *data, "--checks=data", "--workers=2", "--out=audit"],
        ["diagnose", *data, "--explain=0", "--workers=1", "--out=a"],
        ["sweep", *data, "--methods=random", "--metrics=none", "--workers=1", "--out=sweep"],
        ["compare", "a", "a", "--out=c"],
    ]
    assert files_left_in_home(tmp_path, *commands) == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their caches elsewhere")
def test_a_checkpoint_leaves_no_id_of_the_machine_even_in_workers(optional_data, dataset, tmp_path):
    pytest.importorskip("torch")
    if not importlib.util.find_spec("ultralytics"):
        pytest.skip("Ultralytics is not installed")
    weights = optional_data("models/ultralytics") / "yolov8n.pt"
    command = ["audit", "--model", weights, "--size=64", "--images", dataset["images"]]
    assert files_left_in_home(tmp_path, [*command, "--checks=data", "--workers=2", "--out=r"]) == []


def test_a_user_can_turn_telemetry_on():
    code = "import os, detexplain; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables).strip() == b"0"


@pytest.mark.parametrize("annotations", ["data/data.yaml", "data/labels/val", "data/listed.yaml"])
def test_a_page_holds_no_path_that_was_not_typed(toy_weights, tmp_path, monkeypatch, annotations):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_weights.parent, "model")
    field.write(Path("data"), 4, names=list(toys.COLOURS))
    Path("data/labels/val/orphan.txt").write_text("0 0.5 0.5 0.1 0.1")
    Path("data/classes.txt").write_text("other\nnames")
    Path("data/some.txt").write_text("".join(f"{p.absolute()}\n" for p in Path().glob("**/*.png")))
    Path("data/listed.yaml").write_text(
        f"path: {tmp_path}/data\nval: some.txt\nnames: [red, green]"
    )
    inputs = {"annotations": annotations, "workers": 1}
    runs = [
        dx.diagnose("model", **inputs, explain=0, out="a"),
        dx.diagnose("model", **inputs, explain=0, threshold=0.9, out="b"),
        dx.audit("model", **inputs, checks="data", out="audit"),
        dx.compare("a", "b", out="c"),
    ]
    for run in runs:
        assert tmp_path.name not in (run.path / "report.html").read_text("utf-8")
    assert "data/images/val/0.png" in Path("a/report.html").read_text("utf-8")
