import csv
import functools
import hashlib
import json
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import detexplain as dx
from detexplain.io.files import sha256
from scripts import classification_study, convergence, download_coco, download_test_data
from scripts.benchmarks import __main__ as benchmark
from tests import toys


def test_coco_is_downloaded_and_unpacked_whole_or_not_at_all(tmp_path, monkeypatch):
    members = {
        "zips/val2017.zip": ["val2017/1.jpg"],
        "annotations/annotations_trainval2017.zip": [
            "annotations/instances_val2017.json",
            "annotations/other.json",
        ],
    }
    for name, files in members.items():
        (tmp_path / name).parent.mkdir()
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for file in files:
                archive.writestr(file, "content")
    images, out = tmp_path / "zips" / "val2017.zip", tmp_path / "out"
    whole = images.read_bytes()
    images.write_bytes(whole[:50])
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(
            sys, "argv", ["", f"--out={out}", f"--source=http://127.0.0.1:{server.server_port}"]
        )
        with pytest.raises(SystemExit, match="Can't get"):
            download_coco.main()
        assert [path.name for path in out.iterdir()] == ["annotations"]
        images.write_bytes(whole)
        download_coco.main()
        server.shutdown()
    assert sorted(path.name for path in out.glob("*/*")) == ["1.jpg", "instances_val2017.json"]


def test_convergence_rises_with_passes(dataset, tmp_path):
    weights = np.linspace(0, 1, 49) ** 2
    model = toys.Scripted(
        lambda pixels: (
            pixels[:168, :168].reshape(7, 24, 7, 24, 3)[..., 2].mean(axis=(1, 3)).ravel()
            @ weights
            / 6
        )
    )
    methods = ["hsic:budget=30", "hsic:budget=600", "hsic:budget=1200:seed=1"]
    dx.sweep(
        model,
        images=dataset["images"],
        out=tmp_path / "run",
        limit=2,
        methods=methods,
        metrics=[],
        workers=1,
    )
    curve = convergence.correlations(tmp_path / "run")["HSIC"]
    assert list(curve) == [30, 600]
    assert curve[30].mean + 0.2 < curve[600].mean < 1


def test_integrated_gradients_sum_to_the_change_in_probability():
    pytest.importorskip("tensorflow")
    keras = classification_study.import_keras()
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((16, 16, 3)),
        keras.layers.Rescaling(1 / 255),
        keras.layers.Flatten(),
        keras.layers.Dense(3, "softmax"),
    ]
    network, image = (
        keras.Sequential(layers),
        np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8),
    )
    heat = classification_study.integrated_gradients(
        dx.load_model(network), classification_study.keras_gradient(network), image, 1
    )
    assert heat.sum() == pytest.approx(float(network(image[None])[0, 1]) - 1 / 3, abs=1e-4)


def test_the_classification_study_runs_on_a_real_architecture(dataset, tmp_path, capsys):
    pytest.importorskip("tensorflow")
    options = [
        "--models=MobileNet",
        "--random-weights",
        "--size=32",
        "--limit=1",
        "--methods=hsic:budget=16",
    ]
    classification_study.main([str(dataset["images"]), f"--out={tmp_path}", *options])
    assert "| Integrated Gradients | 0." in capsys.readouterr().out
    assert dx.load_run(tmp_path / "MobileNet").manifest.model.class_term == "probability"


def test_the_benchmark_runs_a_case_once_and_then_resumes(data, tmp_path, monkeypatch, capsys):
    runs = []

    def run_process(command, variables):
        runs.append(command[-1])
        return f'noise\n{{"help": {0.1 * len(runs)}, "detect": 2}}', 0, 100

    monkeypatch.setattr(benchmark, "run_process", run_process)
    for repeats in (1, 3):
        options = [f"--out={tmp_path}", "--rows=startup", f"--repeats={repeats}"]
        monkeypatch.setattr(sys, "argv", ["", str(data), *options])
        benchmark.main()
    assert runs == ["own.startup"] * 3
    table = capsys.readouterr().out.splitlines()[-2:]
    assert table == ["| `--help` | 0.200 (0.100 to 0.300) |", "| `detect` | 2.00 |"]


def test_the_test_data_is_fetched_cut_to_its_ids_and_checked(tmp_path, monkeypatch):
    site, out = tmp_path / "site", tmp_path / "out"
    for folder in ("val2017", "annotations"):
        (site / folder).mkdir(parents=True)
    (site / "val2017" / "000000000007.jpg").write_text("photo")
    (site / "a.weights").write_text("changed")
    content = {"images": [{"id": 7}, {"id": 8}], "annotations": [{"image_id": 8}, {"image_id": 7}]}
    with zipfile.ZipFile(site / "annotations" / "annotations_trainval2017.zip", "w") as archive:
        archive.writestr("annotations/instances_val2017.json", json.dumps(content))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address, checksum = (
            f"http://127.0.0.1:{server.server_port}",
            hashlib.sha256(b"weights").hexdigest(),
        )
        for name, text in (
            ("IMAGE_IDS", "7\n"),
            ("FILES", f"file,url,sha256\nmodels/a/a.weights,{address}/a.weights,{checksum}"),
        ):
            (tmp_path / name).write_text(text)
            monkeypatch.setattr(download_test_data, name, tmp_path / name)
        monkeypatch.setattr(sys, "argv", ["", str(out), f"--source={address}"])
        with pytest.raises(SystemExit, match="checksum differs"):
            download_test_data.main()
        assert not list((out / "models" / "a").iterdir())
        (site / "a.weights").write_text("weights")
        download_test_data.main()
        server.shutdown()
    kept = json.loads((out / "coco" / "annotations" / "instances_val2017.json").read_text())
    assert kept == {"images": [{"id": 7}], "annotations": [{"image_id": 7}]}
    assert (out / "coco" / "val2017" / "000000000007.jpg").read_text() == "photo"
    assert (out / "models" / "a" / "a.weights").read_text() == "weights"


def test_the_lists_describe_the_test_data(data):
    ids = sorted(int(path.stem) for path in (data / "coco" / "val2017").iterdir())
    assert ids == list(map(int, download_test_data.IMAGE_IDS.read_text().split()))
    for row in csv.DictReader(download_test_data.FILES.read_text().splitlines()):
        assert sha256(data / row["file"]) == row["sha256"]
