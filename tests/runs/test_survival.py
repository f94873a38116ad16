"""A run's identity, and what it survives."""

import json
import os
import shutil
import signal
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import detexplain as dx
from detexplain.methods import hsic
from detexplain.runs import pools
from tests import toys
from tests.runs.common import Watched, results


@pytest.fixture
def sweep(toy, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("detexplain.viz.picture.SavableFigure.write", lambda *_: None)  # it is slow

    def run(model=toy, **options):
        usual = {"methods": ["hsic"], "budget": 20, "metrics": ["pointing"], "workers": 1}
        return dx.sweep(model, out=tmp_path / "run", **dataset | usual | options)

    return run


def function(confidence=0.9, on_green=lambda: None):
    """Finds nothing in the sample photo, and calls `on_green` for an image with a green square."""

    def detect(images):
        if images.shape[1] != 168:
            return [([], [], [])] * len(images)
        if (images[..., 1] == 255).any():
            on_green()
        return [([toys.cell_box(1, 1)], [confidence], [0])] * len(images)

    return dx.load_model(detect, names=["red", "green"])


def edit_manifest(run, edit):
    manifest = json.loads((run.path / "run.json").read_text())
    edit(manifest)
    (run.path / "run.json").write_text(json.dumps(manifest))


def test_two_closures_of_one_source_are_told_apart(sweep):
    assert function(0.9).checksum == function(0.6).checksum
    sweep(function(0.9), ids="odd")
    with pytest.raises(dx.InputError, match="not the model of the run"):
        sweep(function(0.6), ids="even")
    assert sweep(function(0.9)).summary["images"] == 4


def test_two_revisions_of_a_method_are_never_pooled(sweep, monkeypatch):
    before = sweep(limit=2).summary["methods"]["hsic"]
    monkeypatch.setattr(hsic, "HSIC", replace(hsic.HSIC, revision=2))
    assert sweep(limit=2).summary["methods"]["hsic"] == before  # a finished run stays as it is
    with pytest.warns(dx.Notice, match="stay as hsic@1"):
        run = sweep(limit=3)
    methods = run.summary["methods"]
    assert (methods["hsic@1"], methods["hsic"]["images"], methods["hsic"]["revision"]) == (
        before,
        3,
        2,
    )
    assert run.manifest.releases == [dx.__version__]


def test_an_option_that_the_run_lacks_had_its_default(sweep):
    run = sweep(limit=1)
    edit_manifest(run, lambda m: [m["settings"].pop(key) for key in ("fill", "steps")])
    edit_manifest(run, lambda m: m["methods"]["hsic"].pop("auto"))
    for options in ({"fill": "grey"}, {"steps": 4}, {"budget": "auto", "cap": 20}):
        with pytest.raises(dx.InputError, match="conflict"):
            sweep(**options)
    assert sweep().summary["images"] == 4


def test_a_damaged_manifest_gets_one_message(sweep):
    run = sweep(limit=1)
    edit_manifest(run, lambda manifest: manifest.pop("settings"))
    for opening in (sweep, lambda: dx.load_run(run.path)):
        with pytest.raises(dx.InputError, match="damaged at settings"):
            opening()


def test_any_flipped_bit_gives_the_same_maps_or_one_message(sweep):
    run = sweep(limit=1)
    [path], [image] = run.path.glob("records/*"), run.images
    content, heat, refused = path.read_bytes(), run.explanations(image)["hsic"][0].heat, 0
    for place in range(len(content) - 900, len(content), 3):  # the zip's directory is at its end
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x21]) + content[place + 1 :])
        try:
            assert np.array_equal(run.explanations(image)["hsic"][0].heat, heat)
        except dx.InputError:
            refused += 1
    assert refused > 50


def test_an_image_that_makes_the_model_raise_fails_alone_on_every_resume(sweep):
    model = function(on_green=lambda: 1 / 0)
    for _ in range(2):
        run = sweep(model)
        assert ([one["image"] for one in run.failures], run.images) == ([1, 3], [2, 4])
        assert "1 / 0" in run.failures[0]["traceback"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_an_image_that_killed_its_worker_never_runs_in_the_main_process(sweep):
    home = os.getpid()

    def crash():
        assert os.getpid() != home
        os.kill(os.getpid(), signal.SIGKILL)

    for workers in (2, 1):
        run = sweep(function(on_green=crash), ids="odd", limit=1, workers=workers)
        assert ["died twice" in one["error"] for one in run.failures] == [True]


def test_a_bug_in_the_model_stops_the_run_early_with_its_traceback(sweep, tmp_path):
    dataset = toys.write_dataset(tmp_path / "many", 20)
    with pytest.raises(dx.InputError, match=r"first 3 images.*ZeroDivisionError.*traceback\.txt"):
        sweep(function(on_green=lambda: 1 / 0), ids="odd", **dataset)
    assert "in detect" in (tmp_path / "run" / "traceback.txt").read_text()
    assert len(dx.load_run(tmp_path / "run").failures) == 3


def test_a_copied_record_counts_once(sweep):
    run = sweep()
    shutil.copy(run.folder.record_path(1), run.path / "records" / "x (1).npz")
    again = dx.load_run(run.path).summary
    assert (again["images"], again["boxes"]) == (4, run.summary["boxes"])
    assert "x (1).npz" in again["notes"][0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_that_is_not_utf8(sweep, dataset):
    (dataset["images"] / "1.png").rename(dataset["images"] / os.fsdecode(b"caf\xe9.png"))
    run = sweep(annotations=None)
    assert (run.summary["images"], run.failures) == (4, [])
    assert "caf\\udce9.png" in (run.path / "boxes.csv").read_text()


def test_the_maps_of_an_image_that_is_away_for_a_while_are_not_lost(sweep, dataset, toy, tmp_path):
    model = Watched(toy, tmp_path / "log")
    before = results(sweep(model).path)
    (dataset["images"] / "2.png").rename(tmp_path / "away.png")
    with pytest.warns(dx.Notice, match="Gone since the last run: '2.png'"):
        run = sweep(model)
    assert ([failure["image"] for failure in run.failures], run.images) == ([2], [1, 3, 4])
    (tmp_path / "away.png").rename(dataset["images"] / "2.png")
    model.passes = 0
    assert results(sweep(model, progress=False).path) == before
    assert model.passes == 0


def test_stored_maps_are_exact_and_small(fastest, photo, tmp_path):
    methods = ["hsic-search:budget=60", "hsic-focus:budget=40", "drise:budget=40"]
    run = dx.sweep(
        fastest, images=photo(5001), out=tmp_path / "run", methods=methods, metrics=[], top=3
    )
    stored = run.explanations(run.images[0])
    first = stored["drise:budget=40"]
    again = dx.explain(fastest, photo(5001), top=3, method="drise", budget=40, seed=first[0].seed)
    assert all(np.array_equal(a.heat, b.heat) for a, b in zip(first, again, strict=True))
    heats = [one.heat for maps in stored.values() for one in maps]
    np.savez_compressed(tmp_path / "plain.npz", again[0].preview, *heats)
    [record] = run.path.glob("records/*")
    assert record.stat().st_size < (tmp_path / "plain.npz").stat().st_size / 3


@pytest.mark.parametrize(("limits", "gpus"), [({"GPU": 8}, 1), (None, 0)])
def test_ray_gets_a_queue_to_grow_for_and_gpu_groups_at_zero(
    toy, tmp_path, monkeypatch, limits, gpus
):
    asked = {}
    state = SimpleNamespace(get_max_resources_from_cluster_config=lambda: limits)
    ray = SimpleNamespace(
        is_initialized=lambda: True,
        cluster_resources=lambda: {"CPU": 6},
        put=id,
        remote=lambda **options: asked.update(options) or id,
        _private=SimpleNamespace(state=SimpleNamespace(state=state)),
    )
    monkeypatch.setattr(pools, "require", lambda *_: ray)
    model = Watched(toy, tmp_path)
    model.engine = "keras"
    assert pools.RayPool(SimpleNamespace(model=model), "auto").capacity > 6
    assert asked["num_gpus"] == gpus
