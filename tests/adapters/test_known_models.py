import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from matplotlib.cbook import get_sample_data

import detexplain as dx
from detexplain.adapters import cards, load
from tests import toys


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path)
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Length", self.server.lengths.get(self.path, len(content or b"")))
        self.end_headers()
        self.wfile.write(content or b"")

    def log_message(self, *arguments):
        pass


def publish(monkeypatch, card, address, files):
    """Makes `files` at `address` the known model yolov4-tiny."""
    card.write_text(
        "".join(
            f'[{path.rpartition(".")[2]}]\nfile = "{path[1:]}"\nurl = "{address}{path}"\n'
            f'bytes = {len(content)}\nsha256 = "{hashlib.sha256(content).hexdigest()}"\n'
            for path, content in files.items()
        )
    )
    known = cards.known_cards() | {"yolov4-tiny": card}
    monkeypatch.setattr(load, "known_cards", lambda: known)


@pytest.fixture
def files(toy_weights):
    return {f"/squares{s}": toy_weights.with_suffix(s).read_bytes() for s in (".cfg", ".weights")}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DETEXPLAIN_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "yolov4-tiny"


@pytest.fixture
def server(files, cache, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.lengths, server.requests = dict(files), {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        publish(
            monkeypatch,
            tmp_path / "yolov4-tiny.toml",
            f"http://127.0.0.1:{server.server_port}",
            files,
        )
        yield server
        server.shutdown()


@pytest.fixture
def unreachable(files, tmp_path, monkeypatch):
    with socket.socket() as reserved:  # bound and not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        publish(
            monkeypatch,
            tmp_path / "yolov4-tiny.toml",
            f"http://127.0.0.1:{reserved.getsockname()[1]}",
            files,
        )
        yield


def test_a_model_is_downloaded_once(server):
    for _ in range(2):
        assert len(dx.load_model("yolov4-tiny").detect(toys.squares((1, 1, "red")))) == 1
    assert server.requests == ["/squares.cfg", "/squares.weights"]


@pytest.mark.parametrize(
    ("content", "length", "cause"),
    [(None, 0, "answered 404"), (b"<html>", 6, "fails its checksum"), (b"half", 999, "broke off")],
)
def test_a_bad_download_leaves_nothing_and_can_be_tried_again(
    server, cache, files, content, length, cause
):
    server.files["/squares.weights"], server.lengths["/squares.weights"] = content, length
    with pytest.raises(dx.InputError, match=cause):
        dx.load_model("yolov4-tiny")
    assert [path.name for path in cache.iterdir()] == ["squares.cfg"]
    server.files, server.lengths = files, {}
    assert dx.load_model("yolov4-tiny").labels == ("0", "1")


def test_an_unreachable_address_says_where_to_put_the_files(unreachable, cache, files, cli):
    code, _, error = cli(
        "detect", get_sample_data("grace_hopper.jpg", False), "--model", "yolov4-tiny"
    )
    assert code == 2
    assert "can't be reached" in error
    for name, content in files.items():
        assert f"{name} as {cache / name[1:]}" in error
        (cache / name[1:]).write_bytes(content)
    assert dx.load_model("yolov4-tiny").name == "yolov4-tiny"


def test_a_wrong_file_in_the_cache_is_named_and_kept(server, cache):
    cache.mkdir(parents=True)
    (cache / "squares.weights").write_text("mine")
    with pytest.raises(dx.InputError, match=r"squares\.weights is not the official file"):
        dx.load_model("yolov4-tiny")
    assert (cache / "squares.weights").read_text() == "mine"


def test_the_demo_uses_yolov4_tiny_where_it_can(server, cli, tmp_path):
    code, _, error = cli("demo", "--out", tmp_path / "out")
    assert code == 0
    assert "detr" not in error
    assert dx.load_explanation(next((tmp_path / "out").glob("*.npz"))).model == "yolov4-tiny"


def test_the_demo_falls_back_to_detr_in_one_line(detr, unreachable, cli, tmp_path, monkeypatch):
    explain = dx.explain
    monkeypatch.setattr(dx, "explain", lambda *a, **k: explain(*a, **k, budget=24), raising=False)
    code, output, error = cli("demo", "--out", tmp_path)
    assert code == 0
    assert error.startswith("YOLOv4-tiny can't be downloaded, so this demo uses detr-resnet-50")
    assert "person" in output


def test_the_cards_describe_the_official_files(data):
    known = {name: cards.read_card(path) for name, path in cards.known_cards().items()}
    files = {
        "yolov4-tiny/yolov4-tiny.weights": known["yolov4-tiny"].weights,
        "yolov4-tiny/yolov4-tiny.cfg": known["yolov4-tiny"].cfg,
        "cfg/yolov4.cfg": known["yolov4"].cfg,
    }
    for path, entry in files.items():
        content = (data / "models" / path).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (entry.bytes, entry.sha256)
