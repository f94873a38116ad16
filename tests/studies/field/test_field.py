import json
import shlex
import struct

import pytest
from PIL import Image

import detexplain as dx
from detexplain.io.video import read_frame
from detexplain.studies.field.marks import TrackMark, in_random_order, write_mark
from scripts import check_field
from tests import toys
from tests.studies.diagnose import blobs
from tests.studies.field.clips import planted, write_video

pytestmark = pytest.mark.filterwarnings("ignore::detexplain.core.errors.Notice")
SQUARE = (60, 50, 100, 100)


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "toy <b>.avi", planted())


def field(images, out, model=None, **options):
    options = {"workers": 1, "trials": "none", "progress": False} | options
    return dx.field(model or blobs.detector(), images=images, out=out, **options)


def first(run):
    finding = run.summary["findings"][0]
    return finding["kind"], finding["severity"]


def test_planted_dropouts_changes_of_class_and_brief_boxes_are_counted_exactly(video, tmp_path):
    calls = []
    model = blobs.detector(watch=lambda: calls.append(1))
    calls.clear()
    run = field(video, tmp_path / "run", model)
    summary = run.summary
    assert summary["steadiness"] == {
        "objects": 3,
        "flickering": 1,
        "dropouts": 2,
        "bridged": 0,
        "keep_threshold": 0.1,
        "changing": 1,
        "class_changes": 4,
        "outvoted": 3,
        "brief": 3,
        "still": 1,
    }
    census = {
        row["label"]: (row["objects"], row["brief"], row["boxes"]) for row in summary["census"]
    }
    assert census == {"red": (2, 3, 95 + 107 + 4), "blue": (1, 0, 130 + 3)}
    assert summary["tracks"][0]["labels"] == {"red": 107, "blue": 3}
    assert summary["passes"] == len(calls) == 130
    assert len(run.boxes) == 339
    assert "miss" not in " ".join(f["text"] for f in summary["findings"]).replace(
        "need not be a miss", ""
    )


def test_a_weak_box_in_a_dropout_is_what_a_second_threshold_would_keep(tmp_path):
    scenes = [[(SQUARE, "blue" if n in (5, 6) else "red")] * (n != 12) for n in range(20)]
    inner = blobs.detector()

    def detect(images):
        found = map(inner.detect, images)
        return [(f.xyxy, [[0.9 if name == "red" else 0.2, 0] for name in f.labels]) for f in found]

    model = dx.load_model(detect, names=blobs.NAMES)
    counts = field(write_video(tmp_path / "a.avi", scenes), tmp_path / "run", model).summary[
        "steadiness"
    ]
    assert (counts["dropouts"], counts["bridged"]) == (2, 1)


def test_it_resumes_gives_the_same_with_workers_and_shards_and_opens_without_its_video(
    video, tmp_path
):
    summary = field(video, tmp_path / "run", expect="red").summary
    calls = []
    again = field(
        video, tmp_path / "run", blobs.detector(watch=lambda: calls.append(1)), expect="red"
    )
    assert again.summary == summary
    assert len(calls) < 10  # which only check that the function is still the run's
    for shard in ("0/2", "1/2"):
        pooled = field(video, tmp_path / "pooled", expect="red", workers=2, shard=shard).summary
    assert (pooled["tracks"], pooled["findings"]) == (summary["tracks"], summary["findings"])
    video.unlink()
    assert dx.load_run(tmp_path / "run").write().summary == summary
    page = (tmp_path / "run/report.html").read_text()
    assert "image file is gone" not in page
    assert "toy <b>" not in page


@pytest.mark.parametrize("limit", [70, 100])
def test_a_limit_is_filled(tmp_path, limit):
    video = write_video(tmp_path / "long.avi", (planted() * 4)[:200])
    assert field(video, tmp_path / "run", limit=limit).summary["frames"] == limit


def test_a_changed_video_and_a_changed_limit_give_a_fresh_runs_result(video, tmp_path):
    field(video, tmp_path / "run", expect="red")
    write_video(video, planted()[::-1])
    for number, limit in enumerate((60, None, 25)):
        again, fresh = (
            field(video, tmp_path / out, limit=limit).summary for out in ("run", str(number))
        )
        assert (again["tracks"], again["findings"]) == (fresh["tracks"], fresh["findings"])


def test_a_long_video_is_read_in_evenly_spaced_stretches_and_says_so(tmp_path):
    video = write_video(tmp_path / "a.avi", [[(SQUARE, "red")]] * 540)
    run = field(video, tmp_path / "run", limit=180)
    assert [(span["first"], span["last"]) for span in run.summary["read"]] == [
        (60, 119),
        (240, 299),
        (420, 479),
    ]
    assert (
        "180 of 540 frames, in 3 evenly spaced stretches" in (run.path / "summary.md").read_text()
    )


@pytest.mark.parametrize(
    ("colour", "expect", "expected"),
    [
        ("blue", "red", ("unexpected-class", "stop")),
        ("red", "none", ("unexpected-class", "stop")),
        (None, "red", ("nothing-found", "stop")),
        (None, None, ("nothing-found", "warn")),
    ],
)
def test_what_the_user_expects_decides_what_is_an_error(tmp_path, colour, expect, expected):
    video = write_video(tmp_path / "a.avi", [[(SQUARE, colour)] if colour else []] * 20)
    run = field(video, tmp_path / "run", expect=expect, fail_on="warn")
    assert first(run) == expected
    assert run.rejected


@pytest.mark.parametrize(("photos", "status"), [(5, "not tested"), (30, "passed")])
def test_an_empty_scene_passes_only_on_enough_photos(tmp_path, photos, status):
    (tmp_path / "photos").mkdir()
    for number in range(photos):
        Image.fromarray(blobs.scene()).save(tmp_path / f"photos/{number}.png")
    summary = field(tmp_path / "photos", tmp_path / "run", expect="none").summary
    assert summary["findings"] == []
    assert [c["status"] for c in summary["checked"] if c["check"] == "unexpected-class"] == [status]
    assert len(summary["empty"]) == photos


@pytest.mark.parametrize(
    ("faults", "box", "advised"),
    [
        ({}, SQUARE, []),
        ({"bgr": True}, SQUARE, ["channels"]),
        ({"upright": True}, (40, 50, 140, 80), ["turn"]),
    ],
)
def test_a_change_is_advised_only_where_it_helps(tmp_path, faults, box, advised):
    video = write_video(tmp_path / "a.avi", [[(box, "red")]] * 60)
    summary = field(
        video, tmp_path / "run", blobs.detector(**faults), expect="red", trials="all"
    ).summary
    assert [trial["kind"] for trial in summary["trials"] if trial["advised"]] == advised
    pictures = [len(f["pictures"]) for f in summary["findings"] if f["kind"] == "setting"]
    assert pictures == [4] * len(advised)


def test_marks_give_a_precision_and_only_a_random_sample_stands_for_all(video, tmp_path):
    run = field(video, tmp_path / "run")
    tracks = in_random_order(run.footage.tracks, 0)
    write_mark(run.path, tracks[-1].key, TrackMark(verdict="no object"))
    chosen = dx.load_run(run.path).summary["precision"]
    assert (chosen["tracks"], chosen["mean"], chosen["is_random"]) == (1, 0, False)
    for track in tracks[:-1]:
        write_mark(run.path, track.key, TrackMark(verdict="right"))
    precision = field(video, run.path).summary["precision"]
    assert (precision["right"], precision["tracks"], precision["is_random"]) == (5, 6, True)
    assert (precision["low"], precision["high"]) == pytest.approx((0.436, 0.970), abs=0.001)


def test_a_truncated_video_keeps_what_was_read_and_an_unreadable_one_is_named(video, tmp_path):
    folder = tmp_path / "clips"
    folder.mkdir()
    content = video.read_bytes()
    (folder / "cut.avi").write_bytes(content[: len(content) // 2])
    (folder / "text.mp4").write_text("not a video")
    summary = field(folder, tmp_path / "run").summary
    assert 40 < summary["frames"] < 80
    assert summary["failed"] == []
    notes = " ".join(summary["notes"])
    assert f"only the first {summary['frames']} of its 130 frames" in notes
    assert "text.mp4 is not a video that can be read" in notes
    with pytest.raises(dx.InputError, match="not a video that can be read"):
        field(folder / "text.mp4", tmp_path / "other")


def test_a_phones_rotated_video_is_read_upright(tmp_path):
    path = write_video(tmp_path / "a.mp4", [[((0, 0, 40, 30), "red")]] * 3, "mp4v")
    content, one = path.read_bytes(), 1 << 16
    upright = struct.pack(">9i", one, 0, 0, 0, one, 0, 0, 0, 1 << 30)
    turned = struct.pack(
        ">9i", 0, one, 0, -one, 0, 0, 0, 0, 1 << 30
    )  # 90° clockwise, as phones store it
    track = content.index(b"tkhd")
    path.write_bytes(content[:track] + content[track:].replace(upright, turned, 1))
    frame = read_frame(path, 1)
    assert frame.shape == (200, 150, 3)
    assert frame[10, -10, 0] > 200


def test_the_commands_take_a_frame_and_point_to_field(cli, toy_weights, tmp_path):
    cell = (0, 0, 29, 22)
    video = write_video(tmp_path / "a.avi", [[(cell, "red")] * (n == 7) for n in range(9)])
    model = "--model", toy_weights
    counts = [
        len(json.loads(cli("detect", video, *model, "--frame", n, "--json")[1])) for n in (6, 7, 8)
    ]
    assert counts == [0, 1, 0]
    [result] = json.loads(
        cli(
            "explain", video, *model, "--frame=7", "--budget=20", "--out", tmp_path / "o", "--json"
        )[1]
    )
    assert "--frame=7" in shlex.split(result["command"])
    assert "--frame from 0 to 8" in cli("detect", video, *model, "--frame=9")[2]
    assert "Choose a frame with --frame" in cli("detect", video, *model)[2]
    Image.fromarray(toys.squares((1, 1, "red"))).save(tmp_path / "a.png")
    for command, images in (
        ("audit", video),
        ("diagnose", video),
        ("diagnose", tmp_path / "a.png"),
    ):
        code, _, error = cli(command, *model, "--images", images, "--out", tmp_path / "run")
        assert code == 2
        assert "detexplain field" in error


def test_cars_that_are_called_cell_phones_get_a_stop_with_pictures(optional_data, tmp_path):
    model, video = optional_data("models/yolox-nano"), optional_data("video/cars.mp4")
    run = field(video, tmp_path, model, expect="car", limit=180)
    finding = run.summary["findings"][0]
    assert (*first(run), finding["classes"][0]) == ("unexpected-class", "stop", "cell phone")
    assert finding["pictures"][-1]["caption"] == "Why cell phone (red) and not car (blue)"
    assert all((run.path / picture["file"]).is_file() for picture in finding["pictures"])
    assert "objects: cell phone" in field(video, tmp_path, model, limit=180).sections()[0].text


@pytest.mark.parametrize("expect", ["bottle", None])
def test_bottles_in_a_wide_frame_are_told_first_to_letterbox(optional_data, tmp_path, cli, expect):
    model, video = optional_data("models/yolo-fastest-1.1"), optional_data("video/bottles.mp4")
    finding = field(
        video, tmp_path / "a", model, expect=expect, limit=480, trials="resize,tiles,turn"
    ).summary["findings"][0]
    assert finding["kind"] == "setting"
    assert "--resize letterbox" in finding["action"]
    if expect:
        after = json.loads(
            cli(*shlex.split(finding["command"])[1:], "--trials=none", "--workers=1", "--json")[1]
        )
        assert "nothing-found" not in [finding["kind"] for finding in after["findings"]]


@pytest.mark.parametrize("change", ["unchanged", "darkened", "turned over"])
def test_a_difference_from_the_training_data_is_named_first(
    optional_data, planted_moths, tmp_path, change
):
    moths = optional_data("moths")
    check_field.write_changed(moths / "test/images", change, tmp_path / "photos", 0)
    model = dx.load_model(planted_moths("clean") / "model.toml")
    names = dict(zip(check_field.PUBLISHED_NAMES, model.labels, strict=True))
    run = field(
        tmp_path / "photos",
        tmp_path / "run",
        model,
        annotations=moths / "data.yaml",
        class_map=names,
    )
    named = [difference["name"] for difference in run.summary["differences"]]
    assert named[:1] == check_field.CHANGES[change][1]
