"""The live page's server, asked as its page asks it."""

import http.client
import io
import json
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from PIL import Image

import detexplain as dx
from detexplain.live import routes
from detexplain.live.server import serve
from detexplain.live.what_if import UserEdit, WhatIf
from detexplain.report.gallery import box_name
from tests import toys
from tests.report.pages import page_data
from tests.studies.diagnose import blobs

BOX = (20, 20, 80, 80)
OVER_THE_BOX = {"strokes": [[0.6, [[0.25, 0.33]]]]}


class Client:
    def __init__(self, address):
        self.port, self.token = urlsplit(address).port, urlsplit(address).query

    def send(self, path, body=None, headers=None, token=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        path += f"{'&' if '?' in path else '?'}{self.token if token is None else token}"
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()

    def ask(self, path, **question):
        return json.loads(self.send(path, json.dumps(question))[1])

    def finish(self, job):
        while not (status := self.ask("/job", job=job))["is_over"]:
            time.sleep(0.02)
        return status


@pytest.fixture
def run(tmp_path):
    scenes = [[(BOX, "red"), ((120, 100, 130, 110), "blue")]] * 2
    return dx.diagnose(blobs.detector(least=20), **blobs.write_dataset(tmp_path, scenes), explain=0)


@pytest.fixture
def client(run):
    with serve(run.path, blobs.detector(least=20)) as address:
        yield Client(address)


def first_image(run):
    return str(run.images[0])


def test_only_its_own_page_with_its_token_is_answered(client):
    assert client.send("/")[0] == client.send("/", headers={"Host": "localhost:9"})[0] == 200
    for path in ("/", "/photo?image=0", "/nothing"):
        assert client.send(path, token="")[0] == client.send(path, token="token=%C3%A9")[0] == 403
    for headers in (
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
    ):
        assert client.send("/ticks", "{}", headers)[0] == 403


def test_no_file_outside_the_run_is_read_or_written(client, run, tmp_path):
    Image.new("RGB", (8, 8)).save(secret := tmp_path / "secret.png")
    for name in (secret, "../secret.png", "uploads/../../secret.png", "run.json"):
        assert client.send(f"/photo?image={quote(str(name))}")[0] == 404
        assert "no such image" in client.ask("/look", image=str(name))["error"]
    assert client.send("/../secret.png")[0] == client.send("/run.json")[0] == 404
    added = json.loads(client.send("/upload?name=../../up.png", secret.read_bytes())[1])
    assert [path.name for path in tmp_path.rglob("up*.png")] == [added["name"]]
    assert (run.path / added["image"]).is_file()


def test_an_upload_must_be_a_small_enough_image(run, monkeypatch):
    monkeypatch.setattr(routes, "MAX_UPLOAD", 1 << 20)
    with serve(run.path, blobs.detector(least=20)) as address:
        client, photo = Client(address), io.BytesIO()
        assert client.send("/upload", bytes((1 << 20) + 1))[0] == 413
        assert (
            client.send("/upload", iter([bytes(1 << 19)] * 2 + [b"1"]))[0] == 413
        )  # of no stated length
        assert client.send("/upload?name=a.png", b"text")[0] == 422
        assert not (run.path / "uploads").exists()
        Image.fromarray(blobs.scene((BOX, "blue"))).save(photo, "png")
        image = json.loads(client.send("/upload?name=a.png", photo.getvalue())[1])["image"]
        assert [box["label"] for box in client.ask("/look", image=image)["boxes"]] == ["blue"]


def test_questions_at_once_get_their_own_answers(client, run):
    changes = [{}, OVER_THE_BOX] * 8
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda c: client.ask("/look", image=first_image(run), change=c), changes)
    assert [len(answer["boxes"]) for answer in answers] == [1, 0] * 8


def test_it_answers_during_a_map_which_can_be_cancelled(run):
    inner, inside, overlaps = blobs.detector(least=20), threading.Lock(), []
    propose = inner.propose_near

    def slowly(batch, near):
        overlaps.append(inside.locked())
        with inside:
            time.sleep(0.03 * len(batch))
            return propose(batch, near)

    inner.propose_near = slowly
    with serve(run.path, inner) as address:
        client, image = Client(address), first_image(run)
        job = client.ask("/explain", image=image, box=BOX, label="red")["job"]
        while not client.ask("/job", job=job)["passes"]:
            time.sleep(0.01)
        assert client.ask("/look", image=image, change=OVER_THE_BOX)["boxes"] == []
        assert not client.ask("/job", job=job, cancel=True)["is_over"]
        status = client.finish(job)
    assert (status["result"], status["passes"] < 200, any(overlaps)) == (None, True, False)
    assert not (run.path / "explained").exists()


def test_a_cause_and_a_tick_are_kept_in_the_run(run):
    with serve(run.path, blobs.detector(least=20)) as address:
        client = Client(address)
        card = box_name(run.images[0], "missed", "blue", (120, 100, 130, 110))
        job = client.ask("/cause", image=first_image(run), error="truth-1", card=card)["job"]
        assert "too small" in " ".join(client.finish(job)["result"]["card"]["lines"])
        assert client.ask("/ticks", key="a", ticked=True)["ticks"]["a"]["ticked"]
    assert list(page_data(run.path)["ticks"]) == ["a"]
    assert ["evidence", "confirmed cause"] in page_data(run.path)["tags"]
    data = {"images": run.path.parent / "images", "annotations": run.manifest.given.annotations}
    again = dx.diagnose(
        blobs.detector(least=20),
        **data,
        out=run.path,
        explain=1,
        types=["class"],
        trials="none",
        workers=1,
    )
    assert ([case["chosen"] for case in again.cases], again.summary["causes"]) == (["asked"], [])


@pytest.mark.filterwarnings("ignore:This page only browses")
def test_without_its_model_it_browses_and_says_how_to_give_one(run):
    with serve(run.path) as address:
        client = Client(address)
        assert b"only browses" in client.send("/")[1]
        assert client.send(f"/photo?image={first_image(run)}")[0] == 200
        assert "model=" in client.ask("/look", image=first_image(run))["error"]


def test_a_missing_image_and_a_model_that_raises_get_a_message(run):
    model = blobs.detector(least=20)
    with serve(run.path, model) as address:
        client, question = Client(address), {"image": first_image(run), "box": BOX, "label": "red"}
        type(model).propose_near, usual = lambda *_: 1 / 0, type(model).propose_near
        try:
            failure = client.finish(client.ask("/explain", **question)["job"])["failure"]
        finally:
            type(model).propose_near = usual
        assert failure.startswith("That failed with ZeroDivisionError")
        shutil.rmtree(run.path.parent / "images")
        assert "is gone" in client.finish(client.ask("/explain", **question)["job"])["failure"]
        assert client.send(f"/photo?image={first_image(run)}")[0] == 200  # the run's own copy


def test_no_job_waits_for_the_report_and_nothing_is_lost(run):
    (run.path / "summary.json").unlink()
    with serve(run.path, blobs.detector(least=20)) as address:
        client, image = Client(address), first_image(run)
        assert b"still being written" in client.send("/")[1]
        card = box_name(run.images[0], "missed", "blue", (120, 100, 130, 110))
        with run.folder.reporting():  # as a write of the report does, however long it takes
            jobs = [
                client.ask("/explain", image=image, box=BOX, label="red"),
                client.ask("/cause", image=image, error="truth-1", card=card),
            ]
            assert [client.finish(job["job"])["failure"] for job in jobs] == [None, None]
    assert ["show", "explained on request"] in page_data(run.path)["tags"]
    assert ["evidence", "confirmed cause"] in page_data(run.path)["tags"]


@pytest.mark.filterwarnings("ignore:subprocess .* is still running")
def test_after_ctrl_c_the_report_is_written_without_the_server(run):
    def interrupted():
        with serve(run.path, blobs.detector(least=20)) as address:
            Client(address).ask("/ticks", key="a", ticked=True)
            raise KeyboardInterrupt

    with run.folder.reporting():
        with pytest.warns(dx.Notice, match="in a few seconds"), pytest.raises(KeyboardInterrupt):
            interrupted()
        assert page_data(run.path)["ticks"] == {}
    deadline = time.monotonic() + 120
    while not page_data(run.path)["ticks"] and time.monotonic() < deadline:
        time.sleep(0.2)
    assert list(page_data(run.path)["ticks"]) == ["a"]


def test_a_report_that_cannot_be_written_is_reported(run):
    (run.path / "report.html").unlink()
    (run.path / "report.html").mkdir()
    with (
        pytest.warns(dx.Notice, match="lacks the newest results. Can't write"),
        serve(run.path, blobs.detector(least=20)) as address,
    ):
        Client(address).ask("/ticks", key="a", ticked=True)


def test_a_busy_port_and_a_folder_with_no_run_are_one_message_each(cli, run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        code, _, error = cli("view", run.path, "--port", busy.getsockname()[1], "--no-browser")
    assert (code, "Choose another --port" in error) == (2, True)
    assert "holds no run" in cli("view", tmp_path, "--no-browser")[2]


def test_an_edit_that_does_nothing_but_toss_a_coin_is_seldom_confirmed():
    confirmed = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        model = toys.Scripted(lambda _, rng=rng: rng.uniform(0.25, 0.35), (8, 8, 56, 56))
        verdict = WhatIf(model, toys.white(64), 0.3).confirm(UserEdit(light=0.9), model.box)
        confirmed.append(verdict["confirmed"])
    assert np.mean(confirmed) <= 0.05


def test_a_zoomed_box_is_followed():
    what_if = WhatIf(blobs.detector(least=20), blobs.scene(((90, 60, 102, 72), "red")), 0.3)
    answer = what_if.look(UserEdit(zoom=3), (90, 60, 102, 72))
    assert answer["box"] == pytest.approx([78, 48, 114, 84], abs=0.1)
    assert answer["scores"][0]["before"] < 0.3 < answer["scores"][0]["after"]
    assert what_if.confirm(UserEdit(zoom=3), (90, 60, 102, 72))["confirmed"]


def test_confirm_follows_the_chosen_class_of_a_box_with_two():
    def two_labels(images):
        return [([(8, 8, 56, 56)], [[0.9, 0.7 * image.mean() / 255]]) for image in images]

    what_if = WhatIf(dx.load_model(two_labels, names=["a", "b"]), toys.white(64), 0.3)
    verdicts = (what_if.confirm(UserEdit(light=0.2), (8, 8, 56, 56), label) for label in "ab")
    assert [verdict["confirmed"] for verdict in verdicts] == [False, True]


def test_two_servers_on_one_run_lose_no_tick(run):
    model = blobs.detector(least=20)
    with serve(run.path, model) as first, serve(run.path, model) as second:
        clients = Client(first), Client(second)

        def tick(number):
            return (
                str(number)
                in clients[number % 2].ask("/ticks", key=str(number), ticked=True)["ticks"]
            )

        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(tick, range(60)))
    assert len(page_data(run.path)["ticks"]) == 60


def test_an_explained_photo_that_was_dropped_stays_out_of_the_report(run):
    photo = io.BytesIO()
    Image.fromarray(blobs.scene((BOX, "red"))).save(photo, "png")
    with serve(run.path, blobs.detector(least=20)) as address:
        client = Client(address)
        image = json.loads(client.send("/upload?name=private.png", photo.getvalue())[1])["image"]
        status = client.finish(client.ask("/explain", image=image, box=BOX, label="red")["job"])
        assert status["failure"] is None
        assert b'explained on request"]' in client.send("/")[1]
    page = (run.path / "report.html").read_text("utf-8")
    assert ("private-" in page, "Before you forward" in page) == (False, True)
    assert ["show", "explained on request"] not in page_data(run.path)["tags"]
