import csv
import errno
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import detexplain as dx
from detexplain.core.errors import Notice
from detexplain.runs.settings import load_settings
from detexplain.studies.sweep.methods import method_options
from detexplain.studies.sweep.settings import SweepSettings
from detexplain.studies.sweep.summary import _winners, method_rows
from tests import toys
from tests.runs.common import QUICK, Watched, results


@pytest.fixture
def model(toy, tmp_path):
    return Watched(toy, tmp_path / "log")


@pytest.fixture
def sweep(model, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("detexplain.viz.picture.SavableFigure.write", lambda *_: None)  # it is slow

    def run(out="run", model=model, **options):
        return dx.sweep(
            model, out=tmp_path / out, workers=1, progress=False, **dataset | QUICK | options
        )

    return run


def test_the_command_writes_tables_plots_and_json(cli, toy_weights, dataset, tmp_path):
    out = tmp_path / "run"
    command = [
        "sweep",
        "--model",
        toy_weights,
        "--images",
        dataset["images"],
        "--annotations",
        dataset["annotations"],
    ]
    command += ["--methods", "hsic,random", "--budget", 100, "--workers", 1, "--out", out]
    code, output, error = cli(*command, "--dry-run")
    assert (code, out.exists()) == (0, False)
    assert f"up to {4 * (1 + 100 + 201 + 5 * 3 * 50):,} passes, about" in output

    code, output, error = cli(*command, "--json")
    summary = json.loads(output)
    assert (code, summary["images"], summary["boxes"]) == (0, 4, 6)
    assert "Planned" in error
    assert summary == json.loads((out / "summary.json").read_text())
    assert list(summary["methods"]) == ["hsic", "random", "box-prior"]
    assert summary["detector"] == pytest.approx({"ap": 1, "ap50": 1})

    rows = parquet.read_table(out / "boxes.parquet").to_pylist()
    ours, prior = (
        [r["insertion"] for r in rows if r["method"] == m] for m in ("hsic", "box-prior")
    )
    entry = summary["methods"]["hsic"]["insertion"]
    assert entry["mean"] == pytest.approx(np.mean(ours))
    assert (entry["low"], entry["high"]) == (None, None)  # four images are too few
    assert entry["minus_box_prior"]["mean"] == pytest.approx(np.mean(ours) - np.mean(prior))
    assert np.trapezoid(entry["curve"], summary["fractions"]) == pytest.approx(entry["mean"])
    assert [size["boxes"] for size in entry["by_size"].values()] == [6, 0, 0]
    assert f"{entry['mean']:.3f}" in (out / "summary.md").read_text()
    assert {"curves.png", "passes.png", "boxes.csv"} <= {path.name for path in out.iterdir()}
    assert f"{entry['mean']:.3f}" in cli(*command)[1]


def test_a_stored_map_and_its_metrics_can_be_made_again(sweep, toy, dataset):
    run = sweep(metrics=["deletion_blur"], methods=["hsic:grid=5"])
    stored = run.explanations(3)["hsic:grid=5"][1]
    image = dataset["images"] / "3.png"
    [again] = dx.explain(
        toy, image, targets=stored.target, method="hsic", budget=60, grid=5, seed=stored.seed
    )
    assert np.allclose(again.heat, stored.heat)
    [row] = [
        r for r in run.boxes.to_pylist() if (r["image"], r["box"], r["passes"]) == ("3", 1, 60)
    ]
    assert row["deletion_blur"] == pytest.approx(
        dx.evaluate(toy, image, again, fill="blur")[0].deletion
    )


def test_the_same_call_does_nothing_and_a_larger_one_only_what_is_new(sweep, model):
    sweep(limit=2, methods=["hsic"], metrics=["mu_fidelity"])
    sweep(limit=3, methods=["hsic", "drise"], metrics=[])
    assert sweep().summary["passes"] == model.passes
    model.passes = 0
    extended = sweep()
    assert model.passes == 0
    sweep(methods=["sobol:budget=102"], metrics=[], out="other", limit=1)
    assert model.passes == 1 + 102  # the image as it is, and the masks
    assert results(extended.path) == results(sweep(out="whole").path)


def test_methods_that_cover_different_boxes_are_compared_on_the_shared_ones(sweep):
    sweep(limit=1, methods=["drise"])
    run = sweep(methods=["hsic"])
    rows = run.boxes.to_pylist()
    [image] = {row["image"] for row in rows if row["method"] == "drise"}
    ours, theirs = (
        [r["deletion"] for r in rows if (r["method"], r["image"]) == (m, image)]
        for m in ("hsic", "drise")
    )
    assert run.compare("hsic", "drise", "deletion")["mean"] == pytest.approx(
        np.mean(ours) - np.mean(theirs)
    )
    assert "Not all cover the same boxes" in (run.path / "summary.md").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed is 1 here and 0 in the run"),
        ({"top": 1, "fill": "grey"}, "fill is 'grey' here.*top is 1 here"),
        ({"budget": 80}, "hsic's budget is 80 here and 60.*hsic:budget=80"),
        ({"annotations": None}, "the annotations are not the run's"),
        (
            {"model": toys.Scripted(np.mean), "class_map": {"red": "thing", "green": "other"}},
            "model or its size",
        ),
    ],
)
def test_conflicts_are_refused_by_name_and_change_nothing(sweep, options, message):
    path = sweep(limit=1).path
    before = {file: file.read_bytes() for file in path.rglob("*.*")}
    with pytest.raises(dx.InputError, match=message):
        sweep(**options)
    assert {file: file.read_bytes() for file in path.rglob("*.*")} == before


def test_other_pixels_are_done_again_and_a_folder_in_use_is_refused(sweep, dataset):
    sweep()
    (dataset["images"] / "1.png").write_bytes((dataset["images"] / "2.png").read_bytes())
    with pytest.warns(Notice, match="Changed since the last run: '1.png'"):
        again = sweep()
    assert results(again.path) == results(sweep(out="fresh").path)
    with pytest.raises(dx.InputError, match="not a run folder"):
        sweep(out=dataset["images"])


def test_bad_images_are_recorded_and_tried_again(sweep, cli, toy_weights, dataset, tmp_path):
    files = {name: (dataset["images"] / name).read_bytes() for name in ("1.png", "2.png")}
    (dataset["images"] / "1.png").write_bytes(files["1.png"][:200])
    (dataset["images"] / "2.png").unlink()
    with pytest.warns(Notice, match="Missing from .* '2.png'"):
        run = sweep()
    assert [failure["image"] for failure in run.failures] == [1, 2]
    assert "truncated" in run.failures[0]["error"]
    assert run.images == [3, 4]
    flags = [f"--{key}={value}" for key, value in dataset.items()]
    assert (
        cli(
            "sweep",
            "--model",
            toy_weights,
            *flags,
            "--methods=box-prior",
            "--metrics=none",
            "--workers=1",
            "--out",
            run.path,
        )[0]
        == 1
    )
    for name, content in files.items():
        (dataset["images"] / name).write_bytes(content)
    assert results(sweep().path) == results(sweep(out="clean").path)


def test_a_full_disk_loses_only_the_image_in_flight(sweep, tmp_path, monkeypatch):
    def fsync(descriptor):
        if len(list(tmp_path.glob("run/records/*.npz"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(dx.InputError, match="No space left"):
            sweep()
    assert (
        len(dx.load_run(tmp_path / "run").images) == len(list(tmp_path.glob("run/records/*"))) == 2
    )
    assert results(sweep().path) == results(sweep(out="clean").path)


def test_boxes_are_chosen_by_class_number_and_confidence(sweep):
    assert set(sweep("a", classes=["Green"]).boxes["label"].to_pylist()) == {"green"}
    assert sweep("b", top=1).summary["boxes"] == 4
    assert "No detection was chosen" in (sweep("c", threshold=0.99).path / "summary.md").read_text()


def test_hostile_labels_stay_text(sweep, toy_weights, dataset):
    labels = ["=1+1", "<script>|[a](b)"]
    (dataset["images"] / "[x](y)<b>.png").write_text("not an image")
    run = sweep(model=toy_weights, names=labels, annotations=None)
    with (run.path / "boxes.csv").open(newline="") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {"'=1+1", labels[1]}
    assert set(parquet.read_table(run.path / "boxes.parquet")["label"].to_pylist()) == set(labels)
    assert r"| [x]\(y)&lt;b>.png |" in (run.path / "summary.md").read_text()


def test_a_config_file_is_read_from_its_own_folder_under_the_flags(tmp_path):
    path = tmp_path / "sweep.toml"
    text = 'model = "yolov4"\nimages = "val"\nout = "run"\nlimit = 5\n'
    text += 'methods = ["hsic:grid=9:budget=100"]\n'
    path.write_text(text, "utf-16", newline="\r\n")
    settings = load_settings(SweepSettings, {"config": path, "limit": 2, "seed": None})
    assert (settings.model, settings.images, settings.limit) == ("yolov4", tmp_path / "val", 2)
    assert list(method_options(settings)) == ["hsic:budget=100:grid=9", "box-prior"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("limt = 5", "unknown key 'limt'. Did you mean 'limit'"),
        ("limit = 0", "limit = 0"),
        ("limit = true", "limit = True"),
        ("limit = ?", "not valid TOML.*line 4"),
        ("version = 2", "version = 2"),
        ('methods = ["hsic:budgit=9"]', "Did you mean 'budget'"),
        ('metrics = "deletion,fidelity"', "Did you mean 'mu_fidelity'"),
        ('shard = "4/4"', "from 0 to N-1"),
        ('workers = 2\nray = "auto"', "not both"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, line, message):
    (tmp_path / "a.toml").write_text(f'model = "m"\nimages = "i"\nout = "o"\n{line}')
    with pytest.raises(dx.InputError, match=message):
        dx.sweep(config=tmp_path / "a.toml")


def test_the_papers_configs_are_valid():
    configs = Path(__file__).parents[2] / "configs"
    from_script = {"model": "m", "images": "i", "out": "o"}
    found = {
        path.stem: load_settings(
            SweepSettings, {"config": path} | (from_script if "classification" in path.stem else {})
        )
        for path in configs.glob("*.toml")
    }
    paper = found["paper-detection"]
    budgets = {name: options.budget for name, options in method_options(paper).items()}
    assert (paper.model, paper.limit) == ("yolov4", 1000)
    assert [budgets[name] for name in ("hsic", "drise", "kernelshap")] == [764, 5000, 5000]


def test_the_runs_ap_equals_pycocotools(fastest, coco_ap, data, annotations, tmp_path):
    images = data / "coco" / "val2017"
    run = dx.sweep(
        fastest, images=images, annotations=annotations, out=tmp_path, threshold=1, workers=1
    )
    assert run.summary["detector"] == pytest.approx(coco_ap(fastest), abs=1e-6)
    assert run.summary["detector"]["ap50"] == pytest.approx(0.302, abs=0.005)


def test_a_plain_folder_can_gain_images_and_lose_bad_ones(sweep, dataset):
    (dataset["images"] / "5.png").write_text("bad")
    plain = {"annotations": None, "methods": [], "metrics": []}
    assert sorted(len(sweep(**plain, shard=f"{part}/2").failures) for part in (0, 1)) == [0, 1]
    (dataset["images"] / "5.png").unlink()
    (dataset["images"] / "extra.png").write_bytes((dataset["images"] / "1.png").read_bytes())
    run = sweep(**plain | {"methods": ["hsic-focus"], "grid": 4})
    assert (run.summary["images"], run.summary["failed"]) == (5, [])


def test_the_default_method_is_swept(toy, dataset, tmp_path):
    inputs = dataset | {"budget": 110, "metrics": [], "limit": 1, "workers": 1}
    assert "hsic-parts" in dx.sweep(toy, **inputs, out=tmp_path / "a").summary["methods"]


def test_a_method_that_ran_only_on_easy_images_does_not_win_by_that():
    scores = {"everywhere": [0.9] * 6 + [0.1] * 6, "easy": [0.8] * 6, "box-prior": [0.05] * 12}
    rows = [
        {"method": method, "image": str(image), "box": 0, "insertion": value}
        for method, values in scores.items()
        for image, value in enumerate(values)
    ]
    table = pa.Table.from_pylist(rows)
    [winner] = _winners({name: method_rows(table, name) for name in scores}, ["insertion"])
    assert (winner.best, winner.second) == ("everywhere", "easy")
    assert winner.difference.mean == pytest.approx(0.1)
