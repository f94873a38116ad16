"""Real processes: killed, run side by side, and on a Ray cluster."""

import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import detexplain as dx
from tests import toys
from tests.runs.common import QUICK, TakesGpu, Watched, results, wait_until
from tests.studies.field.clips import planted, write_video

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
IMAGES = 8
SLOWER = QUICK | {"budget": 300}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return toys.write_dataset(tmp_path_factory.mktemp("scale"), IMAGES) | SLOWER


@pytest.fixture(scope="module")
def expected(toy, inputs, tmp_path_factory):
    return results(dx.sweep(toy, **inputs, out=tmp_path_factory.mktemp("whole"), workers=1).path)


@pytest.fixture
def start(toy_weights, inputs, tmp_path):
    def launch(*extra):
        flags = [f"--{k}={','.join(v) if isinstance(v, list) else v}" for k, v in inputs.items()]
        command = [sys.executable, "-m", "detexplain", "sweep", "--model", toy_weights, *flags]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [*command, "--out", tmp_path / "run", *extra], start_new_session=True, **output
        )

    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield launch
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_sweep_resumes_to_the_same_results(start, toy, inputs, expected, tmp_path, stop):
    process = start("--workers=2")
    wait_until(lambda: list(tmp_path.glob("run/records/*.npz")))
    # A terminal sends Ctrl-C to the whole group. kill -9 hits one process and orphans the rest.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    error = process.communicate(timeout=30)[1]  # returns only once no worker holds the pipes
    assert "Traceback" not in error
    assert ("the same command resumes" in error) == (stop == signal.SIGINT)
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("run/records/*.npz")}
    assert 0 < len(kept) < IMAGES

    dx.sweep(toy, **inputs, out=tmp_path / "run", workers=1)
    assert results(tmp_path / "run") == expected
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())


@pytest.mark.parametrize(
    "runs",
    [
        (["--shard=0/2"], ["--shard=1/2"]),
        (
            ["--methods=hsic,drise", "--metrics=deletion"],
            ["--methods=hsic,drise", "--metrics=mu_fidelity"],
        ),
    ],
    ids=["shards", "overlapping"],
)
def test_two_runs_on_one_folder_give_the_whole(start, expected, tmp_path, runs):
    processes = [start("--workers=1", *extra) for extra in runs]
    for process in processes:
        error = process.communicate(timeout=120)[1]
        assert process.returncode == 0, error
    assert results(tmp_path / "run") == expected
    assert f"in {IMAGES} images" in (tmp_path / "run" / "summary.md").read_text()


def test_a_local_worker_that_dies_costs_nothing(toy, inputs, expected, tmp_path):
    model = Watched(toy, tmp_path / "log", fatal=[1500])
    dx.sweep(model, **inputs, out=tmp_path / "run", workers=2)
    assert (tmp_path / "log" / "killed").exists()
    assert results(tmp_path / "run") == expected


def test_an_image_that_always_kills_its_worker_is_recorded(toy, inputs, tmp_path):
    model = Watched(toy, tmp_path / "log", fatal=[1], always=True)
    run = dx.sweep(model, **inputs, out=tmp_path / "run", workers=2, limit=2)
    assert ["died twice" in failure["error"] for failure in run.failures] == [True, True]


def test_ray_with_two_nodes_and_a_killed_worker(toy, inputs, expected, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"
    )  # keeps Ray on the loopback address
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # or Ray saves one in the home folder
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))  # for the Watched class
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        client_port = free.getsockname()[1]
    head = {"include_dashboard": False, "ray_client_server_port": client_port}
    cluster = cluster_utils.Cluster(True, head_node_args=node | head)
    try:
        cluster.add_node(**node)
        model = Watched(toy, tmp_path / "log", fatal=[1500])
        dx.sweep(model, **inputs, out=tmp_path / "run", ray=cluster.address)
        options = {key: inputs[key] for key in ("images", "annotations")} | {"checks": "limits"}
        audited = dx.audit(toy, **options, out=tmp_path / "audit", ray=cluster.address).summary
        as_client = dx.audit(
            TakesGpu(toy, tmp_path / "client-log"),
            **options,
            out=tmp_path / "client",
            ray=f"ray://127.0.0.1:{client_port}",
        ).summary
        video = {"images": write_video(tmp_path / "toy.avi", planted()), "trials": "none"}
        tracked = dx.field(toy, **video, out=tmp_path / "field", ray=cluster.address).summary
    finally:
        cluster.shutdown()
    assert tracked["tracks"]
    assert tracked == dx.field(toy, **video, out=tmp_path / "field-here", workers=1).summary
    assert (tmp_path / "log" / "killed").exists()
    assert results(tmp_path / "run") == expected
    loads = [path.read_text() for path in tmp_path.glob("log/loaded-*")]
    assert (
        3 <= len(loads) < IMAGES
    )  # two nodes' workers, and the one that took the dead one's place
    assert set(loads) == {"x"}
    assert audited["limits"]
    assert as_client["limits"] == audited["limits"]
    assert audited == dx.audit(toy, **options, out=tmp_path / "here", workers=1).summary


def test_local_workers_take_the_gpus_in_turn(toy, inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    dx.sweep(TakesGpu(toy, tmp_path / "log"), **inputs, out=tmp_path / "run", workers=4)
    taken = sorted(path.read_text() for path in tmp_path.glob("log/gpu-*"))
    assert taken == ["4", "4", "5", "5"]
