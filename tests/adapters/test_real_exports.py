"""Ultralytics' exports with trained weights, which need only ONNX Runtime."""

import json

import pytest

import detexplain as dx


@pytest.mark.parametrize("name", ["yolov8n_int8", "yolov8n-seg_int8"])
def test_all_three_jobs_need_no_option(optional_data, photo, annotations, cli, tmp_path, name):
    model = "--model", optional_data("models/ultralytics") / f"{name}.onnx"
    few = "--images", photo(214753), "--annotations", annotations, "--budget", 24
    code, output, error = cli(
        "explain", photo(214753), *model, "--top", 1, "--budget", 24, "--out", tmp_path / "e"
    )
    assert (code, "horse" in output, "not its masks" in error) == (0, True, "seg" in name)
    for job, *more in (
        ("sweep", "--methods", "hsic", "--top", 1, "--metrics", "insertion", "--steps", 2),
        ("diagnose", "--explain", 0),
    ):
        code, output, _ = cli(job, *model, *few, *more, "--out", tmp_path / job, "--json")
        assert code == 0
        assert (summary := json.loads(output)).get("detector", summary)["ap50"] > 0.4


def test_an_export_whose_scores_are_all_zero_is_called_broken(optional_data):
    with pytest.raises(dx.InputError, match=r"looks broken.*quantised together"):
        dx.load_model(optional_data("models/ultralytics") / "zero-scores_int8.onnx")
